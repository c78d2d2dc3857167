"""/schedules."""

from crewgate.message import LOCAL
from crewgate.phrases import Phrase
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival
from gateway.schedules.listing import MAX_LISTED, NotCancelled, cancel, listing
from routing.words import fold
from store import chat_schedules
from store.sql import Tx

_DELETE = ("delete", "cancel", "remove", "删除", "取消")
_USAGE = Phrase(
    "`/schedules delete ID` deletes one. To make one, ask an agent.",
    "发送 `/schedules delete ID` 可删除。要新建，直接告诉某位成员即可。",
)
_ALL_IS_PRIVATE = Phrase(
    "Only an admin may list every chat's schedules, in a direct chat or the console.",
    "只有管理员可以在私聊或控制台中列出所有会话的定时任务。",
)


def _schedules(tx: Tx, arrival: Arrival, argument: str) -> str:
    crew, origin = arrival.team.crew, arrival.origin
    verb, *numbers = fold(argument).replace(",", " ").rstrip(".!。").split() or [""]
    if verb in _DELETE and numbers:
        return "\n\n".join(_delete(tx, arrival, each) for each in numbers[:MAX_LISTED])
    is_private = origin.address.kind == "direct" or origin.address.channel == LOCAL
    if verb == "all":
        if not (origin.admin and is_private):
            return crew.say(_ALL_IS_PRIVATE)
        found = chat_schedules.oldest(tx, MAX_LISTED + 1)
    elif verb in ("", "list"):
        found = chat_schedules.in_chat(tx, origin.address.chat_key)
        if is_private:
            found += [e for e in chat_schedules.of_owner(tx, origin.source) if e not in found]
    else:
        return crew.say(_USAGE)
    return f"{listing(tx, crew, origin, found)}\n\n{crew.say(_USAGE)}"


def _delete(tx: Tx, arrival: Arrival, number: str) -> str:
    try:
        return cancel(tx, arrival.team.crew, arrival.origin, number, anywhere=True)
    except NotCancelled as error:
        return str(error)


COMMANDS = [
    Command(
        "schedules",
        Phrase("List or delete reminders and schedules", "查看或删除提醒和定时任务"),
        _schedules,
    )
]
