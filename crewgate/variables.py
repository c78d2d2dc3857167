"""A team's variables: the environment, then `.env`."""

import io
import os
import re
from pathlib import Path

from dotenv.parser import parse_stream

from crewgate.errors import InputError
from crewgate.folders import ENV_NAME
from crewgate.phrases import Reason
from crewgate.text import BLANKS, in_curly_quotes, read_text

_REFERENCE = re.compile(r"\$\{(\w+)\}")
VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")  # in a YAML file, where `$$` escapes it


def variables_in(text: str) -> list[str]:
    return [name for escaped, name in VARIABLE.findall(text) if not escaped]


def read_variables(team_folder: Path) -> dict[str, str]:
    """An empty variable in the environment hides nothing in `.env`."""
    saved = read_env_file(team_folder)
    return saved | {name: value for name, value in os.environ.items() if value or name not in saved}


def read_env_file(team_folder: Path) -> dict[str, str]:
    path = team_folder / ENV_NAME
    saved: dict[str, str] = {}

    def fill(match: re.Match[str]) -> str:
        return os.environ.get(match[1]) or saved.get(match[1], match[0])

    for entry in parse_stream(io.StringIO(read_text(path) if path.is_file() else "")):
        source = entry.original.string
        if entry.error or (entry.key and (entry.value is None or re.search("[:：＝]", entry.key))):
            line = entry.original.line + source[: -len(source.lstrip())].count("\n")
            raise InputError(
                Reason(
                    f"{path}:{line}: write each line as NAME=value",
                    f"{path}:{line}: 每行请写成 NAME=value",
                )
            )
        if entry.key:
            value, opening = entry.value or "", source.partition("=")[2].lstrip()[:1]
            if opening not in "'\"":
                quoted = in_curly_quotes(value := value.strip(BLANKS))
                value = value if quoted is None else quoted
            is_literal = opening == "'"
            saved[entry.key.strip(BLANKS)] = value if is_literal else _REFERENCE.sub(fill, value)
    return saved
