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
from crewgate.faults import plain_fault
from crewgate.phrases import Reason
from crewgate.schema import Invalid, KeyPath, is_switched_off
from crewgate.text import Joined, Unquoted, read_text
from crewgate.variables import VARIABLE
from crewgate.yaml_reader import YamlMistake, YamlReader

M = TypeVar("M", bound=BaseModel)

_REMEDIES = {
    "missing": Reason("this key is required; add it", "这一项必填，请补上"),
    "model_type": Reason(
        "expected keys and values here, as in `{key: value}`", "这里应是键值对，例如 `{key: value}`"
    ),
    "dict_type": Reason(
        "expected keys and values here, as in `{key: value}`", "这里应是键值对，例如 `{key: value}`"
    ),
    "string_type": Reason("expected text here; put it in quotes", "这里应是文本，请加引号"),
}
_SYNTAX_REMEDIES = [
    (
        re.compile(r"^\s+default_agent\s*:"),
        Reason(
            "A key cannot sit among a list's items; move `default_agent` left, in line with `routing`.",
            "键不能夹在列表项之间，请把 `default_agent` 左移，与 `routing` 对齐。",
        ),
    ),
    (
        re.compile("^```"),
        Reason("Remove the ``` lines that were copied with it.", "请删除一并复制进来的 ``` 行。"),
    ),
    (
        re.compile(r"^ *[\t\u3000]"),
        Reason(
            "Indent with spaces, not tabs or full-width ones.",
            "请用半角空格缩进，不要用制表符或全角空格。",
        ),
    ),
    (
        re.compile(r"\s[&*]\w*[^\x00-\x7f]"),
        Reason(
            "Name an anchor in ASCII, or put text in quotes.",
            "锚点名请用 ASCII 字符；如果是文本，请加引号。",
        ),
    ),
    (
        re.compile(r"[{\[,].*[^\"']\$\{"),
        Reason(
            'Inside braces, quote a reference: "${NAME}".', '花括号内的引用请加引号："${NAME}"。'
        ),
    ),
    (
        re.compile(r"(^|[\s\[,])[*@`%]"),
        Reason(
            'Quote a value that starts with * @ ` or %, as in "*".',
            '以 * @ ` 或 % 开头的值请加引号，例如 "*"。',
        ),
    ),
    (
        re.compile(r'".*\\'),
        Reason("Put text with a backslash in single quotes.", "含反斜杠的文本请用单引号。"),
    ),
    (
        re.compile(r"^[\s-]*\w+: +[^\s{\[\"'].*:(\s|$)"),
        Reason("Put text with a colon in quotes.", "含冒号的文本请加引号。"),
    ),
    (
        re.compile("[：，“”]"),
        Reason(
            "Use plain : , and quotes for the syntax, not full-width ones.",
            "语法中的冒号、逗号和引号请用半角，不要用全角。",
        ),
    ),
    (
        re.compile(r"^[\s-]*\w+(:[^\s/]| *=)"),
        Reason(
            "Write a key, a colon, a space, then the value.", "请依次写键名、半角冒号、空格和值。"
        ),
    ),
]


class YamlFile:
    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path = path
        self.text = read_text(path) if text is None else text

    def data(self) -> Any:
        try:
            return YamlReader(self.text).read()
        except YamlMistake as error:
            raise InputError(
                Reason.verbatim(f"{self.path}:{error.line + 1}: ") + error.reason
            ) from None
        except MarkedYAMLError as error:
            raise InputError(self._syntax_error(error)) from None
        except ReaderError as error:
            line = self.text.encode()[: error.position].count(b"\n") + 1
            raise InputError(
                Reason(
                    f"{self.path}:{line}: remove the control character here",
                    f"{self.path}:{line}: 请删除这里的控制字符",
                )
            ) from None
        except UnicodeEncodeError:
            raise InputError(
                Reason(f"{self.path}: this is not Unicode text", f"{self.path}: 不是 Unicode 文本")
            ) from None

    def load(self, model: type[M], variables: Mapping[str, str] | None = None) -> M:
        """Validate the file, with `${NAME}` filled in if `variables` are given."""
        data = self.data() or {}
        try:
            if variables is not None and "${" in self.text:
                data = _expand(data, variables)
            return model.model_validate(data)
        except Invalid as error:
            raise InputError(self.locate(error.at, error.reason)) from None
        except ValidationError as error:
            details = [each for each in error.errors() if not _follows_from_another(each)]
            raise InputError(Reason.join(map(self._explain, details[:20]), "\n")) from None

    def locate(self, keys: KeyPath, reason: Reason) -> Reason:
        return Reason.verbatim(self.point_at(keys, "")) + reason

    def point_at(self, keys: KeyPath, message: str) -> str:
        # A mistyped `key:value` is one key, and may hold a secret.
        names = (f"[{k}]" if isinstance(k, int) else "." + re.split("[:：=]", k)[0] for k in keys)
        where = "".join(names).lstrip(".")
        return f"{self.path}:{self.line_of(keys)}: {where + ': ' if where else ''}{message}"

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        (reader := YamlReader(self.text)).read()
        return reader.lines

    def line_of(self, keys: KeyPath) -> int:
        """Pydantic's path may have steps that the file lacks, such as the 0 of a list of one."""
        found: KeyPath = ()
        for key in keys:
            found = (*found, key) if (*found, key) in self._lines else found
        return self._lines.get(found, 0) + 1

    def _explain(self, detail: ErrorDetails) -> Reason:
        below = getattr(detail.get("ctx", {}).get("error"), "at", ())
        reason = _REMEDIES.get(detail["type"]) or plain_fault(detail)
        return self.locate((*detail["loc"], *below), reason)

    def _syntax_error(self, error: MarkedYAMLError) -> Reason:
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
            Reason(
                "Check the indentation, brackets and quotes on this line and the one above.",
                "请检查这一行和上一行的缩进、括号和引号。",
            ),
        )
        return Reason(
            f"{self.path}:{line + 1}: not valid YAML: {error.problem}. {remedy}",
            f"{self.path}:{line + 1}: 不是合法的 YAML：“{error.problem}”。{remedy.zh}",
        )


def _follows_from_another(detail: ErrorDetails) -> bool:
    """A list whose only item is wrong is also reported as too short."""
    return detail["type"] == "too_short" and bool(detail["input"])


def _expand(value: Any, variables: Mapping[str, str], at: KeyPath = ()) -> Any:
    def fill(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if name not in variables:
            raise Invalid(
                Reason(
                    f"{name} is not set. Add {name}=... to .env or the environment.",
                    f"未设置 {name}。请在 .env 或环境变量中添加 {name}=...。",
                ),
                *at,
            )
        return variables[name]

    if isinstance(value, str) and "${" in value:
        filled = VARIABLE.sub(fill, value)
        if isinstance(value, Joined):
            return Joined(filled)
        # `allow_from: ${IDS}` is one item, whatever commas the variable holds.
        may_be_a_list = at and isinstance(at[-1], str) and VARIABLE.fullmatch(value)
        return Unquoted(filled) if "," in filled and may_be_a_list else filled
    if isinstance(value, list):
        return [_expand(item, variables, (*at, index)) for index, item in enumerate(value)]
    if isinstance(value, dict) and not is_switched_off(value):
        return {key: _expand(item, variables, (*at, key)) for key, item in value.items()}
    return value
