"""`${NAME}` in a source, and the secrets that go to the new .env."""

import re
from collections.abc import Mapping
from typing import Any

_REFERENCE = re.compile(r"\$(\$?)\{([A-Z_][A-Z0-9_]*)\}")
_OURS = re.compile(r"\$\{\w+\}")
_PLACEHOLDER = re.compile(
    r"redacted|(^|[\W_])your[\W_]|replace[_-]?(me|with)|change[_-]?me|placeholder|^todo$"
    r"|(^|[\W_])x{3,}$|^<.*>$|\.\.\.|\*\*\*|\$\{|你的|填写|替换",
    re.IGNORECASE,
)


class ExpandedText(str):
    """Text with its variables expanded. Its template is what gets written, so secrets stay in .env."""

    template: str
    used: dict[str, str]

    @classmethod
    def of(cls, text: str, template: str, used: dict[str, str]) -> "ExpandedText":
        filled = cls(text)
        filled.template, filled.used = template, used
        return filled


def escape_variables(text: str) -> str:
    """Escapes `${NAME}`, so that crewgate.yaml gives the text back unchanged."""
    return _OURS.sub(r"$\g<0>", text)


def is_placeholder(value: str) -> bool:
    return not value.strip() or bool(_PLACEHOLDER.search(value))


def variable_in(text: str) -> str:
    """The variable's name if the whole text is one `${NAME}`; else ""."""
    return match[2] if (match := _REFERENCE.fullmatch(text)) else ""


def expand_variables(value: Any, variables: Mapping[str, str]) -> Any:
    """A variable that is missing or empty is left in place, as text."""
    if isinstance(value, dict):
        return {key: expand_variables(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [expand_variables(item, variables) for item in value]
    if not isinstance(value, str) or "${" not in value:
        return value
    names = (name for escape, name in _REFERENCE.findall(value) if not escape)
    used = {name: variables[name] for name in names if variables.get(name)}
    text = _REFERENCE.sub(lambda m: m[0][1:] if m[1] else used.get(m[2], m[0]), value)

    def escape_unused(match: re.Match[str]) -> str:
        is_escaped = match[0].startswith("$$") and _REFERENCE.fullmatch(match[0])
        return match[0] if is_escaped or match[1] in used else f"${match[0]}"

    template = re.sub(r"\$?\$\{(\w+)\}", escape_unused, value)
    return ExpandedText.of(text, template, used) if used else text


def env_line(name: str, value: str) -> str:
    if not re.fullmatch(r"[\w./:@+=-]*", value):
        value = "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"
    return f"{name}={value}\n"
