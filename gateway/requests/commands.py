"""/status."""

from collections import Counter

from crewgate.phrases import Phrase
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival
from gateway.core.labels import task_label
from orchestration.crew import Crew
from orchestration.workflows.state import Run
from store import outages, platform_calls, runs, tasks
from store.sql import Tx
from store.tasks import RUN, Payload, Task

_MAX_LISTED = 20
_IDLE = Phrase("Nothing is running here.", "这里没有进行中的任务。")
_LINE = Phrase("- {who}: {state} (request {request})", "- {who}：{state}（请求 {request}）")
_PROJECT = Phrase("Project {name}", "项目 {name}")
_WORKFLOW = Phrase("Workflow {name}", "工作流 {name}")
_UNDER_WAY = Phrase("under way", "进行中")
_CALLS = Phrase("{channel} API calls this month: {used}", "{channel} 本月 API 调用：{used} 次")
_QUEUED = Phrase("queued", "排队中")
_FOR_TEAMMATES = Phrase("waiting for teammates", "等待队友")
_STATES = {
    "running": Phrase("working", "工作中"),
    "joined": Phrase("joined to an earlier message", "已并入前一条消息"),
    "children": _FOR_TEAMMATES,
    "any child": _FOR_TEAMMATES,
    "next step": Phrase("has a message waiting for its next step", "有一条消息在等待其下一步"),
    "person": Phrase("waiting for a person", "等待人工答复"),
    "consent": Phrase(
        "waiting for its asker to answer a card about a document, in their direct chat",
        "等待提问者在私聊中确认文档卡片",
    ),
    "allowance": Phrase("paused until /continue", "已暂停，等待 /continue"),
    "provider": Phrase("waiting for its model ({reason})", "等待模型恢复（{reason}）"),
    "workflow": Phrase("waiting for its workflow's file to be mended", "等待工作流文件修正"),
    "place": Phrase("waiting for a place among the coding agents", "等待编程成员的运行名额"),
    "merge": Phrase("waiting for a pull request to be merged", "等待合并"),
    "agent": Phrase("waiting for the agent to be started", "等待成员启用"),
}


def _title(tx: Tx, crew: Crew, project: str) -> str:
    if not (key := runs.key_of(tx, project)):
        return ""
    run = Run.read(tx, key)
    return crew.say(_PROJECT if run.is_board else _WORKFLOW, name=run.title)


def _who(crew: Crew, task: Task, title: str) -> str:
    """The project, the stage and the agent, as far as the task has them."""
    step = Payload.of(task).step
    parts = (title, f"`{step}`" if step else "", crew.config.label_of(task.agent))
    return " · ".join(filter(None, parts)) or task_label(crew, task)


def _status(tx: Tx, arrival: Arrival, _: str) -> str:
    crew = arrival.team.crew
    found = [tasks.some_open_in(tx, room, _MAX_LISTED) for room in arrival.rooms]
    some, total = [task for first, _ in found for task in first], sum(count for _, count in found)
    titles = {each: _title(tx, crew, each) for each in {task.origin.project for task in some}}
    asking = {task.parent: task.waits_for for task in some if task.waits_for in tasks.FOR_PEOPLE}
    lines = Counter(
        crew.say(
            _LINE,
            who=_who(crew, task, titles[task.origin.project]),
            state=crew.say(
                _UNDER_WAY
                if task.kind == RUN
                else _STATES.get(asking.get(task.id) or task.waits_for or task.state, _QUEUED),
                reason=outages.reason_of(task),
            ),
            request=task.request,
        )
        for task in some
        if task.waits_for != "consent"  # its turn's line says so
    )
    listed = [line + (f" ×{count}" if count > 1 else "") for line, count in lines.items()]
    more = [f"- … +{total - len(some)}"] if total > len(some) else []
    status = "\n".join(listed + more) or crew.say(_IDLE)
    calls = platform_calls.this_month(tx).items() if arrival.access.admin else ()
    return "\n\n".join([status, *(crew.say(_CALLS, channel=c, used=used) for c, used in calls)])


COMMANDS = [
    Command("status", Phrase("Show what is running here", "查看进行中的任务"), _status),
]
