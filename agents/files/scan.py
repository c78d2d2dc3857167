"""The walk behind `search`. It runs as a process, so it imports only what it needs."""

import faulthandler
import os
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import re2

from agents.files import disk
from agents.files.gitignore import IgnoreFile, glob_regex
from agents.files.rules import PathAccess, Rule, decide

_LARGEST = 20 << 20
_UTF16 = (b"\xff\xfe", b"\xfe\xff")
_FIRST_READ = 1 << 16
_LONGEST_LINE = 240  # bytes
MOST_LINES = 200
_MOST_IN_A_FILE = 20
_BY_DESCRIPTOR = os.open in os.supports_dir_fd  # not on Windows, where no command could race
_READ = os.O_RDONLY | disk.NO_FOLLOW | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


Line = tuple[str, str]  # a file, and a line of the result that is about it


class Query(NamedTuple):
    pattern: str
    glob: str
    roots: list[tuple[str, Path]]  # each as the agent writes it, and where it is
    rules: list[Rule]
    seconds: float
    part: int  # which share of the files this process takes
    parts: int


class _Scan:
    def __init__(self, query: Query) -> None:
        self._query, self._seen = query, set[str]()
        self._globs = _any_of(query.glob) if query.glob else None
        self._name_glob, self.note = None, ""
        options, pattern = re2.Options(), query.pattern.encode(errors="replace")
        options.log_errors, options.never_nl, options.never_capture = False, True, True
        try:
            self._regex = re2.compile(b"(?m)" + pattern, options)
        except re2.error:  # such as `print(` or `*.py`
            self._regex, self._name_glob = (
                re2.compile(re2.escape(pattern), options),
                _any_of(query.pattern),
            )
            self.note = "[`pattern` is no RE2 expression, so it was taken as plain text.]"

    def lines(self) -> Iterator[Line]:
        for shown, root in self._query.roots:
            with suppress(OSError):
                if root.is_dir():
                    self._start = len(_as_folder(root))
                    folder = disk.open_path(root, _READ) if _BY_DESCRIPTOR else None
                    prefix = f"{shown.rstrip('/')}/" if shown else ""
                    yield from self._walk(
                        folder, root, prefix, self._query.rules, self._above(root)
                    )
                elif not self._query.part and decide(self._query.rules, root.parts):
                    yield from self._matches(shown, disk.open_path(root, _READ), MOST_LINES + 1)

    def _above(self, root: Path) -> list[IgnoreFile]:
        """The ignore files from the top of the repository that holds `root`, nearest first."""
        found: list[IgnoreFile] = []
        for folder in (root, *root.parents):
            if not decide(self._query.rules, folder.parts):
                break
            found += self._ignore_file(folder, ".gitignore") if folder != root else []
            if os.path.lexists(folder / ".git"):
                return found
        return []

    def _ignore_file(self, folder: Path, name: str) -> list[IgnoreFile]:
        if decide(self._query.rules, (folder / name).parts):
            with suppress(OSError), disk.reading(folder / name) as file:
                text = file.read(_LARGEST).decode("utf-8-sig", "replace")
                return [IgnoreFile(_as_folder(folder), text)]
        return []

    def _walk(
        self,
        folder: int | None,
        path: Path,
        shown: str,
        rules: list[Rule],
        ignores: list[IgnoreFile],
    ) -> Iterator[Line]:
        """Each name is opened from its folder's descriptor, so a link leads nowhere. Closes it."""
        try:
            parts, prefix = path.parts, _as_folder(path)
            rules = [rule for rule in rules if rule.leads_to(parts)]
            is_uniform = all(len(rule.segments) <= len(parts) for rule in rules)
            if is_uniform and not decide(rules, parts):
                return
            entries = {each.name: each for each in os.scandir(path if folder is None else folder)}
            if ".git" in entries:
                ignores = self._ignore_file(path, ".git/info/exclude")
            if ".gitignore" in entries:
                ignores = self._ignore_file(path, ".gitignore") + ignores
            query = self._query
            for name in sorted(entries):
                is_folder = entries[name].is_dir(follow_symlinks=False)
                if (
                    not is_folder
                    and crc32(name.encode(errors="replace")) % query.parts != query.part
                ):
                    continue
                if name == ".git" or (ignores and _is_ignored(ignores, prefix, name, is_folder)):
                    continue
                at = prefix + name if folder is None else name
                try:
                    if is_folder:
                        if is_uniform or _may_hold_files(rules, (*parts, name)):
                            below = None if folder is None else os.open(at, _READ, dir_fd=folder)
                            yield from self._walk(
                                below, path / name, f"{shown}{name}/", rules, ignores
                            )
                    elif (
                        entries[name].is_file(follow_symlinks=False)
                        and (is_uniform or decide(rules, (*parts, name)))
                        and self._is_wanted(shown + name, prefix + name)
                    ):
                        if self._is_named(name):
                            yield shown + name, shown + name
                        if self._query.pattern:
                            file = os.open(at, _READ, dir_fd=folder)
                            yield from self._matches(shown + name, file, _MOST_IN_A_FILE)
                except (OSError, RecursionError):  # it is gone, unreadable or absurdly deep
                    continue
        finally:
            if folder is not None:
                os.close(folder)

    def _is_wanted(self, shown: str, path: str) -> bool:
        """An earlier root's file hides one of the same name, as a copy does a workspace's file."""
        if shown in self._seen:
            return False
        self._seen.add(shown)
        globs = self._globs
        return not globs or bool(globs.fullmatch(path, self._start) or globs.fullmatch(shown))

    def _is_named(self, name: str) -> bool:
        if self._name_glob and self._name_glob.fullmatch(name):
            return True
        return not self._query.pattern or bool(self._regex.search(name.encode(errors="replace")))

    def _matches(self, shown: str, file: int, most: int) -> list[Line]:
        try:
            text = _as_utf8(file)
        finally:
            os.close(file)
        if text is None:
            return [(shown, f"[Not searched, being over {_LARGEST >> 20} MB: {shown}]")]
        lines: list[Line] = []
        number, counted, end = 1, 0, 0
        while end < len(text) and (found := self._regex.search(text, end)):
            if (at := found.start()) == len(text) and text.endswith(b"\n"):
                break
            if len(lines) == most:
                return [*lines, (shown, f"[More in {shown}, after line {number}.]")]
            start, end = text.rfind(b"\n", 0, at) + 1, text.find(b"\n", at) + 1 or len(text)
            number, counted = number + text.count(b"\n", counted, start), start
            if end - start > _LONGEST_LINE:
                start = max(start, at - _LONGEST_LINE // 4)
            line = text[start : min(end, start + _LONGEST_LINE)].decode(errors="ignore").rstrip()
            cut = "…" * (start > counted), "…" * (end - 1 > start + _LONGEST_LINE)
            lines.append((shown, f"{shown}:{number}: {line.join(cut)}"))
        return lines


def _as_utf8(file: int) -> bytes | None:
    """Empty for a binary file, and None for one that is too large."""
    data = os.read(file, _FIRST_READ)
    if 0 in data and not data.startswith(_UTF16):
        return b""
    if len(data) == _FIRST_READ:
        if (size := os.fstat(file).st_size) > _LARGEST:
            return None
        data += os.read(file, size)
    if not data.isascii():
        try:
            data = data.decode("utf-16" if data.startswith(_UTF16) else "utf-8-sig").encode()
        except UnicodeDecodeError:
            data = data.decode("gb18030", "replace").encode()
    return data.replace(b"\r\n", b"\n") if ord("\r") in data else data


def _as_folder(path: Path) -> str:
    return f"{path.as_posix().rstrip('/')}/"


def _any_of(glob: str) -> re.Pattern[str]:
    """Takes one `{a,b}` too."""
    choice = re.fullmatch(r"(.*?)\{([^{}]*)\}(.*)", glob := glob.removeprefix("./"))
    globs = [choice[1] + each + choice[3] for each in choice[2].split(",")] if choice else [glob]
    try:
        return re.compile("|".join(map(glob_regex, globs)), re.DOTALL)
    except re.error:
        return re.compile(re.escape(glob))


def _is_ignored(ignores: list[IgnoreFile], folder: str, name: str, is_folder: bool) -> bool:
    for each in ignores:
        if (verdict := each.ignores(folder + name, name, is_folder)) is not None:
            return verdict
    return False


def _may_hold_files(rules: list[Rule], parts: tuple[str, ...]) -> bool:
    below = (rule for rule in rules if len(rule.segments) > len(parts) and rule.leads_to(parts))
    return bool(decide(rules, parts)) or any(
        rule.access > PathAccess.NONE and not rule.ceiling for rule in below
    )


def main() -> None:
    query: Query = pickle.load(sys.stdin.buffer)  # from the gateway
    faulthandler.dump_traceback_later(query.seconds + 1, exit=True)  # even if the gateway has died
    scan = _Scan(query)
    if scan.note:
        _say(("", scan.note))
    for line in islice(scan.lines(), MOST_LINES + 1):
        _say(line)


def _say(line: Line) -> None:
    """At once, so that it is kept if time runs out."""
    os.write(1, "".join(f"{each.replace(chr(0), ' ')}\0" for each in line).encode(errors="replace"))
