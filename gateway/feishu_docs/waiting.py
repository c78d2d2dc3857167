"""A read that waits for its asker. It is a task, so it holds no worker and survives a restart."""

from dataclasses import replace
from functools import partial

from agents.tools.tool import ToolError
from crewgate.literal_markdown import inline_code
from crewgate.message import Button
from crewgate.phrases import Phrase
from gateway.core.accounts import Accounts
from gateway.feishu_docs.asker import Asker, asker_of
from gateway.feishu_docs.consent import Consent
from gateway.feishu_docs.reading import HOW_TO_SHARE, NeedsConsent, NeedsDecision, Reading
from gateway.feishu_docs.records import DECISIONS, WAITING_READ, WaitingRead
from gateway.team.loading import Team
from orchestration.crew import Crew, Work
from orchestration.failures import notify
from orchestration.ownership import askers
from store import outbox, tasks
from store.engine import Store
from store.outbox import Post
from store.sql import Tx
from store.tasks import Ending, Task

LOOK_SECONDS = 2.0
DECISION_SECONDS = 900.0

_NO_ANSWER = (
    "the person who asked did not answer the card in their direct chat with the Feishu bot, which "
    "asks whether it may be read here. They can ask again, and press Allow."
)
_SEE_DIRECT_CHAT = Phrase(
    "To read that document, {agent} needs a word from {who}, in their direct chat with the "
    "Feishu bot.",
    "{agent} 要读取这份文档，需要 {who} 在与飞书机器人的私聊中确认。",
)
_QUESTION = Phrase(
    "{agent} wants to read {title} for your request {request}, in {place}. {how}People who cannot "
    "open the document could then learn what it says, now or later. Allow it?",
    "{agent} 想为你的请求 {request} 在{place}读取 {title}。{how}"
    "这样一来，无权打开该文档的人现在或以后都可能得知其内容。是否允许？",
)
_GROUP = Phrase("the group {name}", "群 {name} 中")
_DIRECT = Phrase("your direct chat", "你的私聊中")
_ELSEWHERE = Phrase("work that others can see", "其他人可见的工作中")
_TRAVELS = Phrase(
    "This work can write to shared files, notes, projects, repositories or other chats. ",
    "这项工作可以写入共享的文件、笔记、项目、仓库或其他会话。",
)
_YES, _NO = Phrase("Allow", "允许"), Phrase("Refuse", "拒绝")


def start_waiting(tx: Tx, turn: Task, url: str, page: int) -> Task:
    read = WaitingRead(url=url, page=page, reader=turn.agent, since=tx.steady, uncut=True)
    return tasks.spawn(tx, turn, kind=WAITING_READ, input=url, payload=read)


def go_on(tx: Tx, team: Team, accounts: Accounts, task: Task) -> Work | None:
    read = WaitingRead.of(task)
    if read.decision and DECISIONS.get(tx, read.decision) is None:
        if tx.steady < read.since + DECISION_SECONDS:
            return tasks.put_back(tx, task, LOOK_SECONDS, "consent")
        return _end(tx, task, "failed", _NO_ANSWER)
    return partial(_try_again, team, accounts, task)


async def _try_again(team: Team, accounts: Accounts, task: Task, store: Store) -> None:
    read = WaitingRead.of(task)
    try:
        asker = asker_of(team, accounts, task, read.reader)
        if read.asked_consent and (card := await Consent(team, store, asker).ask(read.since)):
            if card.failure:
                raise ToolError(
                    f"nothing shows that the asker may read it, and {card.failure}. {HOW_TO_SHARE}"
                )
            if card.code:
                return await store.run_retrying(_wait_for_card, team.crew, task, asker, read)
            return await store.run_retrying(_look_later, task, read, LOOK_SECONDS)
        found = await Reading(team, accounts, store, asker, read.url, read.page).attempt()
        if isinstance(found, NeedsConsent) and read.asked_consent:
            raise ToolError("Feishu refuses the asker's consent; see `crewgate check --online`.")
    except ToolError as error:
        return await store.run_retrying(_end, task, "failed", str(error))
    if isinstance(found, NeedsConsent):
        return await store.run_retrying(_look_later, task, replace(read, asked_consent=True), 0)
    if isinstance(found, NeedsDecision):
        return await store.run_retrying(_ask_decision, team.crew, task, asker, found)
    return await store.run_retrying(_end, task, "done", found)


def _ask_decision(tx: Tx, crew: Crew, task: Task, asker: Asker, need: NeedsDecision) -> None:
    read = replace(WaitingRead.of(task), since=tx.steady, decider=asker.ids, decision=need.key)
    is_asked = any(each.decision == need.key for each in _reads_beside(tx, task))
    _wait_for_card(tx, crew, task, asker, replace(read, asked_consent=False))
    if is_asked:  # for another page of it
        return
    name = inline_code(need.group_name or asker.group)
    place = _GROUP if asker.group else _DIRECT if asker.is_direct else _ELSEWHERE
    text = crew.say(
        _QUESTION,
        agent=crew.config.label_of(read.reader),
        title=inline_code(need.title),
        request=task.request,
        place=crew.say(place, name=name),
        how=crew.say(_TRAVELS) if need.travels else "",
    )
    buttons = (
        Button(crew.say(_YES), f"/feishu yes {task.id}"),
        Button(crew.say(_NO), f"/feishu no {task.id}"),
    )
    outbox.add(tx, Post(asker.direct_chat, text, buttons=buttons))


def _reads_beside(tx: Tx, task: Task) -> list[WaitingRead]:
    """The others that its turn waits for."""
    tx.lock(task.room)
    turn = tasks.get(tx, task.parent or 0)
    others = tasks.open_children(tx, turn) if turn else ()
    return [WaitingRead.of(e) for e in others if e.kind == WAITING_READ and e.id != task.id]


def _wait_for_card(tx: Tx, crew: Crew, task: Task, asker: Asker, read: WaitingRead) -> None:
    """The first read whose card has gone out tells the chat, which does not see it."""
    _look_later(tx, task, replace(read, announced=True), LOOK_SECONDS)
    if read.announced or task.origin.address.chat_key == asker.direct_chat.chat_key:
        return
    if not any(each.announced for each in _reads_beside(tx, task)):
        agent = crew.config.label_of(read.reader)
        notify(tx, task, crew.say(_SEE_DIRECT_CHAT, agent=agent, who=askers(task.origin)))


def _look_later(tx: Tx, claim: Task, read: WaitingRead, seconds: float) -> None:
    task = tasks.held(tx, claim)
    if read != WaitingRead.of(task):
        read.put_in(task)
        tasks.save(tx, task)
    tasks.put_back(tx, task, seconds, "consent" if read.announced else None)


def _end(tx: Tx, claim: Task, state: Ending, result: str) -> None:
    tasks.end(tx, tasks.held(tx, claim), state, result)
