"""/stop and /continue. They reach one's own work; an admin's reach everyone's."""

import re
from collections.abc import Sequence

from agents.sandbox import shell
from agents.tools.tool import ToolContext
from channels.github.runs import CI_FAILURE
from crewgate.phrases import Phrase, Reason
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival
from gateway.core.labels import task_label
from orchestration import requests
from orchestration.crew import Crew
from orchestration.ownership import refusal
from orchestration.workflows.state import Run
from routing.words import fold
from store import stops, tasks, transcript
from store.signals import STOP_ROOM, STOP_SENDER, SenderInRoom
from store.sql import Tx
from store.tasks import RunPayload, Task

_MAX_NAMED, _EXCERPT = 5, 60
_REQUEST = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{6,}\b")  # an id, or a mistyped one
_NONE_OF_YOURS = Phrase(
    "No task of yours is running here, and the rest was not stopped. {refusal}",
    "这里没有你的任务，其他任务没有停止。{refusal}",
)
_STOPPED = Phrase("Stopped {count} task(s):", "已停止 {count} 个任务：")
_STOPPED_REQUEST = Phrase(
    "- {who}: `{text}` (request {request}). To go on, {how}.",
    "- {who}：`{text}`（请求 {request}）。如需继续，{how}。",
)
_ENDED = Phrase("Ended the background process `{command}`.", "已结束后台进程 `{command}`。")
# Of tasks only: another node may have had a process to end.
_NO_TASK = Phrase("No task is running here.", "这里没有进行中的任务。")
_ASK_AGAIN = Phrase("ask again", "请重新提出")
_RETRY_RUN = Phrase("send `/workflow retry {run}`", "请发送 `/workflow retry {run}`")
_OTHERS_GO_ON = Phrase("Work that is not yours goes on.", "不属于你的任务照常进行。")
_NOT_HERE = Phrase("Request {request} is not running here.", "请求 {request} 不在这里运行。")
_NOT_PAUSED = Phrase("Nothing here is paused.", "这里没有暂停的任务。")
_CONTINUED = Phrase("Continuing, with {turns} more turns.", "继续，再给 {turns} 轮。")


def _stop(tx: Tx, arrival: Arrival, rest: str) -> str:
    if named := _REQUEST.search(fold(rest)):
        return _stop_request(tx, arrival, named[0])
    crew, stopping, others, backlog = arrival.team.crew, list[Task](), list[Task](), 0
    for room in arrival.rooms:
        tx.lock(room)
        # The signals end background processes too, though their turns are over.
        if arrival.controls_all_here:
            tx.signal(STOP_ROOM, room)
            stopping += tasks.some_open_in(tx, room, _MAX_NAMED)[0]
            backlog += tasks.stop_unstarted(tx, room)
            stopping += tasks.open_in(tx, room)
            continue
        tx.signal(STOP_SENDER, SenderInRoom(room, arrival.inbound.sender.id))
        for task in stops.one_open_per_sender(tx, room):
            if arrival.may_control(task.origin):
                stopping += stops.open_of_same_sender(tx, task)
            else:
                others.append(task)
    notices = [crew.say(_ENDED, command=_excerpt(each)) for each in _ending_commands(arrival)]
    # A failed build is still announced, without the agent's advice.
    if stopping := [task for task in stopping if task.kind != CI_FAILURE]:
        count = requests.stop_tasks(tx, stopping)
        notices.insert(0, _report(tx, crew, stopping, count, backlog))
    if notices:
        return "\n\n".join([*notices, crew.say(_OTHERS_GO_ON)] if others else notices)
    if others:
        return crew.say(_NONE_OF_YOURS, refusal=refusal(crew, *(each.origin for each in others)))
    return crew.say(_NO_TASK)


def _ending_commands(arrival: Arrival) -> list[str]:
    """Of the background processes on this node that the signals of `/stop` reach."""

    def is_reached(context: ToolContext) -> bool:
        task, sender = context.task, context.task.origin.sender
        is_own = bool(sender and sender.id == arrival.inbound.sender.id)
        is_here = context.folder == arrival.team.crew.folder and task.room in arrival.rooms
        return is_here and (is_own or arrival.controls_all_here)

    return [each.command for each in shell.live_processes(is_reached)]


def _stop_request(tx: Tx, arrival: Arrival, request: str) -> str:
    crew, found = arrival.team.crew, tasks.of_request(tx, request)
    stopping = [task for task in found if task.room in arrival.rooms and task.state in tasks.OPEN]
    if not stopping:
        return crew.say(_NOT_HERE, request=request)
    if not arrival.may_control(stopping[0].origin):
        return refusal(crew, stopping[0].origin)
    return _report(tx, crew, stopping, requests.stop(tx, request, arrival.rooms))


def _report(tx: Tx, crew: Crew, stopping: Sequence[Task], count: int, backlog: int = 0) -> str:
    """Say what was stopped. `backlog` counts the requests that had not begun."""
    roots = sorted({t.id: t for t in stopping if t.parent is None}.items())
    lines = [_describe(tx, crew, task) for _, task in roots[:_MAX_NAMED]]
    more = ["- …"] if max(len(roots), backlog) > _MAX_NAMED else []
    return "\n".join([crew.say(_STOPPED, count=count + backlog), "", *lines, *more])


def _describe(tx: Tx, crew: Crew, task: Task) -> str:
    who, text, how = task_label(crew, task), task.input, crew.say(_ASK_AGAIN)
    if task.kind == tasks.RUN:
        run = Run.read(tx, RunPayload.of(task).run)
        who, how = run.title, crew.say(_RETRY_RUN, run=run.key)
    elif task.message and (asked := transcript.asking(tx, task.request, task.message)):
        text = asked.text
    elif task.origin.source and not task.message:  # its input is our prompt, which is in English
        text = crew.say(Reason(text, "自动触发的任务"))
    return crew.say(_STOPPED_REQUEST, who=who, text=_excerpt(text), request=task.request, how=how)


def _excerpt(text: str) -> str:
    line = " ".join(text[:1000].replace("`", "'").split())
    return line if 0 < len(line) <= _EXCERPT else line[:_EXCERPT] + "…"


def _continue(tx: Tx, arrival: Arrival, rest: str) -> str:
    crew, named = arrival.team.crew, _REQUEST.search(fold(rest))
    paused = [task for room in arrival.rooms for task in tasks.paused_in(tx, room)]
    if not (paused := [task for task in paused if not named or task.request == named[0]]):
        return crew.say(_NOT_PAUSED)
    if not (own := [task for task in paused if arrival.may_control(task.origin)]):
        return refusal(crew, *(task.origin for task in paused))
    arrival.request = own[-1].request
    return crew.say(_CONTINUED, turns=requests.continue_tasks(tx, crew, own))


STOP_COMMANDS = [
    Command("stop", Phrase("Stop your work here", "停止你在这里的任务"), _stop),
    Command("continue", Phrase("Go on with your paused request", "继续你已暂停的请求"), _continue),
]
