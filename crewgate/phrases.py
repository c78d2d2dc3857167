"""The gateway's own notices, in English and Chinese. Each is defined where it is used."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

Language = Literal["en", "zh"]


@dataclass(frozen=True, slots=True)
class Reason:
    """Why something happened, worded by code that need not know the team's language.

    A phrase says it in its own language. `str` gives the English, for logs and models.
    """

    en: str
    zh: str

    def __call__(self, language: Language) -> str:
        return self.zh if language == "zh" else self.en

    def __str__(self) -> str:
        return self.en

    def __add__(self, more: "Reason") -> "Reason":
        return Reason(self.en + more.en, self.zh + more.zh)

    def about(self, name: str) -> "Reason":
        return Reason(f"{name}: {self.en}", f"{name}：{self.zh}")

    @staticmethod
    def verbatim(text: str) -> "Reason":
        """A name or a code, or words that are in the team's language already."""
        return Reason(text, text)

    @staticmethod
    def quoted(text: str) -> "Reason":
        """A provider's, platform's or program's own words. Chinese sets them off from ours."""
        return Reason(text, f"“{text}”" if text else "")

    @staticmethod
    def join(reasons: Iterable["Reason"], separator: str = "") -> "Reason":
        listed = list(reasons)
        en, zh = (each.en for each in listed), (each.zh for each in listed)
        return Reason((separator or "; ").join(en), (separator or "；").join(zh))


class Phrase(NamedTuple):
    en: str
    zh: str

    def __call__(self, language: Language, **values: object) -> str:
        said = {k: v(language) if isinstance(v, Reason) else v for k, v in values.items()}
        return (self.zh if language == "zh" else self.en).format(**said)

    def reason(self, **values: object) -> Reason:
        """Filled in, with the language left open."""
        return Reason(self("en", **values), self("zh", **values))
