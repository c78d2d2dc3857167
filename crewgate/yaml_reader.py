"""Turns libyaml's events into data, keeping each value as it was typed.

YAML's own types would lose an id's leading zeros, a phone number's plus and the 0 of 3.10.
"""

import math
import re
from functools import cache
from typing import Any

import yaml

from crewgate.errors import ErrorWithReason
from crewgate.phrases import Reason
from crewgate.schema import KeyPath
from crewgate.text import BLANKS, Joined, Unquoted, in_curly_quotes

_DEEPEST = 100
_MAX_VALUES = 2_000_000  # with each alias counted as what it stands for
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None))
    for spelling in (word, word.title(), word.upper())
}
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FRACTION = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
_LIKE_A_LIST = re.compile("[,，、；]|^[【［]")
# Lists whose items may hold commas, as in `- cut -d, -f1`. In the others, `- a, b` means two.
_OF_FREE_TEXT = {"commands", "command", "for_each"}
# Shell commands, and their sections. YAML joins lines, which would make two commands one.
_SCRIPT_KEYS, _WITH_SCRIPTS = {"setup", "check", "run"}, {"repos", "steps", "stages"}
_JOINED_LINES = re.compile(r"\S *\r?\n *\S")
_NEXT_ITEM = re.compile(r"\n *- ")
_LINE_OPENING = re.compile(
    r"^(?P<block>( *)(- +)?\w+: +[|>][-+]? *\n(\2 .*\n?|\n)*)"
    r"|^[ \xa0]*(-[ \xa0]+)*([\w./-]+:[ \xa0]+)?",
    re.MULTILINE,
)
# Keys that take sentences, or anything below them, where curly quotes are part of the text.
_PROSE = {"prompt", "system_prompt", "description", "output_format", "schema", "values"}
_PROSE |= {"global_context", "task", "input", "message", "approve", "say"}
# Where a `#` is more likely text than a comment: `peer: #general`, `task: Fix issue #12`.
_HASH_AS_VALUE = re.compile(r" #[A-Za-z0-9][\w-]* *(\n|\Z)", re.ASCII)
_HASH_IN_PROSE = re.compile(r" #[0-9]")
_HASH_IN_MESSAGE = re.compile(r" #[A-Za-z0-9]")
_MESSAGE_KEYS, _OF_MESSAGES = {"task", "message"}, {"cases", "replies"}


class TypedFloat(float):
    """A float that keeps how it was typed, so that 3.10 is still "3.10" where text is wanted."""

    typed = ""

    def __str__(self) -> str:
        return self.typed


class YamlMistake(ErrorWithReason):
    """Valid YAML that is surely a mistake. The message quotes no value, since it may be secret."""

    def __init__(self, message: Reason, event: Any) -> None:
        super().__init__(message)
        self.line: int = event.start_mark.line


def plain_value(text: str) -> Any:
    """What text means outside quotes."""
    text = text.strip(BLANKS)
    if text in _WORDS:
        return _WORDS[text]
    if _WHOLE.fullmatch(text):
        return int(text)
    if _FRACTION.fullmatch(text) and math.isfinite(number := TypedFloat(text)):
        number.typed = text
        return number
    if (quoted := in_curly_quotes(text)) is not None:
        return quoted
    return Unquoted(text) if _LIKE_A_LIST.search(text) else text


def with_plain_indents(text: str) -> str:
    """What is copied from a web page or a chat is often indented with non-breaking spaces."""
    if "\xa0" not in text:
        return text
    return _LINE_OPENING.sub(lambda match: match["block"] or match[0].replace("\xa0", " "), text)


class YamlReader:
    """Raises `yaml.YAMLError` or `YamlMistake`. `lines` maps each key path to its line, from 0."""

    def __init__(self, text: str) -> None:
        self.lines: dict[KeyPath, int] = {}
        self._text = with_plain_indents(text.removeprefix("\ufeff"))
        self._next: Any = yaml.CBaseLoader(self._text).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._count = 0
        self._plain_value = cache(plain_value)  # a long file repeats most of its values

    def read(self) -> Any:
        data = None
        while event := self._next():
            if isinstance(event, yaml.DocumentStartEvent):
                found = self._value(self._next(), ())
                if data is not None and found is not None:
                    raise YamlMistake(
                        Reason(
                            "this `---` starts a second document; remove it",
                            "这个 `---` 会开始第二份文档，请删除",
                        ),
                        event,
                    )
                data = data if found is None else found
        return data

    def _value(self, event: Any, at: KeyPath) -> Any:
        kind, before = type(event), self._count
        self._count += 1
        if kind is yaml.AliasEvent:
            return self._aliased(event)
        if event.tag and not (kind is yaml.ScalarEvent and event.tag.endswith(",2002:str")):
            raise YamlMistake(
                Reason("put a value that starts with ! in quotes", "以 ! 开头的值请加引号"), event
            )
        if kind is yaml.ScalarEvent:
            if event.end_mark.line > event.start_mark.line:
                self._refuse_joined_commands(event, at)
            value = event.value if event.style or event.tag else self._plain(event, at)
        elif len(at) >= _DEEPEST:
            raise YamlMistake(
                Reason(
                    f"this is nested more than {_DEEPEST} levels deep", f"嵌套超过了 {_DEEPEST} 层"
                ),
                event,
            )
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(at, in_braces=event.flow_style)
        else:
            value, by_line = [], not event.flow_style and at and at[-1] in _OF_FREE_TEXT
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                self.lines[place := (*at, len(value))] = item.start_mark.line
                read = self._value(item, place)
                value.append(str(read) if by_line and type(read) is Unquoted else read)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _aliased(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise YamlMistake(
                Reason(
                    'Quote a value that starts with *, as in "*".',
                    '以 * 开头的值请加引号，例如 "*"。',
                ),
                event,
            )
        value, count = self._anchors[event.anchor]
        self._count += count
        if self._count > _MAX_VALUES:
            raise YamlMistake(
                Reason(
                    f"its aliases stand for more than {_MAX_VALUES:,} values",
                    f"别名展开后超过 {_MAX_VALUES:,} 个值",
                ),
                event,
            )
        return value

    def _plain(self, event: Any, at: KeyPath) -> Any:
        text = event.value
        if event.anchor and not text:
            raise YamlMistake(
                Reason("put a value that starts with & in quotes", "以 & 开头的值请加引号"), event
            )
        if self._is_cut_at_hash(event, at):
            message = Reason(
                "`#` starts a comment here. Put the value in quotes, or a space after the `#`.",
                "这里的 `#` 会开始一段注释。请给值加引号，或在 `#` 后加空格。",
            )
            raise YamlMistake(message, event)
        if not text.isascii() and not _PROSE.isdisjoint(at) and text.strip(BLANKS)[:1] in "“”‘’":
            return text
        if text.startswith("“") and "”" not in text and text.count("“") == 1:
            raise YamlMistake(
                Reason('use plain quotes here, as in "text"', '这里请用半角引号，例如 "文本"'),
                event,
            )
        # An item may be wrapped, as programs do. The lines of a key's whole value may be items.
        is_wrapped = at and event.end_mark.line > event.start_mark.line
        if is_wrapped and (isinstance(at[-1], str) or _NEXT_ITEM.search(self._typed(event))):
            return Joined(self._plain_value(text))
        return self._plain_value(text)

    def _typed(self, event: Any) -> str:
        return self._text[event.start_mark.index : event.end_mark.index]

    def _refuse_joined_commands(self, event: Any, at: KeyPath) -> None:
        is_script = 1 < len(at) < 4 and at[0] in _WITH_SCRIPTS and at[-1] in _SCRIPT_KEYS
        if not is_script or event.style in ("|", ">"):
            return
        typed = self._typed(event)
        if _JOINED_LINES.search(re.sub(r"\\\r?\n", "", typed) if event.style == '"' else typed):
            message = Reason(
                "these lines would run as one command. Put `|` after the key to keep them apart, "
                "or `>` to join them, and use no quotes around them.",
                "这几行会被连成一条命令。要逐行运行，请在键名后加 `|`；要连成一行，请加 `>`。"
                "两端不要加引号。",
            )
            raise YamlMistake(message, event)

    def _is_cut_at_hash(self, event: Any, at: KeyPath) -> bool:
        text, end = event.value, event.end_mark.index
        if not self._text.startswith(" #", end):
            return False
        if not text:
            return bool(_HASH_AS_VALUE.match(self._text, end))
        if at and (at[0] in _OF_MESSAGES or at[-1] in _MESSAGE_KEYS):
            return bool(_HASH_IN_MESSAGE.match(self._text, end))
        is_prose = (at and at[-1] in _PROSE) or (" " in text and text[-1].isalpha())
        return bool(is_prose and _HASH_IN_PROSE.match(self._text, end))

    def _mapping(self, at: KeyPath, *, in_braces: bool) -> dict[str, Any]:
        own: dict[str, Any] = {}
        while type(name := self._next()) is not yaml.MappingEndEvent:
            key, event = self._key(name, in_braces=in_braces), self._next()
            if key in own:
                raise YamlMistake(
                    Reason("duplicate key. Keep one of the two.", "键重复了，请只保留一个。"), name
                )
            if in_braces and ":" not in self._text[name.end_mark.index : event.start_mark.index]:
                raise YamlMistake(
                    Reason(
                        "inside braces, write a key, a plain colon, a space, then the value, "
                        "and put a value that has a comma in quotes",
                        "花括号内请依次写键名、半角冒号、空格和值，含逗号的值请加引号",
                    ),
                    name,
                )
            self.lines[place := (*at, key)] = name.start_mark.line
            own[key] = self._value(event, place)
        if "<<" not in own:
            return own
        bases = own.pop("<<")
        merged: dict[str, Any] = {}
        for base in reversed(bases) if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise YamlMistake(
                    Reason(
                        "`<<` takes keys and values, as in `<<: *base`",
                        "`<<` 后面应是键值对，例如 `<<: *base`",
                    ),
                    name,
                )
            merged |= base
        return merged | own

    def _key(self, event: Any, *, in_braces: bool) -> str:
        if type(event) is not yaml.ScalarEvent:
            raise YamlMistake(
                Reason(
                    "put a value that starts with { or [ in quotes, if it is text",
                    "以 { 或 [ 开头的值如果是文本，请加引号",
                ),
                event,
            )
        key: str = event.value
        if event.style or key.isascii():
            return key
        if key[0] in "\u3000\u202f" and not in_braces:
            raise YamlMistake(
                Reason(
                    "Indent with plain spaces, not full-width ones.",
                    "请用半角空格缩进，不要用全角空格。",
                ),
                event,
            )
        return in_curly_quotes(key := key.strip(BLANKS)) or key
