"""Answers /cost. It is a task, because summing a week of calls is too slow for a commit."""

from dataclasses import dataclass

from agents.budget.caps import CostLine, Costs, report
from agents.budget.config import show_tokens
from crewgate.phrases import Phrase
from orchestration.crew import Crew
from store import outbox, tasks
from store.engine import Store
from store.outbox import Post
from store.sql import Tx
from store.tasks import Payload, Task
from store.visibility import EVERYTHING, Visible

COST_REPORT = "cost report"  # the kind of task

_DAYS = 7
_MAX_LISTED = 7
_HERE = Phrase("**This chat, last {days} days: {total}**", "**本会话最近 {days} 天：{total}**")
_TEAM = Phrase(
    "**The whole team, last {days} days: {total}**", "**整个团队最近 {days} 天：{total}**"
)
_UNPRICED = Phrase("{count} call(s) have no known price.", "另有 {count} 次调用价格未知。")
_CAP = Phrase("- Today, {who}: {spent} of {limit}", "- 今日{who}：{spent}，上限 {limit}")
_REFUSES = Phrase(
    "; it refuses calls, as one needed {needed}", "；已在拒绝调用，上一次调用需要 {needed}"
)
_EVERYONE = Phrase("the team", "团队")
_BY = {
    "by_agent": Phrase("- By agent: {lines}", "- 按成员：{lines}"),
    "by_model": Phrase("- By model: {lines}", "- 按模型：{lines}"),
    "by_request": Phrase("- By request: {lines}", "- 按请求：{lines}"),
    "by_day": Phrase("- By day: {lines}", "- 按日期：{lines}"),
}


@dataclass(frozen=True, kw_only=True)
class CostReportPayload(Payload):
    whole_team: bool


def _text(crew: Crew, found: Costs, whole_team: bool) -> str:
    config, say, show = crew.config, crew.say, crew.config.currency.show

    def listed(lines: list[CostLine]) -> str:
        shown = [f"`{line.name}` {show(line.cost)}" for line in lines[:_MAX_LISTED]]
        return ", ".join([*shown, "…"] if len(lines) > _MAX_LISTED else shown)

    rows = [
        say(phrase, lines=listed(getattr(found, by))) for by, phrase in _BY.items() if found.by_day
    ]
    for caps, shown in ((found.caps, show), (found.token_caps, show_tokens)):
        for cap in caps:
            who = config.label_of(cap.agent) or say(_EVERYONE)
            rows.append(say(_CAP, who=who, spent=shown(cap.spent), limit=shown(cap.limit)))
            if cap.refused:
                rows[-1] += say(_REFUSES, needed=shown(cap.refused.needed))
    heading = say(_TEAM if whole_team else _HERE, days=_DAYS, total=show(found.total))
    missing = say(_UNPRICED, count=found.unpriced) if found.unpriced else ""
    return "\n\n".join(filter(None, (heading, "\n".join(rows), missing)))


async def post_cost_report(crew: Crew, task: Task, store: Store) -> None:
    whole_team = CostReportPayload.of(task).whole_team
    sees = EVERYTHING if whole_team else Visible(rooms=frozenset([task.room]))
    found = await store.read(report, crew.config, _DAYS, sees)
    await store.run(_post, task, _text(crew, found, whole_team))


def _post(tx: Tx, task: Task, text: str) -> None:
    tasks.lanes.hold(tx, task)
    post = Post(task.origin.address, text, reply_to=task.origin.asked_in)
    tasks.end(tx, task, "done", text, outbox.add(tx, post, task))
