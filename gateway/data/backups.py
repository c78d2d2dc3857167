"""A backup is one .tar.gz: `database.db`, a SQLite file whatever the engine, and `team/`."""

import gzip
import os
import shutil
import sqlite3
import stat
import tarfile
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock

from agents.repos.places import MIRRORS, SETUPS
from crewgate.atomic import replacing
from crewgate.errors import CrewgateError, InputError
from crewgate.folders import STATE_NAME
from gateway.team.folder import CONSENT_KEY, Folder
from gateway.team.settings import ProcessSettings
from migrations import transfer

NAME = "crewgate-backup-{}.tar.gz"
SPARE_ENV = "backup.env"  # in the state folder: a backup's .env that was not put in place

_DATABASE, _TEAM = "database.db", "team"
_SCRATCH, _ABANDONED_SECONDS = "scratch-", 86400
# What belongs to a running process, or is in the backup in another form.
_LEFT_OUT = ("crewgate.db*", "lock", "*.lock", "url", "node", "nodes", "*.new", f"{_SCRATCH}*")


def back_up(folder: Folder, path: Path) -> list[str]:
    """Returns what could not be read. An agent's `chmod` must not cost the team its backup."""
    folder.require_team()
    if path.exists():
        raise InputError(f"{path} already exists. Choose another name.")
    with _scratch(folder) as scratch:
        with transfer.opened(ProcessSettings.of(folder).database(folder)) as database:
            transfer.snapshot(database, scratch / _DATABASE)
        # Only its owner may read it, since it holds .env; and only a whole one gets the name.
        handle, partial = tempfile.mkstemp(prefix=NAME.format("partial"), dir=path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive:
                    archive.add(scratch / _DATABASE, _DATABASE)
                    unreadable = _add_team(archive, folder, scratch)
                file.flush()
                os.fsync(handle)
            Path(partial).replace(path)
        finally:
            Path(partial).unlink(missing_ok=True)
    return unreadable


def restore(folder: Folder, path: Path, *, force: bool) -> tuple[int, bool]:
    """Returns the count of rows, and whether the folder's own .env was kept."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    if folder.config_file.exists() and not force:
        raise InputError(f"{folder.path} already holds a team. Add --force to replace it.")
    with _scratch(folder) as scratch:
        _unpack(path, scratch)
        saved = Folder(scratch / _TEAM)
        ours, theirs = ProcessSettings.of(folder), ProcessSettings.of(saved)
        keeps_env = folder.env_file.is_file() and ours.database_url != theirs.database_url
        if keeps_env and os.path.lexists(saved.env_file):
            saved.env_file.replace(saved.state / SPARE_ENV)
        elif not keeps_env and ours.database_url != theirs.database_url:
            # A trial restore must never write to the database of the team that was backed up.
            raise InputError(
                "The backup's .env names a database. Set CREWGATE_DATABASE_URL to the one to "
                f"restore into, or for SQLite first make an empty {folder.env_file}."
            )
        with (
            transfer.opened(scratch / _DATABASE) as source,
            transfer.opened(ours.database(folder)) as target,
        ):
            count = transfer.replace(target, source, force=force)
        if (folder.state / "token").is_file():  # a running server goes on with the one it has
            (saved.state / "token").unlink(missing_ok=True)
        (folder.state / CONSENT_KEY).unlink(missing_ok=True)  # no withdrawn consent comes back
        _move_into(saved.state, folder.state)
        shutil.rmtree(saved.state)
        _move_into(saved.path, folder.path)
    return count, keeps_env


def copy_to_postgres(folder: Folder, url: str, *, force: bool) -> int:
    folder.require_team()
    if not folder.database_file.is_file():
        raise InputError(f"{folder.database_file} does not exist, so there is nothing to copy.")
    with (
        folder.lock(),
        transfer.opened(folder.database_file) as source,
        transfer.opened(url) as target,
    ):
        if target.dialect.name != "postgresql":
            raise InputError("Give a PostgreSQL URL with --to or in CREWGATE_DATABASE_URL.")
        return transfer.replace(target, source, force=force)


@contextmanager
def _scratch(folder: Folder) -> Iterator[Path]:
    """Beside the database, since /tmp may be small and is another file system."""
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        for left in folder.state.glob(f"{_SCRATCH}*"):  # by a command that was killed
            if left.lstat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(left, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder.state) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise CrewgateError(f"{error.filename or folder.path}: {error.strerror}") from None


def _add_team(archive: tarfile.TarFile, folder: Folder, scratch: Path) -> list[str]:
    errors: list[OSError] = []
    for each in _team_files(folder, errors.append):
        try:
            _add(archive, each, f"{_TEAM}/{each.relative_to(folder.path).as_posix()}", scratch)
        except PermissionError as error:
            errors.append(error)
    return [str(error.filename) for error in errors if isinstance(error, PermissionError)]


def _team_files(folder: Folder, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """Links are not followed, but the state folder may itself be one."""
    yield from _walk(folder.path, (folder.state.name,), on_error)
    yield from _walk(
        folder.state, (CONSENT_KEY, *_LEFT_OUT, SETUPS, MIRRORS), on_error
    )  # setups are made again
    # After the clones, which borrow their objects, and with no fetch under way.
    for mirror in folder.state.glob(f"{MIRRORS}/*.git"):
        with FileLock(f"{mirror}.lock"):
            yield from _walk(mirror, (), on_error)


def _walk(
    top: Path, left_out: tuple[str, ...], on_error: Callable[[OSError], None]
) -> Iterator[Path]:
    for parent, folders, files in os.walk(top, onerror=on_error):
        patterns = (f"{NAME.format('*')}*", *(left_out if Path(parent) == top else ()))
        for names in (folders, files):
            names[:] = [n for n in names if not any(fnmatch(n, each) for each in patterns)]
            yield from (Path(parent, name) for name in names)


def _add(archive: tarfile.TarFile, path: Path, name: str, scratch: Path) -> None:
    """Agents go on working, so a file may vanish, grow, or become a link or a pipe meanwhile."""

    def without_waiting(file: str, flags: int) -> int:
        return os.open(file, flags | getattr(os, "O_NONBLOCK", 0))

    with suppress(FileNotFoundError):
        seen = path.lstat()
        if stat.S_ISDIR(seen.st_mode) or stat.S_ISLNK(seen.st_mode):
            archive.add(path, name, recursive=False)
        elif stat.S_ISREG(seen.st_mode):
            with (
                open(path, "rb", opener=without_waiting) as file,
                tempfile.SpooledTemporaryFile(1 << 24, dir=str(scratch)) as steady,
            ):
                if not os.path.samestat(seen, os.fstat(file.fileno())):
                    return _add(archive, path, name, scratch)
                shutil.copyfileobj(file, steady)
                member = tarfile.TarInfo(name)
                member.size, member.mode = steady.tell(), stat.S_IMODE(seen.st_mode)
                member.mtime = int(seen.st_mtime)
                steady.seek(0)
                archive.addfile(member, steady)
    return None


def _extract(archive: tarfile.TarFile, scratch: Path) -> None:
    """A link may point anywhere, but nothing is written through one.

    `tarfile`'s own filters would do this, but Debian 12's Python is too old to have them.
    """
    for member in archive:
        target = scratch / member.name
        if target.resolve() != target or scratch not in target.parents:
            raise tarfile.TarError(f"`{member.name}` leads outside it")
        target.parent.mkdir(parents=True, exist_ok=True)
        if member.isdir():
            target.mkdir(exist_ok=True)
            target.chmod(member.mode & 0o777 | 0o700)
        elif member.issym():
            target.symlink_to(member.linkname)
        elif member.isfile() and (content := archive.extractfile(member)):
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)
            target.chmod(member.mode & 0o777 | 0o600)
            os.utime(target, (member.mtime, member.mtime))


def _unpack(path: Path, scratch: Path) -> None:
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            _extract(archive, scratch.resolve())
            stream.seek(0, os.SEEK_END)  # the checksum is checked only there
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{path} is not a whole crewgate backup: {reason}") from None
    saved, database = Folder(scratch / _TEAM), scratch / _DATABASE
    if not (
        database.is_file()
        and database.stat().st_size
        and os.path.lexists(saved.config_file)
        and not any(each.is_symlink() for each in (database, saved.path, saved.path / STATE_NAME))
    ):
        raise InputError(f"{path} is not a crewgate backup.")
    try:
        with closing(sqlite3.connect(database)) as connection:
            if connection.execute("SELECT 1 FROM sqlite_master").fetchone():  # or it never ran
                connection.execute("SELECT version_num FROM alembic_version")
            [fault] = connection.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        fault = str(error)
    if fault != "ok":
        raise InputError(f"The database in {path} is damaged: {fault}")


def _move_into(source: Path, target: Path) -> None:
    """Files that the backup does not have are left alone."""
    for path in source.iterdir():
        there = target / path.name
        if there.is_dir() and not there.is_symlink():
            if path.is_dir() and not path.is_symlink():
                _move_into(path, there)
                continue
            shutil.rmtree(there)
        elif path.is_dir() or there.is_symlink():
            there.unlink(missing_ok=True)
        shutil.move(path, there, _copy_whole)


def _copy_whole(source: str, target: str) -> None:
    """For a state folder that is on another disk than the team's."""
    with replacing(Path(target)) as draft:
        shutil.copy2(source, draft)
