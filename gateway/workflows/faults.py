"""Tells the admins of each workflow that a fault in its file has put out, and wakes held events."""

import structlog

from gateway.core.admins import tell_admins
from gateway.core.capability import Capability
from gateway.core.changes import Changes
from gateway.team.loading import CurrentTeam, Team
from gateway.workflows.events import has_expired
from orchestration.workflows.library import fault_of_workflow, read_library
from orchestration.workflows.triggers import remember_triggers
from store import kv, tasks
from store.engine import Store
from store.signals import TEAM_RELOADED
from store.sql import Tx

log = structlog.get_logger()

EXPIRY_CHECK_SECONDS = 3600.0
_REPORTED = kv.Namespace("workflow faults", str)


def _report(tx: Tx, team: Team) -> None:
    """Once for each fault, through restarts and on any number of nodes."""
    tx.lock(_REPORTED.scope)
    reported = _REPORTED.all(tx)
    for name, fault in team.crew.part(read_library).faults.items():
        if reported.pop(name, None) != fault:
            _REPORTED.put(tx, name, fault)
            text = fault_of_workflow(team.crew, name, fenced=True)
            tell_admins(tx, team, text, about=_REPORTED.scope, every=0)
    for name in reported:
        _REPORTED.drop(tx, name)
    remember_triggers(tx, team.crew)
    for task in sorted(tasks.waiting_for(tx, "workflow"), key=lambda task: task.room):
        tasks.resume(tx, task)


def _wake_expired(tx: Tx) -> None:
    for task in sorted(tasks.waiting_for(tx, "workflow"), key=lambda task: task.room):
        if has_expired(tx, task):
            tasks.resume(tx, task)


class WorkflowFaults(Capability):
    def __init__(self, store: Store, current: CurrentTeam, changes: Changes) -> None:
        self._store, self._current, self._changes = store, current, changes

    async def run(self) -> None:
        seen = None
        with self._changes.watch(TEAM_RELOADED) as reloaded:
            while True:
                reloaded.clear()
                if (team := self._current.team) is not seen:  # else it was another node's reload
                    for name, fault in team.crew.part(read_library).faults.items():
                        log.error("a workflow is out", workflow=name, problem=fault)
                    await self._store.retry_idempotent(_report, seen := team)
                elif team.crew.part(read_library).faults:
                    await self._store.retry_idempotent(_wake_expired)
                await reloaded.take_within(EXPIRY_CHECK_SECONDS)
