"""Reads the YAML that users write, and says on which line it is wrong."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from yaml import MarkedYAMLError
from yaml.reader import ReaderError

from crewgate.errors import InputError
from crewgate.schema import Invalid, KeyPath, is_switched_off
from crewgate.text import Unquoted, read_text
from crewgate.yaml_reader import YamlMistake, YamlReader

M = TypeVar("M", bound=BaseModel)

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")
_REMEDIES = {
    "missing": "this key is required; add it",
    "model_type": "expected keys and values here, as in `{key: value}`",
    "dict_type": "expected keys and values here, as in `{key: value}`",
    "string_type": "expected text here; put it in quotes",
}
_SYNTAX_REMEDIES = [
    (
        re.compile(r"^\s+default_agent\s*:"),
        "A key cannot sit among a list's items; move `default_agent` left, in line with `routing`.",
    ),
    (re.compile("^```"), "Remove the ``` lines that were copied with it."),
    (re.compile(r"^ *[\t\u3000]"), "Indent with spaces, not tabs or full-width ones."),
    (re.compile(r"\s[&*]\w*[^\x00-\x7f]"), "Name an anchor in ASCII, or put text in quotes."),
    (re.compile(r"[{\[,].*[^\"']\$\{"), 'Inside braces, quote a reference: "${NAME}".'),
    (re.compile(r"(^|[\s\[,])[*@`%]"), 'Quote a value that starts with * @ ` or %, as in "*".'),
    (re.compile(r'".*\\'), "Put text with a backslash in single quotes."),
    (re.compile(r"^[\s-]*\w+: +[^\s{\[\"'].*:(\s|$)"), "Put text with a colon in quotes."),
    (re.compile("[：，“”]"), "Use plain : , and quotes for the syntax, not full-width ones."),
    (re.compile(r"^[\s-]*\w+(:[^\s/]| *=)"), "Write a key, a colon, a space, then the value."),
]


class YamlFile:
    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path = path
        self.text = read_text(path) if text is None else text

    def data(self) -> Any:
        try:
            return YamlReader(self.text).read()
        except YamlMistake as error:
            raise InputError(f"{self.path}:{error.line + 1}: {error}") from None
        except MarkedYAMLError as error:
            raise InputError(self._syntax_error(error)) from None
        except ReaderError as error:
            line = self.text.encode()[: error.position].count(b"\n") + 1
            raise InputError(f"{self.path}:{line}: remove the control character here") from None
        except UnicodeEncodeError:
            raise InputError(f"{self.path}: this is not Unicode text") from None

    def load(self, model: type[M], variables: Mapping[str, str] | None = None) -> M:
        """Validate the file, with `${NAME}` filled in if `variables` are given."""
        data = self.data() or {}
        try:
            if variables is not None and "${" in self.text:
                data = _expand(data, variables)
            return model.model_validate(data)
        except Invalid as error:
            raise InputError(self.point_at(error.at, str(error))) from None
        except ValidationError as error:
            details = [each for each in error.errors() if not _follows_from_another(each)]
            raise InputError("\n".join(map(self._explain, details[:20]))) from None

    def point_at(self, keys: KeyPath, message: str) -> str:
        # A mistyped `key:value` is one key, and may hold a secret.
        names = (f"[{k}]" if isinstance(k, int) else "." + re.split("[:：=]", k)[0] for k in keys)
        where = "".join(names).lstrip(".")
        return f"{self.path}:{self._line_of(keys)}: {where + ': ' if where else ''}{message}"

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        (reader := YamlReader(self.text)).read()
        return reader.lines

    def _line_of(self, keys: KeyPath) -> int:
        """Pydantic's path may have steps that the file lacks, such as the 0 of a list of one."""
        found: KeyPath = ()
        for key in keys:
            found = (*found, key) if (*found, key) in self._lines else found
        return self._lines.get(found, 0) + 1

    def _explain(self, detail: ErrorDetails) -> str:
        cause = detail.get("ctx", {}).get("error")
        message = str(cause) if cause else _REMEDIES.get(detail["type"], detail["msg"])
        return self.point_at((*detail["loc"], *getattr(cause, "at", ())), message)

    def _syntax_error(self, error: MarkedYAMLError) -> str:
        # A key with no colon is noticed only on a later line.
        is_key = error.context == "while scanning a simple key"
        mark = error.context_mark if is_key else error.problem_mark
        line, lines = mark.line if mark else 0, self.text.split("\n")
        remedy = next(
            (
                remedy
                for source in reversed(lines[max(line - 1, 0) : line + 1])
                for pattern, remedy in _SYNTAX_REMEDIES
                if pattern.search(source[:500])
            ),
            "Check the indentation, brackets and quotes on this line and the one above.",
        )
        return f"{self.path}:{line + 1}: not valid YAML: {error.problem}. {remedy}"


def _follows_from_another(detail: ErrorDetails) -> bool:
    """A list whose only item is wrong is also reported as too short."""
    return detail["type"] == "too_short" and bool(detail["input"])


def _expand(value: Any, variables: Mapping[str, str], at: KeyPath = ()) -> Any:
    def fill(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if name not in variables:
            raise Invalid(f"{name} is not set. Add {name}=... to .env or the environment.", *at)
        return variables[name]

    if isinstance(value, str) and "${" in value:
        filled = _VARIABLE.sub(fill, value)
        # `allow_from: ${IDS}` is one item, whatever commas the variable holds.
        may_be_a_list = at and isinstance(at[-1], str) and _VARIABLE.fullmatch(value)
        return Unquoted(filled) if "," in filled and may_be_a_list else filled
    if isinstance(value, list):
        return [_expand(item, variables, (*at, index)) for index, item in enumerate(value)]
    if isinstance(value, dict) and not is_switched_off(value):
        return {key: _expand(item, variables, (*at, key)) for key, item in value.items()}
    return value
