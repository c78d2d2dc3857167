"""Work waits for a provider that is away, throttled, out of credit or refusing the key.

Parked tasks all wake when their provider's next probe is due. The first becomes that probe, and
the others sleep again. So nothing is lost with a node, or with a task that is stopped.
"""

from collections.abc import Iterable, Mapping

from agents.budget.billed_failures import MAX_TRIES
from agents.models.errors import LONGEST_RETRY_AFTER, ModelsUnavailable
from crewgate.backoff import backoff
from crewgate.errors import TaskFailed
from crewgate.message import LOCAL
from crewgate.phrases import Phrase, Reason
from orchestration.chat_models import agent_of
from orchestration.crew import Crew
from orchestration.wait_notices import tell_of_wait
from orchestration.workflows.state import Run
from store import clock, outages, runs, tasks
from store.outages import Outage, provider_of
from store.signals import OUTAGE_CHANGED
from store.sql import Tx
from store.tasks import Parked, Task, TurnPayload

PARK_SECONDS = 86400.0
CALLER_SECONDS = 90.0  # for a terminal or a program that waits for the answer
NOTICE_SECONDS = 8.0  # a shorter outage is not worth a word, or a stand-in
LONGEST_PROBE_PAUSE = 15.0

_TELL_AGAIN_SECONDS = 3600.0
_UNWATCHED_SECONDS = 600.0
_WITNESSES = 3  # once a model has turned away so many tasks, new ones do not try it
_HEAD_START = 0.05  # lets another task take a probe first

_WAITING = Phrase(
    "{who} is waiting for its model ({reason}). Request {request} is kept for up to a day, and "
    "goes on by itself when the model is back. It fails sooner if {tries} calls in a row break off "
    "and may have been billed.",
    "{who} 正在等待模型恢复（{reason}）。请求 {request} 最多保留一天，模型恢复后会自动继续。"
    "若连续 {tries} 次调用中断且可能已计费，它会提前失败。",
)
_WAITING_BRIEFLY = Phrase(
    "{who} is waiting for its model ({reason}). Request {request} fails unless it is back soon.",
    "{who} 正在等待模型恢复（{reason}）。若不能很快恢复，请求 {request} 将失败。",
)


def park(tx: Tx, crew: Crew, task: Task, error: ModelsUnavailable) -> TaskFailed | None:
    """Make a task wait after its models failed. Returns the failure if it should not wait."""
    known, parked = outages.held(tx), outages.parked(task) or Parked(tx.steady)
    for model, away in error.models.items():
        outage = known.setdefault(name := provider_of(model), Outage(name, tx.steady))
        if outage.next_probe < tx.steady - _UNWATCHED_SECONDS:
            outage.since = tx.steady  # nobody waited, so it may have been back meanwhile
        outage.reason, outage.throttled = crew.say(away.reason.about(model)), away.throttled
        witnesses = outage.models.setdefault(model, [])
        if task.id not in witnesses and len(witnesses) < _WITNESSES:
            witnesses.append(task.id)
        wait = min(away.wait, LONGEST_RETRY_AFTER) or backoff(outage.probes, LONGEST_PROBE_PAUSE)
        if not outage.paused_at or (away.wait and tx.steady + wait > outage.next_probe):
            outage.paused_at, outage.pause = tx.steady, wait
        outages.save(tx, outage)

    parked.models, parked.reason = list(error.models), crew.say(error.reason)
    parked.choices = list(agent_of(crew, task).models)
    if not parked.tries:
        parked.since = min(parked.since, _waiting_since(tx, task, known, parked.models))
    if not parked.probing:  # or each answer to one task would set off all the others again
        parked.not_before = tx.steady + backoff(parked.relapses, LONGEST_PROBE_PAUSE)
        parked.relapses += 1
    elif all(away.throttled and not away.wait for away in error.models.values()):
        # This request may be too large for the rate, where another is not.
        parked.not_before = _next_probe(tx, known, parked.models)[0] + _HEAD_START
    parked.tries, parked.probing = parked.tries + 1, False

    left = _deadline(tx, task, parked) - tx.steady
    needs_a_person = all(away.account for away in error.models.values())
    if _has_stand_in(crew, task, known) and needs_a_person:
        return TaskFailed(Reason.verbatim(parked.reason))
    if _has_caller(tx, task) and (needs_a_person or (error.wait or 0) > left):
        return TaskFailed(Reason.verbatim(parked.reason))
    return _sleep(tx, crew, task, parked, known)


def may_ask(tx: Tx, crew: Crew, task: Task) -> bool | TaskFailed:
    """Whether a claimed turn may call its models now. If not it is parked, or it must fail."""
    known, models = outages.current(tx), agent_of(crew, task).models
    parked = outages.parked(task)
    if parked and task.waits_for != "provider":
        if parked.tried_at < tx.steady - _UNWATCHED_SECONDS:  # it has waited for something else
            task.attempt.parked = None
            tasks.save(tx, task)
        parked = None
    if not (parked or _unavailable(known, models)):
        return True
    known = outages.held(tx)
    away = _unavailable(known, models)
    if parked is None:
        parked = outages.parked(task) or Parked(tx.steady)
        confirmed = [m for m in away if len(known[provider_of(m)].models[m]) >= _WITNESSES]
        # A turn that is under way may have tools to run first.
        if len(confirmed) < len(set(models)) or task.mid_turn or _has_caller(tx, task):
            return _go_on(tx, task, parked)
        parked.models, parked.reason = confirmed, known[provider_of(confirmed[0])].reason
        parked.since, parked.choices = _waiting_since(tx, task, known, confirmed), list(models)
    if tx.steady >= _deadline(tx, task, parked):
        return TaskFailed(Reason.verbatim(parked.reason), final=True)
    if parked.choices != list(models):
        return _go_on(tx, task, parked)
    if tx.steady < parked.not_before:
        return _sleep(tx, crew, task, parked, known) or False
    parked.not_before = 0.0
    if not set(parked.models) <= set(away):  # one is back
        return _go_on(tx, task, parked)
    due, model = _next_probe(tx, known, parked.models)
    if due > tx.steady:
        return _sleep(tx, crew, task, parked, known) or False
    outage = known[provider_of(model)]
    outage.models[model] = outage.models.pop(model)
    for each in {provider_of(name) for name in parked.models}:  # it will ask them all
        outage = known[each]
        if outage.next_probe <= tx.steady:
            outage.probes += 1
            outage.paused_at, outage.pause = tx.steady, backoff(outage.probes, LONGEST_PROBE_PAUSE)
            outages.save(tx, outage)
    parked.probing = True
    return _go_on(tx, task, parked)


def _go_on(tx: Tx, task: Task, parked: Parked) -> bool:
    """Let the task call its models. It keeps `parked`, so that an answer ends the outage."""
    parked.tried_at = tx.steady
    outages.keep(tx, task, parked)
    outages.unpark(tx, task)
    return True


def _sleep(
    tx: Tx, crew: Crew, task: Task, parked: Parked, known: Mapping[str, Outage]
) -> TaskFailed | None:
    """Park the task until the next probe, notice or deadline. Returns the failure if it is over."""
    deadline, notice = _deadline(tx, task, parked), parked.since + NOTICE_SECONDS
    if tx.steady >= deadline or (tx.steady >= notice and _has_stand_in(crew, task, known)):
        return TaskFailed(Reason.verbatim(parked.reason))
    away = _unavailable(known, parked.models)
    if away and tx.steady >= notice and not parked.told:
        parked.told = True
        _announce_outage(
            tx, crew, task, parked, [known[name] for name in dict.fromkeys(map(provider_of, away))]
        )
    probe = _next_probe(tx, known, away)[0] if away == parked.models else tx.steady
    until = min(max(probe, parked.not_before), deadline, notice if notice > tx.steady else deadline)
    outages.keep(tx, task, parked)
    outages.park(tx, task, until, parked.reason)
    return None


def _announce_outage(tx: Tx, crew: Crew, task: Task, parked: Parked, causes: list[Outage]) -> None:
    for outage in causes:
        if not outage.lasting:
            outage.lasting = True
            outages.save(tx, outage)
            tx.signal(OUTAGE_CHANGED)
    if TurnPayload.of(task).heartbeat:
        return
    if outages.is_news_in(tx, causes[0], task.room, _TELL_AGAIN_SECONDS):
        who = crew.config.label_of(task.agent)
        phrase = _WAITING_BRIEFLY if _has_caller(tx, task) else _WAITING
        text = crew.say(
            phrase, who=who, reason=parked.reason, request=task.request, tries=MAX_TRIES
        )
        tell_of_wait(tx, task, text)


def _unavailable(known: Mapping[str, Outage], models: Iterable[str]) -> list[str]:
    failed = {model for outage in known.values() for model in outage.models}
    return [model for model in dict.fromkeys(models) if model in failed]


def _next_probe(tx: Tx, known: Mapping[str, Outage], models: Iterable[str]) -> tuple[float, str]:
    """The time of the next probe, and its model. A provider's models take turns."""

    def due(model: str) -> float:
        outage = known[provider_of(model)]
        return outage.next_probe + _HEAD_START * list(outage.models).index(model)

    return min((due(model), model) for model in models)


def _waiting_since(tx: Tx, task: Task, known: Mapping[str, Outage], models: list[str]) -> float:
    """When the wait began. Time queued behind a parked task counts, or waits would add up."""
    began = max(known[provider_of(model)].since for model in models)
    return max(began, tx.steady - clock.age(tx, task.created_at)) if task.turn <= 1 else tx.steady


def _deadline(tx: Tx, task: Task, parked: Parked) -> float:
    return parked.since + (CALLER_SECONDS if _has_caller(tx, task) else PARK_SECONDS)


def _has_caller(tx: Tx, task: Task) -> bool:
    """Whether a terminal or a program is waiting for the answer."""
    if task.origin.address.channel != LOCAL:
        return False
    run = runs.key_of(tx, task.origin.project)
    return not (run and Run.read(tx, run).given.is_unattended)


def _has_stand_in(crew: Crew, task: Task, known: Mapping[str, Outage]) -> bool:
    """Whether its agent has a fallback agent that is untried and has a model that may answer."""
    agent = crew.config.by_id.get(task.agent)
    stand_in = crew.config.by_id.get(agent.fallback_agent or "") if agent else None
    if stand_in is None or stand_in.id in task.attempt.tried:
        return False
    return len(_unavailable(known, stand_in.models)) < len(set(stand_in.models))
