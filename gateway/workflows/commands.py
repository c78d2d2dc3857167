"""/workflow."""

from crewgate.errors import CrewgateError, NotFoundError
from crewgate.phrases import Phrase
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival
from orchestration.ownership import refusal
from orchestration.questions import Answerer
from orchestration.workflows import engine, triggers
from orchestration.workflows.graph import Graph
from orchestration.workflows.library import fault_of_workflow, read_library, workflows
from orchestration.workflows.state import Cause, Run, RunInput
from store.sql import Tx

_USAGE = Phrase(
    "Send `/workflow run NAME input`, `/workflow retry ID` or `/workflow cancel ID`.",
    "请发送 `/workflow run 名称 输入`、`/workflow retry ID` 或 `/workflow cancel ID`。",
)
_NONE = Phrase("No workflow can be started from here.", "这里没有可以启动的工作流。")
_NO_RUN = Phrase("There is no run `{run}` here.", "这里没有 `{run}` 这次运行。")
_STARTED = Phrase("Started {title} (run {run}).", "已启动 {title}（运行 {run}）。")
_RETRYING = Phrase("Going on with {title}.", "继续 {title}。")
_CANCELLED = Phrase(
    "Stopped {title}. To go on, send `/workflow retry {run}`.",
    "已停止 {title}。如需继续，请发送 `/workflow retry {run}`。",
)


def _within_reach(arrival: Arrival) -> dict[str, Graph]:
    """An admin may start any workflow; others, those whose agents are of this chat's team."""
    crew = arrival.team.crew
    team = set(crew.router.team(arrival.place, arrival.other_accounts))
    may_start_any = arrival.access.admin and arrival.place.limited_to is None
    return {
        name: graph
        for name, graph in crew.part(workflows).items()
        if may_start_any or all(team.issuperset(s.agent) for s in graph.steps.values())
    }


def _run_here(tx: Tx, arrival: Arrival, key: str) -> Run:
    """Admins are told of runs that have no chat, so they may steer one from anywhere."""
    run, who = Run.held(tx, key), Answerer(arrival.sender_name, arrival.inbound.addresses)
    if not (arrival.access.admin or who.is_operator or who.is_in(*run.chats)):
        raise NotFoundError
    return run


def _steer(tx: Tx, arrival: Arrival, verb: str, argument: str) -> str:
    crew, (key, reason) = arrival.team.crew, _first_word(argument)
    try:
        run = _run_here(tx, arrival, key)
        if not arrival.may_control(run.task.origin):
            return refusal(crew, run.task.origin)
        if verb == "retry":
            engine.retry(tx, crew, key, cause=Cause(arrival.sender_name, reason))
        else:
            engine.cancel(tx, key)
    except NotFoundError:
        return crew.say(_NO_RUN, run=key[:40].replace("`", ""))
    except CrewgateError as error:
        return crew.say(error.reason)
    return crew.say(_RETRYING if verb == "retry" else _CANCELLED, title=run.title, run=key)


def _workflow(tx: Tx, arrival: Arrival, argument: str) -> str:
    crew, known = arrival.team.crew, _within_reach(arrival)
    verb, rest = _first_word(argument)
    if verb in ("retry", "cancel") and rest:
        return _steer(tx, arrival, verb, rest)
    name, text = _first_word(rest) if verb == "run" else (verb, rest)
    if name in (faults := crew.part(read_library).faults):
        return fault_of_workflow(crew, name, fenced=True)
    if name not in known:
        lines = [f"- `{name}` {graph.workflow.name}".rstrip() for name, graph in known.items()]
        listed = "\n".join((crew.say(_USAGE), "", *lines)) if known else crew.say(_NONE)
        return "\n\n".join(
            (listed, *(fault_of_workflow(crew, each, fenced=True) for each in faults))
        )
    given = RunInput(text, started_by="chat")
    run = triggers.start_workflow(tx, crew, name, given, arrival.origin, arrival.request)
    return crew.say(_STARTED, title=run.title, run=run.key)


def _first_word(text: str) -> tuple[str, str]:
    first, rest, *_ = (*text.split(maxsplit=1), "", "")
    return first, rest


COMMANDS = [
    Command(
        "workflow", Phrase("List, run, retry or cancel workflows", "查看或运行工作流"), _workflow
    )
]
