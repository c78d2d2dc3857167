"""Matches a command line against `commands`, on its parsed arguments.

What runs is written out again from the parse, so the shell cannot read it in another way.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from crewgate.errors import ErrorWithReason
from crewgate.phrases import Reason

_VARIABLE = r"\$(?:[A-Za-z_][A-Za-z0-9_]*|\{[A-Za-z_][A-Za-z0-9_]*\})"
_TOKEN = re.compile(
    rf"""(?P<space>[ \t]+|\\\n)
    | (?P<joint>&&|\|\||[;|\n])
    | (?P<quiet>(?<![^ \t])(?:2>&1|[12]?>[ ]?/dev/null)(?![^ \t\n;|&]))
    | (?P<word>(?:[^ \t\n;|&<>()`$'"\\] | \\. | '[^']*' | {_VARIABLE}
        | "(?:[^"\\`$] | \\. | {_VARIABLE} | \$(?=[ "0-9]))*+")++)""",
    re.VERBOSE | re.DOTALL,
)
_PIECE = re.compile(rf"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|{_VARIABLE}|[*?]|[^'"\\$*?]+""", re.DOTALL)
_QUOTED_PIECE = re.compile(rf"""\\[$`"\\\n]|{_VARIABLE}|[^\\$]+|.""", re.DOTALL)


class CommandRefused(ErrorWithReason, ValueError):
    pass


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    source: str
    expands: bool  # it holds a variable or a wildcard, so its value is not known yet


@dataclass(frozen=True, slots=True)
class SimpleCommand:
    words: list[Word]
    ending: list[str]  # harmless redirections, then what joins it to the next


def _pieces(raw: str) -> Iterator[tuple[str, bool]]:
    for piece in _PIECE.findall(raw):
        if piece[0] == "'":
            yield piece[1:-1], False
        else:
            quoted = piece[0] == '"'
            for each in _QUOTED_PIECE.findall(piece[1:-1]) if quoted else [piece]:
                if each[0] == "\\" and len(each) == 2:
                    yield each[1].strip("\n"), False
                else:
                    wild = not quoted and each in "*?"
                    yield each, wild or bool(re.fullmatch(_VARIABLE, each))


def _word(raw: str) -> Word:
    pieces = list(_pieces(raw))
    source = "".join(
        (text if text in "*?" else f'"{text}"')
        if expands
        else "'" + text.replace("'", "'\\''") + "'"
        for text, expands in pieces
    )
    return Word("".join(text for text, _ in pieces), source or "''", any(e for _, e in pieces))


def parse(line: str) -> list[SimpleCommand]:
    commands, at = [SimpleCommand([], [])], 0
    while at < len(line):
        if not (token := _TOKEN.match(line, at)):
            raise CommandRefused(
                Reason(
                    f"`{line[at : at + 20]}` is not allowed here: no substitutions, redirections, "
                    "subshells, `&` or open quotes.",
                    f"这里不允许 `{line[at : at + 20]}`："
                    "不能使用命令替换、重定向、子 shell、`&` 或未闭合的引号。",
                )
            )
        at, current = token.end(), commands[-1]
        if token.lastgroup == "word":
            current.words.append(_word(token[0]))
        elif token.lastgroup == "quiet":
            current.ending.append(token[0])
        elif token.lastgroup == "joint" and current.words:
            current.ending.append(token[0])
            commands.append(SimpleCommand([], []))
        elif token.lastgroup == "joint" and token[0] != "\n":
            raise CommandRefused(
                Reason(f"a command is missing before `{token[0]}`.", f"`{token[0]}` 之前缺少命令。")
            )
    return [each for each in commands if each.words]


def _matches(pattern: list[str], words: list[Word]) -> bool:
    if pattern[-1:] == ["*"]:
        pattern = pattern[:-1]
        words = words[: len(pattern)]
    return len(words) == len(pattern) and all(
        not word.expands and fnmatchcase(word.text, re.sub(r"[\[?]", r"[\g<0>]", wanted))
        for wanted, word in zip(pattern, words, strict=True)
    )


def pattern_of(entry: str) -> list[str] | None:
    """None unless the entry is one command of plain words. Any other matches only exactly."""
    try:
        (only,) = parse(entry)
    except ValueError:
        return None
    assigns = re.match(r"\w+=", only.words[0].text)
    if assigns or any(word.expands and "$" in word.text for word in only.words):
        return None
    return [word.text for word in only.words]


def permitted(line: str, entries: Sequence[str] | None) -> str:
    """The script to run for this line. Raises `CommandRefused`."""
    if entries is None or "*" in entries:
        return line
    if line.strip() in entries and pattern_of(line) is None:
        return line.strip()
    patterns = [["cd", "*"], *filter(None, map(pattern_of, entries))]
    commands = parse(line)
    for command in commands:
        if not any(_matches(pattern, command.words) for pattern in patterns):
            shown = shlex.join(word.text for word in command.words)
            raise CommandRefused(
                Reason(f"`{shown[:200]}` is not allowed.", f"不允许运行 `{shown[:200]}`。")
            )
    return " ".join(
        part for each in commands for part in (*(word.source for word in each.words), *each.ending)
    )
