"""/status, /stop and /continue."""

import re
from collections import Counter

from channels.github.runs import CI_FAILURE
from crewgate.phrases import Phrase
from gateway.commands import Command
from gateway.intake.arrivals import Arrival
from routing.words import fold
from store import allowances, metered, outages, tasks
from store.sql import Tx

_MOST_LISTED = 20
_REQUEST = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{6,}\b")  # an id, or a mistyped one
_IDLE = Phrase("Nothing is running here.", "这里没有进行中的任务。")
_STOPPED = Phrase("Stopped {count} task(s).", "已停止 {count} 个任务。")
_NOT_HERE = Phrase("Request {request} is not running here.", "请求 {request} 不在这里运行。")
_NOT_PAUSED = Phrase("Nothing here is paused.", "这里没有暂停的任务。")
_CONTINUED = Phrase("Continuing, with {turns} more turns.", "继续，再给 {turns} 轮。")
_LINE = Phrase("- {who}: {state} (request {request})", "- {who}：{state}（请求 {request}）")
_CALLS = Phrase("{channel} API calls this month: {used}", "{channel} 本月 API 调用：{used} 次")
_QUEUED = Phrase("queued", "排队中")
_FOR_TEAMMATES = Phrase("waiting for teammates", "等待队友")
_STATES = {
    "running": Phrase("working", "工作中"),
    "children": _FOR_TEAMMATES,
    "any child": _FOR_TEAMMATES,
    "person": Phrase("waiting for a person", "等待人工答复"),
    "allowance": Phrase("paused until /continue", "已暂停，等待 /continue"),
    "provider": Phrase("waiting for its model ({reason})", "等待模型恢复（{reason}）"),
    "agent": Phrase("waiting for the agent to be started", "等待成员启用"),
}


def _status(tx: Tx, arrival: Arrival, _: str) -> str:
    crew = arrival.team.crew
    found = [tasks.some_open_in(tx, room, _MOST_LISTED) for room in arrival.rooms]
    some, total = [task for first, _ in found for task in first], sum(count for _, count in found)
    lines = Counter(
        crew.say(
            _LINE,
            who=crew.config.label_of(task.agent) or task.kind,
            state=crew.say(
                _STATES.get(task.waits_for or task.state, _QUEUED), reason=outages.reason_of(task)
            ),
            request=task.request,
        )
        for task in some
    )
    listed = [line + (f" ×{count}" if count > 1 else "") for line, count in lines.items()]
    more = [f"- … +{total - len(some)}"] if total > len(some) else []
    status = "\n".join(listed + more) or crew.say(_IDLE)
    calls = metered.this_month(tx).items() if arrival.access.admin else ()
    return "\n\n".join([status, *(crew.say(_CALLS, channel=c, used=used) for c, used in calls)])


def _stop(tx: Tx, arrival: Arrival, rest: str) -> str:
    say, rooms, count = arrival.team.crew.say, arrival.rooms, 0
    if named := _REQUEST.search(fold(rest)):
        found = tasks.of_request(tx, named[0])
        stopping = [task for task in found if task.room in rooms and task.state in tasks.OPEN]
        if not stopping:
            return say(_NOT_HERE, request=named[0])
    else:
        stopping = []
        for room in rooms:
            tx.signal("stop room", room)  # background processes too, though their turns are over
            count += tasks.stop_unstarted(tx, room)
            # A failed build is still announced, without the agent's advice.
            stopping += (task for task in tasks.open_in(tx, room) if task.kind != CI_FAILURE)
    for task in stopping:
        tasks.stop(tx, task)
    count += len(stopping)
    return say(_STOPPED if count else _IDLE, count=count)


def _continue(tx: Tx, arrival: Arrival, _: str) -> str:
    crew = arrival.team.crew
    if not (paused := [task for room in arrival.rooms for task in tasks.paused_in(tx, room)]):
        return crew.say(_NOT_PAUSED)
    allowances.refill(tx, paused, turns := crew.config.limits.turns_per_request)
    arrival.request = paused[-1].request
    return crew.say(_CONTINUED, turns=turns)


COMMANDS = [
    Command("status", Phrase("Show what is running here", "查看进行中的任务"), _status),
    Command("stop", Phrase("Stop what is running here", "停止进行中的任务"), _stop),
    Command("continue", Phrase("Go on with a paused request", "继续已暂停的请求"), _continue),
]
