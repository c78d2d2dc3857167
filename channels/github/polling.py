"""Polls for a repository's finished runs, in polling mode and to catch up on missed webhooks."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

import structlog
from pydantic import BaseModel

from channels.github.api import Api, GitHubError
from channels.incoming import Json
from channels.protocol import Port

log = structlog.get_logger()

Announce = Callable[[str, Sequence[Json]], Awaitable[None]]  # a repository, and its runs

PAGE, _MAX_PAGES = 50, 20
_STRAGGLERS = 3  # how many are checked in each poll
_HEARD = "heard:"
_WEBHOOK_SECONDS = 60  # a run that ended this recently may not have had its webhook yet
_FURTHEST_BACK = 6 * 24 * 3600  # receipts, which stop a repeat, are kept for seven days or more
_RERUN_SECONDS = 30 * 24 * 3600  # GitHub lets a run be started again for so long
OLDER_PAGE_SECONDS = 60.0


class _PollState(BaseModel):
    listed: dict[int, int] = {}  # by a run's id: its last attempt that finished, or 0
    stragglers: list[int] = []  # still running when newer runs pushed them off the list
    reruns_since: str = ""  # those of older runs that ended before this have been announced


@dataclass
class _Lap:
    """One walk down the older runs. A re-run keeps its place in the list, however far down."""

    began: str
    page: int = 1
    due: float = 0.0


class Poller:
    def __init__(self, api: Api, port: Port, announce: Announce) -> None:
        self._api, self._port, self._announce = api, port, announce
        self._behind: dict[str, str] | None = None  # by repository: the time of the last webhook
        self._refused: dict[str, str] = {}  # likewise, before the first that could not be stored
        self._laps: dict[str, _Lap] = {}

    async def poll(self, repository: str) -> None:
        """The first poll only notes what has finished, so that old failures are not announced."""
        stored = await self._port.recall(repository)
        seen = _PollState.model_validate_json(stored or "{}")
        runs: dict[int, Json] = {}
        async for page in self._pages(repository):
            runs |= {run["id"]: run for run in page}
            if stored is None or seen.listed.keys() & runs.keys():
                break
        # An old run slides into the list when a newer one is deleted.
        oldest = min(seen.listed) if len(seen.listed) >= PAGE else 0
        finished = [
            run
            for number, run in reversed(runs.items())
            if _finished_attempt(run) not in (0, seen.listed.get(number))
            and (number >= oldest or number in seen.stragglers)
        ]
        running = (number for number, attempt in seen.listed.items() if not attempt)
        stragglers = [number for number in (*running, *seen.stragglers) if number not in runs]
        for number in stragglers[:_STRAGGLERS]:
            stragglers.remove(number)
            if (run := await self._run(repository, number)) and _finished_attempt(run):
                finished.append(run)
            elif run:
                stragglers.append(number)
        since = seen.reruns_since or _timestamp(time.time())
        if stored is not None:
            await self._announce(repository, finished)
            if len(runs) >= PAGE:
                since = await self._announce_older_reruns(repository, since, runs)
        listed = {number: _finished_attempt(run) for number, run in runs.items()}
        now = _PollState(listed=listed, stragglers=stragglers, reruns_since=since).model_dump_json()
        if now != stored:
            await self._port.remember(repository, now)

    async def _announce_older_reruns(
        self, repository: str, since: str, newest: dict[int, Json]
    ) -> str:
        """Reads the lap's next page, if one is due. Returns the new `reruns_since`."""
        lap = self._laps.setdefault(repository, _Lap(self._covered_until()))
        if time.monotonic() < lap.due:
            return since
        runs, since = await self._page(repository, lap.page, 2 * PAGE), _within_reach(since)
        older = (run for run in runs if run["id"] not in newest and run["updated_at"] >= since)
        await self._announce(repository, [run for run in older if _finished_attempt(run) > 1])
        lap.page, lap.due = lap.page + 1, time.monotonic() + OLDER_PAGE_SECONDS
        if len(runs) < 2 * PAGE or not _may_have_rerun(runs[-1], since):
            since, lap.began, lap.page = max(since, lap.began), self._covered_until(), 1
        return since

    async def note_webhook(self, repository: str) -> None:
        """Records that webhooks have arrived up to now, unless an earlier gap is still to be filled."""
        if repository not in await self._gaps() and repository not in self._refused:
            await self._port.remember(_HEARD + repository, self._covered_until())

    def note_refused(self, repository: str) -> None:
        self._refused.setdefault(repository, self._covered_until())

    async def catch_up(self) -> None:
        """GitHub does not repeat a webhook that found the gateway down, or that it refused."""
        gaps = await self._gaps()
        while self._refused:
            repository, since = self._refused.popitem()
            gaps[repository] = min(since, gaps.get(repository, since))
        for repository, heard in list(gaps.items()):
            since = _within_reach(heard)
            until = self._covered_until()
            missed: list[Json] = []
            try:
                async for page in self._pages(repository):
                    later = [run for run in page if run["updated_at"] > since]
                    missed += filter(_finished_attempt, later)
                    if not (later or any(_may_have_rerun(run, since) for run in page)):
                        break
            except GitHubError as error:
                if not error.is_final:
                    raise
                log.warning("cannot catch up", repository=repository, reason=str(error))
                continue  # the gap stays, for a start with a token that works
            await self._announce(repository, missed[::-1])
            await self._port.remember(_HEARD + repository, until)
            del gaps[repository]

    def _covered_until(self) -> str:
        """Errs on the early side if the clock was changed, which is safe: repeats are dropped."""
        return _timestamp(min(time.time(), self._port.now()) - _WEBHOOK_SECONDS)

    async def _gaps(self) -> dict[str, str]:
        if self._behind is None:
            stored = (await self._port.recall_all()).items()
            if self._behind is None:  # no other caller has come first
                self._behind = {
                    k.removeprefix(_HEARD): v for k, v in stored if k.startswith(_HEARD)
                }
        return self._behind

    async def _pages(self, repository: str) -> AsyncIterator[list[Json]]:
        """Runs are listed by their start, newest first."""
        for page in range(1, _MAX_PAGES + 1):
            yield (runs := await self._page(repository, page, PAGE))
            if len(runs) < PAGE:
                return

    async def _page(self, repository: str, page: int, size: int) -> list[Json]:
        found = await self._api.get(repository, "/actions/runs", per_page=size, page=page)
        return list(found["workflow_runs"])

    async def _run(self, repository: str, number: int) -> Json | None:
        """None if it has been deleted."""
        try:
            return dict(await self._api.get(repository, f"/actions/runs/{number}"))
        except GitHubError as error:
            if error.is_final:
                return None
            raise


def _timestamp(moment: float) -> str:
    """Formats a time as GitHub does."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def _within_reach(since: str) -> str:
    return max(since, _timestamp(time.time() - _FURTHEST_BACK))


def _may_have_rerun(run: Json, since: str) -> bool:
    age = datetime.fromisoformat(since) - datetime.fromisoformat(run["created_at"])
    return age.total_seconds() <= _RERUN_SECONDS


def _finished_attempt(run: Json) -> int:
    """The attempt that has finished, or 0."""
    return int(run.get("run_attempt") or 1) if run["status"] == "completed" else 0
