"""Saving a file in the team folder takes effect. A broken one is reported, and changes nothing."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from pathlib import Path

import structlog

from agents.persona import unread_persona, workspace_of
from crewgate.errors import InputError
from crewgate.phrases import Phrase, Reason
from gateway.core.admins import tell_admins
from gateway.core.capability import Capability
from gateway.core.dispatcher import Dispatcher
from gateway.team.loading import CurrentTeam, Team
from orchestration.crew import Crew
from store.engine import Store
from store.signals import TEAM_RELOADED

log = structlog.get_logger()

POLL_SECONDS = 0.5  # by modification time: a shared volume sends no events, the database too many
_SUFFIXES = (".yaml", ".yml", ".md", ".env")
_BROKEN = Phrase(
    "A file in the team folder is wrong, so the last good configuration keeps running:",
    "团队目录中有文件写错了，仍在使用上一份正确的配置：",
)

Stamps = set[tuple[str, int, int]]


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def _watched_folders(team: Team) -> Iterator[Path | str]:
    root = team.crew.folder
    yield root / "workflows"
    homes = {str(workspace_of(root, agent)) for agent in team.config.agents}
    # A new agent's files too: it may be one of them that keeps the agent from loading.
    for home in {str(root), *homes, *(entry.path for entry in _entries(root / "agents"))}:
        yield home
        yield from (skill.path for skill in _entries(f"{home}/skills"))


def _stamps(team: Team) -> Stamps:
    stamps = set()
    for folder in _watched_folders(team):
        for entry in _entries(folder):
            if entry.name.lower().endswith(_SUFFIXES):
                with suppress(OSError):
                    status = entry.stat()
                    stamps.add((entry.path, status.st_mtime_ns, status.st_size))
    return stamps


class Reload(Capability):
    def __init__(
        self,
        store: Store,
        current: CurrentTeam,
        tasks: Dispatcher,
        adopt: Callable[[Team], Awaitable[None]],
    ) -> None:
        self._store, self._current = store, current
        self._tasks, self._adopt = tasks, adopt
        self._loaded = _stamps(self._current.team)
        self._reloading = asyncio.Lock()
        self._retiring: dict[Crew, list[asyncio.Task[None]]] = {}

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        for agent in team.config.agents:
            yield from (f"{agent.id}: {each}" for each in unread_persona(team.crew.folder, agent))

    async def run(self) -> None:
        seen = self._loaded
        while True:
            await asyncio.sleep(POLL_SECONDS * max(1, len(self._current.team.config.agents) / 100))
            before, seen = seen, await asyncio.to_thread(_stamps, self._current.team)
            async with self._reloading:
                if seen == before != self._loaded:  # unchanged for a round, so not half written
                    self._loaded = seen
                    await self._reload()
            for crew, workers in list(self._retiring.items()):
                if all(worker.done() for worker in workers):
                    del self._retiring[crew]
                    await crew.close()

    async def now(self) -> None:
        """Put what is on disk into effect, for a caller who has finished writing it."""
        async with self._reloading:
            self._loaded = await asyncio.to_thread(_stamps, self._current.team)
            await self._reload()

    async def close(self) -> None:
        for crew in self._retiring:
            await crew.close()

    async def _reload(self) -> None:
        old = self._current.team
        try:
            team = await asyncio.to_thread(self._current.load, None)
        except (InputError, OSError) as error:
            self._current.reload_error = str(error)
            log.error(
                "the last good configuration keeps running", problem=self._current.reload_error
            )
            fault = error.reason if isinstance(error, InputError) else Reason.quoted(str(error))
            text = f"{old.crew.say(_BROKEN)}\n\n````\n{old.crew.say(fault)}\n````"
            await self._store.retry_idempotent(tell_admins, old, text, about="reload", every=10)
            return
        self._current.reload_error = ""
        await self._adopt(team)
        self._retiring[old.crew] = list(self._tasks.busy.values())
        log.info("reloaded the team folder")
        await self._store.retry_idempotent(lambda tx: tx.signal(TEAM_RELOADED))
