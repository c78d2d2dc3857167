"""What starts a workflow: a person, a program, an event or the clock."""

from dataclasses import replace
from typing import Any

from crewgate.message import LOCAL, Address, Event
from orchestration.crew import Crew
from orchestration.cron import is_too_far, next_tick
from orchestration.workflows.definition import NO, YES, Trigger
from orchestration.workflows.engine import add_run
from orchestration.workflows.library import find_workflow, read_library, workflows
from orchestration.workflows.references import as_text, descend
from orchestration.workflows.state import Run, RunInput
from store import clock, kv, tasks
from store.schedules import CRON, Schedule, schedules
from store.sql import Tx
from store.tasks import Origin

TEAM_ROOM = Address(LOCAL, "main", "team", "group")
_LAST_VALID = kv.Namespace("workflow triggers", Trigger)


def start_workflow(
    tx: Tx, crew: Crew, name: str, given: RunInput, origin: Origin | None = None, request: str = ""
) -> Run:
    """A run lives in the chat that started it, else in its `deliver_to`, else in the console."""
    graph, request = find_workflow(crew, name), request or tasks.new_id()
    workflow = graph.workflow
    if origin is None:
        own_room = replace(TEAM_ROOM, chat=f"run-{request}")
        scope = f"workflow:{name}" if workflow.trigger.cron else f"run:{request}"
        if given.started_by == "cron":
            origin = Origin(TEAM_ROOM, scope, source=f"schedule:{name}")
        else:
            origin = Origin(own_room, scope, source=tasks.API)
    if workflow.deliver_to:
        given = replace(given, deliver_to=(address := crew.reach(tx, workflow.deliver_to)))
        if given.started_by != "chat":
            origin = replace(origin, address=address)
    return add_run(tx, crew, graph, name, origin, given, request=request)


def wanted_by(crew: Crew, channel: str, account: str, event: Event) -> list[str]:
    """The workflows whose trigger matches the event."""
    return [
        name
        for name, graph in crew.part(workflows).items()
        if _wants(graph.workflow.trigger, channel, account, event)
    ]


def wanted_by_faulty(tx: Tx, crew: Crew, channel: str, account: str, event: Event) -> list[str]:
    """Like `wanted_by`, for faulty workflows. An unreadable trigger counts as its last valid one."""
    library, names = crew.part(read_library), []
    for name in library.faults:
        trigger = library.triggers.get(name) or _LAST_VALID.get(tx, name) or Trigger()
        if _wants(trigger, channel, account, event):
            names.append(name)
    return names


def remember_triggers(tx: Tx, crew: Crew) -> None:
    library = crew.part(read_library)
    for name in _LAST_VALID.all(tx).keys() - library.faults.keys():
        _LAST_VALID.drop(tx, name)
    for name, graph in library.graphs.items():
        if (trigger := graph.workflow.trigger).webhook:
            _LAST_VALID.put(tx, name, trigger)


def _wants(trigger: Trigger, channel: str, account: str, event: Event) -> bool:
    return trigger.webhook in source_names(channel, account) and all(
        _matches(event, key, wanted) for key, wanted in trigger.filter.items()
    )


def source_names(channel: str, account: str) -> tuple[str, ...]:
    return channel, account, f"{channel}.{account}"


def _matches(event: Event, key: str, wanted: tuple[bool | str, ...]) -> bool:
    """A key is a path in the payload, or in the part of it that is named after the event."""
    found: list[Any] = [{"event": event.name, "repository": event.source}.get(key)]
    for path in (key.split("."), [event.name, *key.split(".")]):
        try:
            value = descend(event.payload, path)
        except KeyError:
            continue
        found += value if isinstance(value, list) else [value]
        break
    spellings = {word for each in found if each is not None for word in _spellings(each)}
    return not spellings.isdisjoint(map(as_text, wanted))


def _spellings(value: Any) -> tuple[str, ...]:
    if isinstance(value, bool):
        return tuple(form for word in (YES if value else NO) for form in (word, word.title()))
    return (as_text(value),)


def describe(trigger: Trigger) -> str:
    sources = (("cron", trigger.cron), ("webhook", trigger.webhook))
    return ", ".join(f"{kind} {value}" for kind, value in sources if value) or "manual"


def fire_schedules(tx: Tx, crew: Crew) -> float | None:
    """Start what is due, once however many ticks were missed. Returns the next tick's time."""
    tx.lock(CRON)
    stored = {each.name: each for each in schedules.all(tx, CRON)}
    zone, coming = crew.config.timezone, []
    own_now, tx.now = tx.now, clock.shared_wall(tx)  # or a run may be dated before its tick
    for name, graph in crew.part(workflows).items():
        if cron := graph.workflow.trigger.cron:
            last = stored.pop(name, Schedule(CRON, name))
            unchanged, due = (last.cron, last.zone) == (cron, zone), last.due
            if not unchanged or due <= tx.now or is_too_far(cron, zone, tx.now, due):
                if unchanged and due <= tx.now:
                    start_workflow(tx, crew, name, RunInput(started_by="cron"))
                due = next_tick(cron, zone, tx.now)
                schedules.put(tx, Schedule(CRON, name, cron, zone, due))
            coming.append(due + (own_now - tx.now))
    for name in stored:
        schedules.drop(tx, CRON, name)
    return min(coming, default=None)
