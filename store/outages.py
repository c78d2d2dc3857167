"""The providers that are unavailable, and the tasks that are parked until they are back.

A parked task stays `ready`, so that it keeps its lane, and is due when it should next look.
"""

from copy import copy
from dataclasses import dataclass, field

from sqlalchemy import bindparam, case, select, update

from store import kv, tasks
from store.signals import OUTAGE_CHANGED, REQUEST_CHANGED
from store.sql import Sql, Tx, bound
from store.tables import tasks as table
from store.tasks import Parked, Task


@dataclass(slots=True)
class Outage:
    provider: str
    since: float
    reason: str = ""
    throttled: bool = False
    # The tasks that each model has turned away. The model that was probed last comes last.
    models: dict[str, list[int]] = field(default_factory=dict)
    probes: int = 0
    paused_at: float = 0.0
    pause: float = 0.0
    lasting: bool = False  # long enough to tell people
    admins_told: bool = False

    @property
    def next_probe(self) -> float:
        return self.paused_at + self.pause


_OUTAGES = kv.Namespace("outages", Outage)
_RETURNED = kv.Marks("returned providers")
_CHATS_TOLD = kv.Marks("chats told of an outage")  # within a provider, by room
_c = table.c
_this = _c.id == bindparam("task")
_PARK = Sql(
    update(table).where(_this).values(state="ready", waits_for="provider", **bound("due", "error"))
)
_UNPARK = Sql(update(table).where(_this).values(waits_for=None))
_parked = select(_c.id).where(_c.state == "ready", _c.waits_for == "provider")
# Without the rooms' locks it must not wait for a row. One that it skips is being claimed.
_WAKE = Sql(
    update(table)
    .where(_c.id.in_(_parked.with_for_update(skip_locked=True).correlate(None)))
    .values(due=case((_c.created_at < bindparam("now"), _c.created_at), else_=bindparam("now")))
)


def provider_of(model: str) -> str:
    return model.partition("/")[0]


def current(tx: Tx) -> dict[str, Outage]:
    """By provider."""
    return _OUTAGES.all(tx)


def held(tx: Tx) -> dict[str, Outage]:
    """The same, for a transition that will change them."""
    tx.lock(_OUTAGES.scope)
    return current(tx)


def save(tx: Tx, outage: Outage) -> None:
    _OUTAGES.put(tx, outage.provider, outage)


def is_news_in(tx: Tx, outage: Outage, room: str, again_after: float) -> bool:
    """True once for each chat, and again after so many seconds."""
    return _CHATS_TOLD.within(outage.provider).once_every(tx, room, again_after)


def end(tx: Tx, model: str) -> None:
    """The model has answered. If it was one that had failed, the parked tasks all try again."""
    provider = provider_of(model)
    if (outage := held(tx).get(provider)) and model in outage.models:
        _OUTAGES.drop(tx, provider)
        _CHATS_TOLD.within(provider).clear(tx)
        if outage.admins_told:
            _RETURNED.once(tx, provider)
            tx.signal(OUTAGE_CHANGED)
        wake(tx)


def take_returned(tx: Tx) -> list[str]:
    """The providers that are back, of those that the admins think are away."""
    return [name for name in _RETURNED.all(tx) if _RETURNED.drop(tx, name)]


def probe_now(tx: Tx) -> None:
    for outage in held(tx).values():
        outage.probes, outage.pause = 0, 0.0
        save(tx, outage)
    wake(tx)


def parked(task: Task) -> Parked | None:
    """A copy to change, and then to `keep`."""
    return copy(task.attempt.parked)


def keep(tx: Tx, task: Task, state: Parked) -> None:
    if task.attempt.parked != state:
        task.attempt.parked = copy(state)
        tasks.save(tx, task)


def reason_of(task: Task) -> str:
    """Why the task is parked, if it is."""
    return state.reason if task.waits_for == "provider" and (state := parked(task)) else ""


def park(tx: Tx, task: Task, until: float, reason: str) -> None:
    tx.run(_PARK, task=task.id, due=until, error=reason)
    tx.signal(tasks.lanes.topic)


def unpark(tx: Tx, task: Task) -> None:
    tx.run(_UNPARK, task=task.id)
    tx.signal(REQUEST_CHANGED, task.request)


def wake(tx: Tx) -> None:
    """Have every parked task look again, the oldest first."""
    if tx.run(_WAKE, now=tx.steady):
        tx.signal(tasks.lanes.topic)
