"""Finds a program on this machine, and what its sandbox must show for it to run."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

_MOST_LINKS = 20


class NotInstalled(Exception):
    def __init__(self, name: str) -> None:
        self.name = name  # the program's, or its interpreter's


@dataclass(frozen=True, slots=True)
class Installed:
    argv: tuple[str, ...]
    mounts: tuple[Path, ...]
    path: tuple[Path, ...]  # where its interpreter is


def find_installed(command: Sequence[str], team: Path, folders: Sequence[Path] = ()) -> Installed:
    """Looks in `folders`, then on the PATH. A relative path starts from the team folder."""
    search = os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])

    def which(name: str) -> Path:
        wanted = str(team / Path(name).expanduser()) if "/" in name else name
        if not (found := shutil.which(wanted, path=search)):
            raise NotInstalled(name)
        return Path(found).absolute()

    program = which(command[0])
    interpreters = list(map(which, _interpreter(program)))
    files = {word: team / word for word in command[1:] if os.path.isfile(team / word)}  # noqa: PTH113
    mounts = [part for each in (program, *interpreters) for part in _installation(each)]
    return Installed(
        (str(program), *(str(files.get(word, word)) for word in command[1:])),
        tuple(dict.fromkeys([*mounts, *files.values()])),
        tuple(each.parent for each in interpreters),
    )


def _interpreter(program: Path) -> list[str]:
    """What a script's first line names, if it is a script."""
    try:
        with program.open("rb") as file:
            line = os.fsdecode(file.readline(256))
    except OSError:
        return []
    words = line[2:].split() if line.startswith("#!") else []
    if words and Path(words[0]).name == "env":
        words = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
    return words[:1]


def _installation(program: Path) -> Iterator[Path]:
    """The program, each link on the way to it, and its libraries. Never a whole home folder."""
    for _ in range(_MOST_LINKS):
        prefix = program.parent.parent
        if packages := [each for each in program.parents if each.name == "node_modules"]:
            yield packages[-1]
        elif program.parent.name == "bin" and (prefix / "lib").is_dir():
            yield from (prefix / name for name in ("bin", "lib", "lib64", "pyvenv.cfg"))
        else:
            yield program
        if not program.is_symlink():
            return
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))
