"""Opens a path without following any link in it, and leaves no file half written.

A command may swap a folder for a link between a path's check and its use. Each step is therefore
opened relative to the one before.
"""

import errno
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import IO, BinaryIO

NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
HANDLE = getattr(os, "O_PATH", os.O_RDONLY) | NO_FOLLOW


@contextmanager
def open_folder(folder: Path, *, create: bool = False) -> Iterator[int]:
    """Yields the folder's file descriptor."""
    current = os.open(folder.anchor, HANDLE)
    try:
        for name in folder.parts[1:]:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=current)
            current, parent = os.open(name, HANDLE | os.O_DIRECTORY, dir_fd=current), current
            os.close(parent)
        yield current
    finally:
        os.close(current)


def make_folder(folder: Path) -> None:
    with open_folder(folder, create=True):
        pass


def open_path(path: Path, flags: int) -> int:
    create = bool(flags & os.O_CREAT)
    if sys.platform == "win32":  # it has no such descriptors, and no commands to race with
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, flags | os.O_BINARY)
    with open_folder(path.parent, create=create) as parent:
        return os.open(path.name or ".", flags | NO_FOLLOW | os.O_NONBLOCK, 0o666, dir_fd=parent)


def _regular(descriptor: int) -> int:
    if not stat.S_ISREG(mode := os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Is a directory" if stat.S_ISDIR(mode) else "Not a plain file")
    return descriptor


def reading(path: Path) -> BinaryIO:
    return os.fdopen(_regular(open_path(path, os.O_RDONLY)), "rb")


def replace(path: Path, data: bytes) -> None:
    """Whole or not at all, even if the process is killed. Not for a file that may be mounted."""
    if sys.platform == "win32" or not _swapped(path, data):
        save(path, data)


def _swapped(path: Path, data: bytes) -> bool:
    """False if no other file can stand in for it: for its links, its owner or want of room."""
    old = None
    with suppress(FileNotFoundError), FileIO(_regular(open_path(path, os.O_RDWR)), "r+") as file:
        old = os.fstat(file.fileno())
    if old and old.st_nlink > 1:
        return False
    draft, flags = f".{secrets.token_hex(6)}.new", os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open_folder(path.parent, create=True) as parent:
        try:
            with FileIO(os.open(draft, flags, 0o666, dir_fd=parent), "w") as file:
                if old:
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                    os.fchmod(file.fileno(), old.st_mode & 0o777)
                _write_at(file, 0, data)
            os.replace(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)
        except OSError:
            with suppress(OSError):
                os.unlink(draft, dir_fd=parent)
            return False
    return True


def save(path: Path, data: bytes) -> None:
    """In place, since replacing a file would lift it out of the mounts of running commands.

    If it fails, the file is as it was. The part that needs new space is written first.
    """
    with _changing(path) as file:
        old = file.read(len(data))
        _write_at(file, len(old), data[len(old) :])
        try:
            _write_at(file, 0, data[: len(old)])
        except OSError:  # a sparse file, or a file system that copies on write
            written = file.tell()
            _write_at(file, 0, old[:written])
            raise
        file.truncate(len(data))


def is_half_saved(found: bytes, old: bytes, new: bytes) -> bool:
    """Whether `save` could have left this, if killed on its way from `old` to `new`."""
    grown = old + new[len(old) :]
    if found in (old, new) or not len(old) <= len(found) <= len(grown):
        return False
    pairs = zip(found, new, strict=False)
    written = next((at for at, (a, b) in enumerate(pairs) if a != b), len(new))
    return grown.startswith(found) or found[written:] == grown[written:]


def copy_to(path: Path, source: IO[bytes]) -> None:
    """All of the source, a piece at a time. If it fails, a new file is gone again."""
    source.seek(0)
    with _changing(path) as file:
        while piece := source.read(1 << 18):
            _write_at(file, file.tell(), piece)
        file.truncate()


def append(path: Path, data: bytes) -> None:
    """Appends all of the data, or none of it."""
    with _changing(path, os.O_APPEND) as file:
        _write_at(file, 0, data)


@contextmanager
def _changing(path: Path, flags: int = 0) -> Iterator[FileIO]:
    """After a failure the file has its old length, or is gone if it was new."""
    is_new = not os.path.lexists(path)
    with FileIO(_regular(open_path(path, os.O_RDWR | os.O_CREAT | flags)), "r+") as file:
        size = os.fstat(file.fileno()).st_size
        try:
            yield file
        except OSError:
            file.truncate(size)
            file.close()
            if is_new:
                remove(path)
            raise


def _write_at(file: FileIO, offset: int, data: bytes) -> None:
    file.seek(offset)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
    os.close(os.dup(file.fileno()))  # NFS reports a full disk only on closing


def remove(path: Path) -> None:
    if sys.platform == "win32":
        return path.unlink()
    with open_folder(path.parent) as parent:
        return os.unlink(path.name, dir_fd=parent)


def names_in(folder: Path) -> list[str]:
    """Empty if it is not a folder."""
    try:
        if sys.platform == "win32":
            return sorted(each.name for each in folder.iterdir())
        descriptor = open_path(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return []
    try:
        return sorted(os.listdir(descriptor))  # noqa: PTH208
    finally:
        os.close(descriptor)
