"""Follows the pull requests that agents open. A team without `repos` loads no more than this."""

import asyncio
from collections.abc import Mapping

from crewgate.phrases import Phrase
from gateway.core.capability import Capability
from gateway.core.changes import Changes
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival, EventArrival
from gateway.team.loading import CurrentTeam
from orchestration.crew import Crew, Kind, Work
from store import pull_requests
from store.engine import Store
from store.pull_requests import FEEDBACK, MERGE, MERGE_NOW
from store.signals import TEAM_RELOADED
from store.sql import Tx
from store.tasks import Task


def _merge_command(tx: Tx, arrival: Arrival, rest: str) -> str:
    from gateway.pull_requests.merging import merge_command

    return merge_command(tx, arrival, rest)


def _begin(tx: Tx, crew: Crew, task: Task) -> Work | None:
    from gateway.pull_requests import feedback, merging, waiting

    kinds: dict[str, Kind] = {
        FEEDBACK: feedback.begin_feedback,
        MERGE: waiting.begin_waiting,
        MERGE_NOW: merging.begin_merge,
    }
    return kinds[task.kind](tx, crew, task)


class PullRequests(Capability):
    commands = (
        Command(
            "merge", Phrase("Merge a pull request's commit", "合并某个合并请求"), _merge_command
        ),
    )

    def __init__(self, store: Store, current: CurrentTeam, changes: Changes) -> None:
        self._store, self._current, self._changes = store, current, changes

    def kinds(self) -> Mapping[str, Kind]:
        return dict.fromkeys((FEEDBACK, MERGE, MERGE_NOW), _begin)

    def take_event(self, tx: Tx, arrival: EventArrival) -> None:
        """A webhook only says when to look. What is true is always read from the forge."""
        source = arrival.event.source.lower()
        for name, repo in arrival.team.config.repos.items():
            if source and source in repo.url.lower():
                pull_requests.lock(tx)
                for pull in pull_requests.open_in(tx, name):
                    pull_requests.look_in(tx, pull.id)

    async def run(self) -> None:
        with self._changes.watch(TEAM_RELOADED) as reloaded:
            while not self._current.team.config.repos:
                await reloaded.take()
        from gateway.pull_requests.by_hand import watch_bases
        from gateway.pull_requests.watcher import Watcher

        async with asyncio.TaskGroup() as group:
            group.create_task(Watcher(self._store, self._current, self._changes).run())
            group.create_task(watch_bases(self._store, self._current, self._changes))
