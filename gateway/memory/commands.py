"""/memory: lists and deletes the notes that agents can use in this chat."""

from agents.memory.notes import LONGEST_NOTE, conversation_space, forget, one_line, spaces_of
from agents.tools.toolbox import allows
from crewgate.phrases import Phrase
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival
from gateway.core.intake.reach import addressable
from orchestration.note_scopes import personal_spaces
from routing.words import fold
from store import notes
from store.notes import Note
from store.sql import Tx

PAGE = 20
MAX_DELETED = 200  # by one command, which holds up the commit that it runs in
_MAX_PAGE = 500
_LINE_BYTES = 300
_DELETE = ("delete", "forget", "remove", "删除")
_ALL = ("all", "全部")

_ABOUT_YOU = Phrase("About you, in all your direct chats:", "关于你的笔记（用于你的所有私聊）：")
_OF_CHAT = Phrase("This chat's notes:", "本会话的笔记：")
_OF_AGENT = Phrase("{who}'s notes, in all its chats:", "{who} 的笔记（用于它的所有会话）：")
_NONE = Phrase("There are no notes here.", "这里没有笔记。")
_NO_MORE = Phrase("There are no more notes.", "没有更多笔记了。")
_OLDER = Phrase("`/memory {page}` shows older ones.", "发送 `/memory {page}` 查看更早的笔记。")
_HOW = Phrase(
    "`/memory delete ID` deletes one, and `/memory delete all` all but an agent's own.",
    "发送 `/memory delete 编号` 删除一条；`/memory delete all` 删除全部（成员自己的笔记除外）。",
)
_USAGE = Phrase("`/memory` lists the notes.", "发送 `/memory` 列出笔记。")
_IN_DIRECT = Phrase(
    "For notes about you, send /memory in a direct chat.",
    "关于你个人的笔记，请在私聊中发送 /memory。",
)
_UNKNOWN = Phrase(
    "There is no note {id} here, so nothing was deleted.", "这里没有笔记 {id}，未删除任何内容。"
)
_DELETED = Phrase(
    "Deleted {count} note(s). A conversation that has shown one keeps its words until /new.",
    "已删除 {count} 条笔记。已经出现过这些内容的对话，要到 /new 之后才不再包含它们。",
)
_MORE_LEFT = Phrase("More are left: send it again.", "还有剩余，请再发送一次。")
_ONLY_ADMINS = Phrase(
    "Only an admin may delete all of a group's notes.", "只有管理员可以删除群里的全部笔记。"
)


def _own_spaces(arrival: Arrival) -> dict[str, tuple[str, ...]]:
    """The sender's and the chat's, by heading."""
    say, is_direct = arrival.team.crew.say, arrival.address.kind == "direct"
    personal = personal_spaces(arrival.team.config, arrival.origin) if is_direct else ()
    return {say(_ABOUT_YOU): personal, say(_OF_CHAT): (conversation_space(arrival.address.room),)}


def _all_spaces(arrival: Arrival) -> dict[str, tuple[str, ...]]:
    """With those of the agents here that keep their own, which anyone here could ask them for."""
    crew, found = arrival.team.crew, _own_spaces(arrival)
    team = addressable(arrival)
    for agent in crew.config.agents:
        if agent.memory == "agent" and agent.id in team and allows(agent, "memory_search"):
            found[crew.say(_OF_AGENT, who=agent.label)] = spaces_of(agent, "")[:1]
    return found


def _as_code(text: str) -> str:
    return "`" + one_line(text, _LINE_BYTES).replace("`", "'") + "`"


def _list(tx: Tx, arrival: Arrival, page: int) -> str:
    say, end = arrival.team.crew.say, page * PAGE
    parts, more = [], False
    for heading, spaces in _all_spaces(arrival).items():
        latest = notes.latest_of_each(tx, spaces, end + 1, LONGEST_NOTE)
        more = more or len(latest) > end
        if lines := [f"- {n.key} {_as_code(n.text)}" for n in latest[end - PAGE : end]]:
            parts += [heading, "\n".join(lines)]
    hints = [say(_HOW) if parts else say(_NONE if page == 1 else _NO_MORE)]
    hints += [say(_OLDER, page=page + 1)] if more else []
    hints += [say(_IN_DIRECT)] if arrival.address.kind == "group" else []
    return "\n\n".join([*parts, " ".join(hints)])


def _delete(tx: Tx, arrival: Arrival, keys: list[str]) -> str:
    spaces = [each for group in _all_spaces(arrival).values() for each in group]
    doomed: list[Note] = []
    for key in dict.fromkeys(keys):
        if not (found := [note for each in spaces if (note := notes.by_key(tx, each, key))]):
            return arrival.team.crew.say(_UNKNOWN, id=_as_code(key))
        doomed += found
    return _forget(tx, arrival, doomed)


def _delete_all(tx: Tx, arrival: Arrival) -> str:
    say = arrival.team.crew.say
    if not arrival.controls_all_here:
        return say(_ONLY_ADMINS)
    spaces = [each for group in _own_spaces(arrival).values() for each in group]
    doomed = notes.latest_of_each(tx, spaces, MAX_DELETED + 1, LONGEST_NOTE)
    answer = _forget(tx, arrival, doomed[:MAX_DELETED])
    return f"{answer} {say(_MORE_LEFT)}" if len(doomed) > MAX_DELETED else answer


def _forget(tx: Tx, arrival: Arrival, doomed: list[Note]) -> str:
    for note in doomed:
        forget(tx, note)
    return arrival.team.crew.say(_DELETED, count=len(doomed))


def _memory(tx: Tx, arrival: Arrival, rest: str) -> str:
    match fold(rest).replace(",", " ").split():
        case []:
            return _list(tx, arrival, 1)
        case [page] if page.isdecimal() and len(page) < 9 and int(page):
            return _list(tx, arrival, min(int(page), _MAX_PAGE))
        case [verb, what] if verb in _DELETE and what in _ALL:
            return _delete_all(tx, arrival)
        case [verb, *keys] if verb in _DELETE and 0 < len(keys) <= MAX_DELETED:
            return _delete(tx, arrival, keys)
    return " ".join(map(arrival.team.crew.say, (_USAGE, _HOW)))


COMMANDS = [Command("memory", Phrase("List and delete notes", "查看和删除笔记"), _memory)]
