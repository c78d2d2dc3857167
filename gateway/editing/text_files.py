"""The team's files that are edited whole: personas, workflows and shared memories."""

from pathlib import Path

from crewgate.atomic import write_whole
from crewgate.errors import InputError
from crewgate.phrases import Phrase
from crewgate.text import read_text

_LINK = Phrase(
    "{name} is a link, which could lead to a secret, so it is not opened here.",
    "{name} 是一个链接，可能指向密钥，因此不能在这里打开。",
)


def read_file(path: Path) -> str:
    """Empty if there is none."""
    if path.is_symlink():
        raise InputError(_LINK.reason(name=path.name))
    return read_text(path) if path.exists() else ""


def write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, text.encode())
