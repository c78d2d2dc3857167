"""Gives an event to the workflows that want it, and holds it for those that are out.

The bindings must not have a held event: their agent would act without the workflow's approvals.
"""

from dataclasses import dataclass

from crewgate.message import Event
from crewgate.phrases import Phrase, Reason
from gateway.core.admins import tell_admins
from gateway.core.intake.arrivals import EventArrival
from gateway.core.intake.events import route
from gateway.team.loading import Team
from orchestration.workflows import triggers
from orchestration.workflows.state import RunInput
from routing.bindings import RoutingDecision
from store import clock, tasks
from store.sql import Tx
from store.tasks import Payload, Task

_TRIGGERS = Phrase("it matches the trigger of {names}", "它触发了工作流 {names}")
_HELD = Phrase(
    "it is held for the faulty workflow {names}", "工作流 {names} 的文件有误，事件已暂存"
)
_GIVEN = Phrase("given to {names}", "已交给 {names}")
_EXPIRED = Phrase(
    "An event from {account} was dropped: it was held for {days} days for a faulty workflow.",
    "来自 {account} 的事件已丢弃：工作流文件有误，事件已暂存 {days} 天。",
)

HELD_DAYS = 7  # a run that began later would act on stale news
HELD_EVENT = "event"  # the kind of task that holds one


@dataclass(frozen=True, kw_only=True)
class HeldEventPayload(Payload):
    channel: str
    account: str
    event: Event
    started: list[str]  # the workflows that have had it


def take(tx: Tx, arrival: EventArrival) -> RoutingDecision | None:
    held = HeldEventPayload(
        channel=arrival.channel, account=arrival.account, event=arrival.event, started=[]
    )
    if out := _start_runs(tx, arrival, held):
        tasks.start(
            tx,
            arrival.origin,
            turns=0,
            request=arrival.request,
            allowance=tasks.new_id(),
            kind=HELD_EVENT,
            payload=held,
            input=held.event.text,
        )
    found = {_TRIGGERS: held.started, _HELD: out}
    reasons = [phrase.reason(names=", ".join(names)) for phrase, names in found.items() if names]
    return RoutingDecision((), "workflow", Reason.join(reasons)) if reasons else None


def has_expired(tx: Tx, task: Task) -> bool:
    return clock.age(tx, task.created_at) > HELD_DAYS * 86400


def offer_again(tx: Tx, team: Team, task: Task) -> None:
    """If no workflow wants it any more, and none has had it, the bindings take it."""
    held = HeldEventPayload.of(task)
    if has_expired(tx, task):
        text = team.crew.say(_EXPIRED, account=f"{held.channel}.{held.account}", days=HELD_DAYS)
        tasks.end(tx, task, "failed", text)
        tell_admins(tx, team, text, about="expired events", every=86400)
        return
    arrival = EventArrival(team, held.channel, held.account, held.event, task.origin, task.request)
    out = _start_runs(tx, arrival, held)
    held.put_in(task)
    tasks.save(tx, task)
    if out:
        tasks.wait(tx, task, "workflow")
    else:
        why = (
            _GIVEN.reason(names=", ".join(held.started)) if held.started else route(tx, arrival).why
        )
        tasks.end(tx, task, "done", team.crew.say(why))


def _start_runs(tx: Tx, arrival: EventArrival, held: HeldEventPayload) -> list[str]:
    """Returns the workflows that want it but are out."""
    crew, wanted = arrival.team.crew, (held.channel, held.account, held.event)
    given = RunInput(held.event.text, held.event.payload, started_by="webhook")
    for name in triggers.wanted_by(crew, *wanted):
        if name not in held.started:
            triggers.start_workflow(tx, crew, name, given, arrival.origin, arrival.request)
            held.started.append(name)
    return [n for n in triggers.wanted_by_faulty(tx, crew, *wanted) if n not in held.started]
