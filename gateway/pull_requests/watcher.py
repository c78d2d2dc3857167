"""Looks at each open pull request when it is due. While none is open, it asks no forge."""

import asyncio
from collections import defaultdict

import structlog

from agents.repos.config import Repository
from agents.repos.mirror import Mirror
from channels.forges.protocol import Forge, ForgeError
from gateway.core.cancelling import cancel_all
from gateway.core.changes import Changes
from gateway.pull_requests import looking
from gateway.pull_requests.forges import forge_of, repository_of
from gateway.team.loading import CurrentTeam
from orchestration.crew import Crew
from store import pull_requests
from store.engine import Store, StoreUnavailable
from store.pull_requests import PULL_REQUEST_DUE, PullRequest
from store.signals import TEAM_RELOADED
from store.sql import Tx

log = structlog.get_logger()

_LOOK_SECONDS = 60.0  # for a repository that is gone, and for a row whose node has died
_AT_ONCE = 4  # for each repository


class Watcher:
    def __init__(self, store: Store, current: CurrentTeam, changes: Changes) -> None:
        self._store, self._current, self._changes = store, current, changes
        self._forges: dict[str, tuple[Repository, Forge]] = {}  # kept for their cached answers
        self._looking: dict[int, bool] = {}  # by row: whether it has come due again meanwhile
        self._slots: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_AT_ONCE)
        )

    async def run(self) -> None:
        """Each look runs by itself, so that a forge that hangs holds up no other."""
        looks: set[asyncio.Task[None]] = set()
        try:
            with self._changes.watch(PULL_REQUEST_DUE, also=[(TEAM_RELOADED, None)]) as changed:
                while True:
                    due, wait = await self._store.run(_claim_due, self._current.team.crew)
                    for pull in due:
                        self._looking[pull.id] = is_under_way = pull.id in self._looking
                        if not is_under_way:
                            looks.add(look := asyncio.create_task(self._look(pull)))
                            look.add_done_callback(looks.discard)
                    await (changed.take() if wait is None else changed.take_within(wait))
        finally:
            await cancel_all(list(looks))
            while self._forges:
                await self._forges.popitem()[1][1].close()

    async def _look(self, pull: PullRequest) -> None:
        crew, store = self._current.team.crew, self._store
        try:
            try:
                repo = repository_of(crew.config, pull)
                mirror = Mirror(crew.folder, pull.repo, repo)
                async with self._slots[pull.repo]:
                    look = await looking.read(await self._forge(pull.repo, repo), pull, mirror)
            except ForgeError as error:
                await store.run(looking.store_trouble, crew, pull, error.reason, error.wait)
            else:
                if look:
                    await store.run(looking.store_look, crew, pull, look)
                if self._looking[pull.id]:
                    await store.run(pull_requests.look_in, pull.id, 0)
        except StoreUnavailable:
            pass  # it comes due again
        except Exception:
            log.exception("could not look at a pull request", repo=pull.repo, number=pull.number)
        finally:
            del self._looking[pull.id]

    async def _forge(self, name: str, repo: Repository) -> Forge:
        old = self._forges.get(name)
        if old is None or old[0] != repo:
            self._forges[name] = repo, forge_of(repo)
            if old:
                await old[1].close()
        return self._forges[name][1]


def _claim_due(tx: Tx, crew: Crew) -> tuple[list[PullRequest], float | None]:
    """The rows to look at now, and the seconds until the next. No other node takes the same."""
    pull_requests.lock(tx)
    for pull in (due := pull_requests.due(tx)):
        repo = crew.config.repos.get(pull.repo)
        pull_requests.look_in(tx, pull.id, repo.poll_every if repo else _LOOK_SECONDS)
    wait = pull_requests.seconds_to_next(tx)
    return due, _LOOK_SECONDS if wait is None and tx.shared else wait
