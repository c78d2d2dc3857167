"""Runs agents' periodic checklists and reports stalled steps. An empty list calls no model."""

import re

from agents.config import Agent
from agents.persona import workspace_file, workspace_of
from crewgate.errors import InputError
from crewgate.message import INTERNAL, Address
from crewgate.phrases import Phrase
from orchestration import agent_pause
from orchestration.crew import Crew
from orchestration.workflows.engine import Engine
from orchestration.workflows.notices import Notices
from orchestration.workflows.state import Run, StepProgress
from orchestration.workflows.views import open_below
from store import clock, runs, tasks
from store.schedules import HEARTBEAT, Schedule, schedules
from store.sql import Tx
from store.tasks import Origin, Payload, TurnPayload

_SHORTEST = 0.1
_SAYS_NOTHING = re.compile(
    r"\A---\n.*?\n---$|<!--.*?-->|^[ \t]*(?:#[^\n]*|```\w*|[-*+_= \t]+(?:\[[ xX]?\])?)[ \t]*$",
    re.MULTILINE | re.DOTALL,
)
_PROMPT = (
    "[Heartbeat] Follow the list below. If nothing needs a person's attention, answer only "
    "HEARTBEAT_OK.\n\n"
)
_STALLED = Phrase(
    "{title}: `{step}` ({who}) is stalled: no result after {minutes} min (request {request}). "
    "See /status.",
    "{title}：`{step}`（{who}）已停滞：{minutes} 分钟没有结果（请求 {request}）。可发送 /status 查看。",
)


def fire_heartbeats(tx: Tx, crew: Crew) -> float | None:
    """Beat for each agent that is due, once however many beats it missed. Returns the next time."""
    coming, watchers = [], {}
    for agent in crew.config.agents:
        if not (agent.heartbeat and agent.heartbeat.every):
            continue
        tx.lock(HEARTBEAT)
        every, stored = (
            max(agent.heartbeat.every, _SHORTEST),
            schedules.get(tx, HEARTBEAT, agent.id),
        )
        last, task = (stored.last_beat, stored.task) if stored else (tx.steady, None)
        if due := last + every <= tx.steady:
            place = agent.heartbeat.deliver_to
            address = crew.reach(tx, place) if place else None
            watchers[agent.id] = every, address
            last, task = tx.steady, _run_checklist(tx, crew, agent, address, task)
        if due or not stored:
            schedules.put(tx, Schedule(HEARTBEAT, agent.id, last_beat=last, task=task))
        coming.append(tx.now + (last + every - tx.steady))
    for key in runs.open_of(tx, runs.PROJECT) if watchers else ():
        _check_board(tx, crew, Run.held(tx, key), watchers)
    return min(coming, default=None)


def _check_board(
    tx: Tx, crew: Crew, run: Run, watchers: dict[str, tuple[float, Address | None]]
) -> None:
    """Report stalled steps, and start ready ones, in an agent's own stages and boards."""
    ready, needs_a_move = set(run.ready()), False
    for name, step in run.graph.steps.items():
        progress = run.steps[name]
        for every, address in filter(None, map(watchers.get, (*step.agent, run.given.started_by))):
            if stalled := _is_stalled(tx, crew, progress, every):
                progress.reported = True
                text = crew.say(
                    _STALLED,
                    title=run.title,
                    step=name,
                    who=", ".join(map(crew.config.label_of, step.agent)),
                    minutes=round((tx.steady - progress.since) / 60),
                    request=run.task.request,
                )
                Notices(tx, crew, run).alert(text, also=address)
            needs_a_move = needs_a_move or stalled or name in ready
    if needs_a_move:
        Engine(tx, crew, run).advance()


def _is_stalled(tx: Tx, crew: Crew, progress: StepProgress, every: float) -> bool:
    """Whether it has run or been paused for too long. Waiting for a person does not count."""
    if progress.status != "in_progress" or progress.reported or tx.steady - progress.since < every:
        return False
    parts = filter(None, (tasks.get(tx, each) for each in progress.open.values()))
    below = [each for part in parts for each in open_below(tx, part)]
    if any(each.waits_for in (*tasks.FOR_PEOPLE, "merge") for each in below):
        return False
    agents = crew.config.by_id
    patience = (
        Payload.of(each).timeout or agents[each.agent].timeout
        for each in below
        if each.state == "running" and each.agent in agents
    )
    # A wide `for_each` or a long exchange of delegations keeps starting tasks, and is no stall.
    since_last_start = clock.age(tx, max((each.created_at for each in below), default=tx.now))
    return since_last_start > max([every, *patience])


def _run_checklist(
    tx: Tx, crew: Crew, agent: Agent, address: Address | None, previous: int | None
) -> int | None:
    """Start a turn on HEARTBEAT.md, in a new conversation so that its context never grows."""
    earlier = tasks.get(tx, previous) if previous else None
    if (earlier and earlier.state in tasks.OPEN) or agent_pause.is_stopped(tx, agent.id):
        return previous
    try:
        checklist = workspace_file(workspace_of(crew.folder, agent), "HEARTBEAT.md")
    except InputError as error:
        checklist = f"Report that your checklist cannot be read: {error}"
    if not _SAYS_NOTHING.sub("", checklist).strip():
        return None
    return tasks.start(
        tx,
        Origin(address or Address(INTERNAL, "agent", agent.id), scope=f"heartbeat:{agent.id}"),
        turns=crew.config.limits.turns_per_request,
        agent=agent.id,
        input=_PROMPT + checklist,
        payload=TurnPayload(speaks=True, heartbeat=True),
    ).id
