"""Keeps each board and its STATUS.yaml alike, in both directions."""

import asyncio
import errno
import hashlib
import shutil
import time
from contextlib import suppress
from pathlib import Path

import structlog

from agents.files import disk
from crewgate.errors import InputError
from crewgate.files import YamlFile
from crewgate.phrases import Phrase, Reason
from crewgate.schema import Invalid
from gateway.core.admins import tell_admins
from gateway.core.changes import Changes
from gateway.team.loading import CurrentTeam, Team
from orchestration.workflows import boards, status_file
from orchestration.workflows.library import require_place
from orchestration.workflows.notices import Notices
from orchestration.workflows.state import Cause, Run, RunInput
from orchestration.workflows.status_file import StatusFile
from orchestration.workflows.triggers import TEAM_ROOM
from store import kv, outbox, runs
from store.engine import Store
from store.outbox import Post
from store.signals import BOARD_CHANGED, TEAM_RELOADED
from store.sql import Tx
from store.tasks import Origin

log = structlog.get_logger()

LOOK_EVERY = 0.5  # a `stat` for each project, which also works on a mounted volume
SETTLED = 0.2  # an editor may be halfway through a file that is newer than this
_BETWEEN_WRITES = 0.1  # so that a quick board is not slowed by its own file
REVISIONS_KEPT = 50
_TEXTS = kv.Namespace("board file", str)  # within a project: its file's recent texts, by revision
_LAST = kv.Namespace("board file last", int)  # by project: the latest revision
_WRITTEN = kv.Namespace("board file written", int)  # the latest that reached the disk
_REPLACED = kv.Namespace("board file replaced", str)  # what is on the disk, until it is written
_REPORTED = kv.Namespace("board file reported", str)  # a digest of the fault that people know of
_FAULTS = kv.Namespace("board file faults", str)  # by project, for the console
_BROKEN = Phrase(
    "A project's file was not taken up, and is left as it is until it is mended: {fault}",
    "项目文件有误，未被采用，修正前将保持原样：{fault}",
)


class StatusFileSync:
    def __init__(self, store: Store, current: CurrentTeam, changes: Changes) -> None:
        self._store, self._current, self._changes = store, current, changes
        self._seen: dict[str, tuple[int, int]] = {}  # each file, as it was when last looked at
        self._broken: set[str] = set()
        self._unwritten: set[str] = set()  # for want of space

    async def run(self) -> None:
        changes = self._changes
        with changes.watch(BOARD_CHANGED) as changed, changes.watch(TEAM_RELOADED) as reloaded:
            changed.set()
            owed: set[str] = set()
            while True:
                if reloaded.is_set():  # the new team may have the owner that a file named
                    reloaded.clear()
                    owed |= self._broken
                if self._unwritten and self._has_room():
                    owed, self._unwritten = owed | self._unwritten, set()
                if changed.is_set():
                    changed.clear()
                    owed.update(await self._store.retry_idempotent(runs.stale_boards))
                owed = {name for name in owed | self._edited() if not await self._sync(name)}
                await asyncio.sleep(_BETWEEN_WRITES)
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_EVERY):
                        await changed.wait()

    async def catch_up(self) -> None:
        """Write what has changed, once."""
        for name in await self._store.run(runs.stale_boards):
            await self._sync(name)

    def _has_room(self) -> bool:
        projects = self._current.team.folder.path / "projects"
        free = shutil.disk_usage(projects if projects.is_dir() else projects.parent).free
        return free > status_file.LARGEST

    def _edited(self) -> set[str]:
        paths = (self._current.team.folder.path / "projects").glob(f"[!.]*/{status_file.NAME}")
        return {p.parent.name for p in paths if _stamp(p) != self._seen.get(p.parent.name)}

    async def _sync(self, name: str) -> bool:
        """False if the file is being written by someone else, and must be looked at again."""
        store, team = self._store, self._current.team
        path = status_file.path_of(team.crew.folder, name)
        stamp = _stamp(path)
        try:
            if stamp[0] and (texts := await store.retry_idempotent(_unfinished_write, name)):
                status_file.finish_writing(path, *texts)
                stamp = _stamp(path)
            text = status_file.read(path) if stamp[0] else ""
            if (ours := await store.retry_idempotent(_last_written, name)) != text:
                if not _is_settled(path, stamp, has_shrunk=text.count("\n") < ours.count("\n")):
                    return False
                if text.strip():
                    await self._take_up(team, path, text)
            if (fresh := await store.retry_idempotent(_next_text, team, name, text)) != text:
                if _stamp(path) != stamp:
                    return False
                disk.save(path, fresh.encode())  # a new file would be writable in running sandboxes
                stamp = _stamp(path)
            await store.retry_idempotent(_mark_written, name)
            self._broken.discard(name)
        except (InputError, OSError) as error:
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                log.warning("a project's file waits for space on the disk", project=name)
                self._unwritten.add(name)
                self._seen[name] = _stamp(path)
                return True
            if not _is_settled(path, stamp, has_shrunk=False):
                return False
            fault = team.crew.say(
                Reason.quoted(str(error.strerror)).about(str(path))
                if isinstance(error, OSError)
                else error.reason
            )
            await store.retry_idempotent(
                _report, team, name, fault.replace(f"{team.crew.folder}/", "")
            )
            self._broken.add(name)
        self._seen[name] = stamp
        return True

    async def _take_up(self, team: Team, path: Path, text: str) -> None:
        store = self._store
        after = await asyncio.to_thread(status_file.parse, path, text)
        base = await store.retry_idempotent(_base_of, path.parent.name, after.revision)
        before = await asyncio.to_thread(status_file.parse, path, base) if base else None
        await store.retry_idempotent(_apply, team, path, text, before, after)


def file_faults(tx: Tx, folder: Path) -> dict[str, str]:
    """By project, why its file is not taken up. A file that was deleted has no fault."""
    reported = sorted(_FAULTS.all(tx).items())
    return {name: fault for name, fault in reported if _stamp(status_file.path_of(folder, name))[0]}


def _stamp(path: Path) -> tuple[int, int]:
    with suppress(OSError):
        return (status := path.lstat()).st_mtime_ns, status.st_size
    return 0, 0


def _is_settled(path: Path, stamp: tuple[int, int], has_shrunk: bool) -> bool:
    """A save that has stalled halfway looks like an edit that removes the last stages."""
    patience = SETTLED * (10 if has_shrunk else 1)
    return _stamp(path) == stamp and not 0 <= time.time() - stamp[0] / 1e9 < patience


def _last_written(tx: Tx, name: str) -> str:
    return _TEXTS.within(name).get(tx, _WRITTEN.get(tx, name) or 0) or ""


def _unfinished_write(tx: Tx, name: str) -> tuple[str, str] | None:
    """The file's text before and after."""
    if (old := _REPLACED.get(tx, name)) is None:
        return None
    return old, _TEXTS.within(name).get(tx, _LAST.get(tx, name) or 0) or ""


def _revision_of(tx: Tx, name: str, stated: int | None) -> int:
    """A text that states none comes from the person's own first file, if there was one."""
    if _TEXTS.within(name).get(tx, stated or 0) is not None:
        return stated or 0
    written = _WRITTEN.get(tx, name) or 0
    if stated and stated <= written - REVISIONS_KEPT:
        raise InputError(
            Reason(
                f"projects/{name}/{status_file.NAME}: revision {stated} is too old to tell what was "
                "changed in it. Empty the file, and edit the one that is then written.",
                f"projects/{name}/{status_file.NAME}: 版本 {stated} 太旧，无法判断改动了什么。"
                "请清空文件，再编辑随后重新生成的内容。",
            )
        )
    return written


def _base_of(tx: Tx, name: str, stated: int | None) -> str | None:
    """What an edit started from. An editor that was open for a while undoes nothing."""
    return _TEXTS.within(name).get(tx, _revision_of(tx, name, stated))


def _apply(
    tx: Tx, team: Team, path: Path, text: str, before: StatusFile | None, after: StatusFile
) -> None:
    name, crew = path.parent.name, team.crew
    tx.lock(f"project:{name}")
    if _base_of(tx, name, after.revision) == text:
        return  # an old copy, saved unchanged; or another node was quicker
    try:
        if (key := runs.newest(tx, runs.PROJECT, name)) is None:
            origin = _origin_of(tx, team, name, after)
            given = RunInput(after.goal or "", started_by="file")
            boards.create(tx, crew, name, dict(after.stages), origin, given)
        elif before:
            run = Run.held(tx, key)
            goal = after.goal if after.goal != before.goal else None
            reason = after.reason if after.reason != before.reason else None
            cause = Cause(f"A person editing {status_file.NAME}", reason or "")
            if after.deliver_to and after.deliver_to != before.deliver_to:
                require_place(crew, after.deliver_to, "deliver_to")
                run.given.deliver_to = crew.reach(tx, after.deliver_to)
            edits = status_file.difference(before, after)
            boards.change(tx, crew, run, edits, author=None, goal=goal, cause=cause)
    except Invalid as error:
        raise InputError(YamlFile(path, text).locate(error.at, error.reason)) from None
    _TEXTS.within(name).put(tx, _revision_of(tx, name, after.revision), text)  # taken up once


def _origin_of(tx: Tx, team: Team, name: str, file: StatusFile) -> Origin:
    """Without `deliver_to`, a board posts where its owners' heartbeats do."""
    config = team.config
    if place := file.deliver_to:
        require_place(team.crew, place, "deliver_to")
    owners = [owner for stage in file.stages.values() for owner in stage.owner or ()]
    for agent in (*map(config.by_id.get, owners), config.default_agent):
        place = place or (agent.heartbeat.deliver_to if agent and agent.heartbeat else None)
    return Origin(team.crew.reach(tx, place) if place else TEAM_ROOM, f"project:{name}")


def _next_text(tx: Tx, team: Team, name: str, text: str) -> str:
    if (key := runs.newest(tx, runs.PROJECT, name)) is None:
        return text
    run, texts = Run.held(tx, key), _TEXTS.within(name)
    Notices(tx, team.crew, run).show_card()  # a stop or a question passes the engine by
    last = _LAST.get(tx, name) or 0
    if text:  # a first writing is still owed if we are killed before it
        runs.mark_mirrored(tx, key)
    if status_file.render(tx, run, last, text) != text:
        _REPLACED.put(tx, name, text)
        text = status_file.render(tx, run, last := last + 1, text)
        _LAST.put(tx, name, last)
        texts.put(tx, last, text)
        if last > REVISIONS_KEPT:
            texts.drop(tx, last - REVISIONS_KEPT)
    return text


def _mark_written(tx: Tx, name: str) -> None:
    _REPLACED.drop(tx, name)
    if _REPORTED.drop(tx, name):
        _FAULTS.drop(tx, name)
    if last := _LAST.get(tx, name):
        _WRITTEN.change(tx, name, last)


def _report(tx: Tx, team: Team, name: str, fault: str) -> None:
    key = runs.newest(tx, runs.PROJECT, name)
    tx.lock(f"project:{name}")
    notices = Notices(tx, team.crew, Run.held(tx, key)) if key else None
    if notices:
        notices.show_card()
    _FAULTS.change(tx, name, fault)
    if not _REPORTED.change(tx, name, hashlib.sha256(fault.encode()).hexdigest()):
        return
    log.warning("a project's file was not taken up", fault=fault)
    text = team.crew.say(_BROKEN, fault=fault)
    if notices:
        notices.alert(text)
    else:
        outbox.add(tx, Post(TEAM_ROOM, text))
        tell_admins(tx, team, text, about=f"board file:{name}", every=0)
