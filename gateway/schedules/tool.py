"""The `schedule` tool. The model says what and when; the gateway fixes chat, owner and zone."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from agents.shared_turns import not_in_this_turn
from agents.tools.tool import Commit, Tool, ToolContext, ToolError, Toolset, make_tool
from crewgate.literal_markdown import code_block
from crewgate.message import LOCAL
from crewgate.phrases import Phrase, Reason
from gateway.openai_api.capability import CHAT_PREFIX
from gateway.schedules import times
from gateway.schedules.listing import NotCancelled, NotTheirs, cancel, describe, listing
from gateway.schedules.maker import current_origin
from gateway.team.loading import Team
from store import chat_schedules, clock, outbox, tasks
from store.chat_schedules import ChatSchedule
from store.lanes import CHAT
from store.outbox import Post
from store.sql import Tx
from store.tasks import Task

MAX_TEXT = 2000

_ADDED = Phrase(
    "Scheduled: {what}. `/schedules delete {id}` cancels it.",
    "已安排：{what}。发送 `/schedules delete {id}` 可取消。",
)


class ScheduleTool(Toolset):
    def __init__(self, team: Team) -> None:
        self._team = team
        self._tools = [make_tool(self.schedule, "group:schedule", repeatable=True, exact=True)]

    async def tools(self, context: ToolContext) -> Sequence[Tool]:
        """Only for work that a person asked for in a chat, so no schedule can make another."""
        origin = context.task.origin
        # A client of OpenAI's API reads nothing after its answer.
        is_unread = origin.address.channel == LOCAL and origin.address.chat.startswith(CHAT_PREFIX)
        return self._tools if origin.source.startswith(CHAT) and not is_unread else ()

    async def schedule(
        self,
        context: ToolContext,
        action: Literal["add", "list", "cancel"],
        text: str = "",
        after: str = "",
        at: str = "",
        cron: str = "",
        run: bool = False,
        id: str = "",
    ) -> Commit | str:
        """Reminders: post text after (10m), at (local YYYY-MM-DD HH:MM) or by cron.
        With run, you do it."""
        task = context.task
        if action == "list":
            return await context.store.read(self._list, task)
        if action == "cancel":
            return Commit(partial(self._cancel, context=context, number=id))
        text, after, at, cron = text.strip(), after.strip(), at.strip(), " ".join(cron.split())

        def add(tx: Tx) -> str:
            try:
                asked = _asked_in(tx, context, id, run)
                return self._add(tx, asked, self._draft(tx, asked, text, after, at, cron, run))
            except ToolError as error:
                raise ToolError(f"{error} Nothing was scheduled.") from None

        return Commit(add)

    def _list(self, tx: Tx, task: Task) -> str:
        found = chat_schedules.in_chat(tx, task.origin.address.chat_key)
        return listing(tx, self._team.crew, task.origin, found)

    def _cancel(self, tx: Tx, context: ToolContext, number: str) -> str:
        task = context.task
        if not number:
            raise ToolError("give the `id` that `list` shows.")
        try:
            notice = cancel(tx, self._team.crew, task.origin, number, anywhere=False)
        except NotTheirs as error:
            raise not_in_this_turn(tx, context, str(error)) from None
        except NotCancelled as error:
            raise ToolError(str(error)) from None
        return _tell_chat(tx, task, notice)

    def _draft(
        self, tx: Tx, task: Task, text: str, after: str, at: str, cron: str, run: bool
    ) -> ChatSchedule:
        config, origin, now = self._team.config, task.origin, clock.shared_wall(tx)
        zone = config.timezone_of(origin.address.channel, origin.sender)
        if not 0 < len(text) <= MAX_TEXT:
            raise ToolError(f"give a `text` of at most {MAX_TEXT} characters.")
        due = times.read_due(tx, after, at, cron, zone, config.limits.schedule_interval)
        return ChatSchedule(0, origin, task.agent, text, run, cron, zone, due, bool(after), now)

    def _add(self, tx: Tx, task: Task, draft: ChatSchedule) -> str:
        crew, owner = self._team.crew, task.origin.source
        if isinstance(refused := current_origin(tx, self._team, draft), Reason):
            raise ToolError(f"it would never fire: {refused}.")
        tx.lock(f"schedules of {owner}")
        theirs = chat_schedules.of_owner(tx, owner)
        if same := next((each for each in theirs if _is_same(each, draft)), None):
            return f"Schedule {same.id} does this already: {describe(tx, crew, same, same.zone)}."
        if len(theirs) >= (most := crew.config.limits.schedules_per_person):
            raise ToolError(
                f"one person may have {most} schedules (limits.schedules_per_person). "
                "They can delete one with /schedules."
            )
        added = chat_schedules.add(tx, draft)
        what = describe(tx, crew, added, added.zone)
        notice = crew.say(_ADDED, what=what, id=added.id)
        if added.run:  # it will run with their rights, so they must see it
            notice += f"\n\n{code_block(added.text)}"
        return f"id: {added.id}. {_tell_chat(tx, task, notice)}"


def _asked_in(tx: Tx, context: ToolContext, name: str, run: bool) -> Task:
    """The turn's own task, or the message of an admin who has joined it."""
    task, by_source = context.task, dict[str, Task]()
    for each in (task, *tasks.joined_to(tx, tasks.get(tx, task.id) or task)):
        by_source.setdefault(each.origin.source, each)
    if len(by_source) == 1:
        return task
    if run:  # else one person's words could run with the other's rights
        why = "several people spoke in this turn. Whoever began it must ask again after it."
        raise not_in_this_turn(tx, context, why)
    names = [each.origin.sender.name if each.origin.sender else "" for each in by_source.values()]
    if name not in names:
        raise ToolError(f"call again with `id` naming who asked for it: {' or '.join(names)}.")
    return list(by_source.values())[names.index(name)]


def _is_same(one: ChatSchedule, other: ChatSchedule) -> bool:
    """Models repeat calls."""
    first, second = (
        (each.origin.address.room, each.agent, each.text, each.run, each.cron, each.steady)
        for each in (one, other)
    )
    return first == second and abs(one.due - other.due) < 1


def _tell_chat(tx: Tx, task: Task, notice: str) -> str:
    """The gateway says what was done, since a model may say it wrongly or not at all."""
    outbox.add(tx, Post(task.origin.address, notice, reply_to=task.origin.asked_in), task)
    return f"The chat has been told: {notice}"
