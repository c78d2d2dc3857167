"""Memory that people can read and edit: shared files, and an operator's notes in a workspace."""

import errno
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path

from filelock import FileLock

from agents.config import Agent
from agents.files import disk
from agents.persona import workspace_of
from crewgate.errors import InputError
from crewgate.folders import state_folder
from crewgate.terms import terms_of
from crewgate.text import read_text

SHARED = "memory://shared/"
WORKSPACE = "memory://workspace/"
LARGEST_FILE = 4 << 20

_BREAK = re.compile(r"\n\s*\n|\n(?=(?:[-*+]|\d+[.)]|#+)\s)")
_HEADING = re.compile(r"#+\s")
_MAX_INDEXED = 4096


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    terms: frozenset[str]


_indexed: dict[Path, tuple[tuple[int, int], dict[str, Passage]]] = {}  # each file's latest version


def shared_file(folder: Path, name: str) -> Path:
    return folder / "memory" / f"{name}.md"


def files_of(folder: Path, agent: Agent) -> dict[str, Path]:
    """The files that this agent may recall, by reference."""
    found = {SHARED + name: shared_file(folder, name) for name in agent.shared_memory}
    workspace = workspace_of(folder, agent)
    has_notes = (workspace / "memory").is_dir()
    # Where the workspace is the team folder, that is the folder of everyone's shared memories.
    if has_notes and (own := workspace.resolve() / "memory") != folder / "memory":
        for path in sorted(own.rglob("*")):
            if path.suffix.lower() in (".md", ".txt"):
                found[WORKSPACE + path.relative_to(own).as_posix()] = path
    return {reference: path for reference, path in found.items() if path.is_file()}


def text_of(path: Path) -> str:
    """Empty through a link, which could lead to something that is closed to the agent."""
    with suppress(OSError), disk.reading(path) as file:
        return TextIOWrapper(file, "utf-8-sig", "replace").read(LARGEST_FILE)
    return ""


def passages_of(path: Path) -> list[Passage]:
    status = path.stat()
    version = status.st_mtime_ns, status.st_size
    seen, known = _indexed.pop(path, (None, {}))
    if seen != version:  # most changes add a line, and the rest need not be cut into terms again
        texts = _split(text_of(path))
        known = {t: known.get(t) or Passage(t, frozenset(terms_of(t))) for t in texts}
    if len(_indexed) >= _MAX_INDEXED:
        _indexed.clear()
    _indexed[path] = version, known
    return list(known.values())


def _split(text: str) -> Iterator[str]:
    """Paragraphs and list items, each under its heading."""
    heading = ""
    for part in filter(None, map(str.strip, _BREAK.split(text))):
        if _HEADING.match(part):
            heading, _, part = part.partition("\n")
        if part:
            yield f"{heading}\n{part}".strip()


def writing_lock(folder: Path) -> FileLock:
    return FileLock(state_folder(folder) / "memory.lock")


def append(folder: Path, name: str, text: str) -> None:
    """Add a list item, unless it is there: a call that a crash cut off may be made again."""
    path = shared_file(folder, name)
    item = "- " + "\n  ".join(filter(str.strip, text.strip().splitlines())) + "\n"
    with writing_lock(folder):
        present = text_of(path)
        if "\ufffd" in present:
            read_text(path)  # raises if it is in another encoding, which a new line would spoil
        if f"\n{item}" in f"\n{present}":
            return
        if len((present + item).encode(errors="replace")) > LARGEST_FILE:
            raise InputError(f"memory/{path.name} is full (4 MB); a person must shorten it.")
        added = item if present.endswith("\n") or not present else f"\n{item}"
        try:
            disk.append(path, added.encode(errors="replace"))
        except OSError as error:
            fault = f"memory/{path.name} must be a plain, writable file: {error.strerror}."
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                fault = f"memory/{path.name} was not changed: {error.strerror}."
            raise InputError(fault) from None
