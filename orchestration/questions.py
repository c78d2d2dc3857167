"""Questions to people. Each is a task that waits, without a worker, until someone answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from agents.tools.tool import Defer, ToolContext, ToolError, Toolset, make_tool
from crewgate.errors import CrewgateError, InputError, NotFoundError
from crewgate.literal_markdown import contained
from crewgate.message import INTERNAL, LOCAL, Address, Button, Sender
from crewgate.phrases import Phrase
from orchestration.approval_cards import call_card
from orchestration.approvers import to_mention
from orchestration.crew import Crew
from orchestration.payloads import AnswerFiles, QuestionPayload
from orchestration.verdicts import APPROVED, FROM_PEOPLE, REJECTED, REVISE, read_verdict
from store import audit, awaited_questions, outbox, runs, tasks
from store.outbox import Post
from store.sql import LAST_ID, Tx
from store.tasks import Audience, Payload, Task

QUESTION = "question"

ALBUM_SECONDS = 1.0  # for the rest of an album to follow its caption
ONE_MESSAGE = 3500  # a longer question went out in parts, and cannot be changed in place
_LABELS = {
    APPROVED: Phrase("Approve", "批准"),
    REJECTED: Phrase("Reject", "拒绝"),
    REVISE: Phrase("Revise", "修改"),
}
_DECIDED = {
    APPROVED: Phrase("Approved by {who}.", "{who} 已批准。"),
    REJECTED: Phrase("Rejected by {who}.", "{who} 已拒绝。"),
    REVISE: Phrase("Sent back by {who}.", "{who} 已退回修改。"),
}
_AUDITED: dict[str, audit.Action] = {
    APPROVED: "question.approve",
    REJECTED: "question.reject",
    REVISE: "question.revise",
}
_ANSWERED = Phrase("Answered by {who}.", "{who} 已回答。")
_HOW_TO_ANSWER = Phrase(
    "Reply to this message, or send `/answer {id} …`", "回复本条消息，或发送 `/answer {id} …`"
)
_HOW_TO_DECIDE = Phrase(
    "Send `/approve {id}` or `/reject {id} reasons`, or reply with your decision or a question.",
    "发送 `/approve {id}` 或 `/reject {id} 理由`，也可以直接回复你的决定或疑问。",
)
_HOW_TO_CHOOSE = Phrase(
    "Send `/answer {id}` and your choice: {choices}.",
    "发送 `/answer {id}` 加上你的选择：{choices}。",
)
_SEE_ALL = Phrase(
    "To see all of it, send `/details {id}`.", "发送 `/details {id}` 可查看全部内容。"
)
_UNSEEN = Phrase(
    "Question {id} waits in no chat: {text}\n\nAnswer it in the console, or see `crewgate questions`.",
    "问题 {id} 不在任何聊天中：{text}\n\n请在控制台答复，或查看 `crewgate questions`。",
)
_NOT_HERE = Phrase("There is no question {id} here.", "这里没有编号为 {id} 的问题。")
_TOO_LATE = Phrase("Question {id} is already settled. {how}", "问题 {id} 已有结果。{how}")
_WITHDRAWN = Phrase("Its work was stopped.", "相关任务已停止。")
_ONLY = Phrase("Only {who} may answer this.", "只有 {who} 可以答复。")
_ADMINS = Phrase("an admin", "管理员")
_CHOOSE = Phrase("Start your answer with one of: {choices}.", "请以下列之一开头：{choices}。")
_EMPTY = Phrase("The answer is empty.", "回答不能为空。")


class Question(BaseModel):
    id: int
    text: str
    choices: list[str]  # none: it takes any text
    agent: str
    request: str
    project: str
    room: str
    approvers: list[str]
    created_at: float
    is_shortened: bool  # `text` leaves something out


@dataclass(frozen=True, slots=True)
class Answerer:
    name: str
    places: tuple[Address, ...] = ()  # their chat, by each of its ids; none for the token's holder
    sender: Sender | None = None
    person: str = ""  # their name in `people`
    admin: bool = False

    @property
    def is_operator(self) -> bool:
        return not self.places or self.places[0].channel == LOCAL

    def is_in(self, *chats: Address) -> bool:
        keys = {each.chat_key for each in self.places}
        return any(chat.chat_key in keys for chat in chats)


def ask(
    tx: Tx,
    crew: Crew,
    task: Task,
    text: str,
    choices: Sequence[str] = (),
    *,
    audience: Audience | None = None,
    agent: str = "",
    whole: str = "",
    author: int | None = None,
) -> Task:
    """Post a question, as a child of `task`."""
    audience = audience or _inherited_audience(tx, task)
    choices = tuple(dict.fromkeys(choices))
    asked = QuestionPayload(
        **vars(audience), choices=choices, agent=agent, whole=whole, author=author
    )
    question = tasks.spawn(tx, task, kind=QUESTION, input=text, payload=asked, waits_for="person")
    runs.touch(tx, question.origin.project)
    address = address_of(question)
    post_card(tx, crew, question, address)
    if address.channel == INTERNAL or (asked.unattended and not address.on_platform):
        crew.tell_admins(tx, crew.say(_UNSEEN, id=question.id, text=" ".join(text.split())[:200]))
    else:
        awaited_questions.add(tx, address.room, question.id)
    return question


def _inherited_audience(tx: Tx, task: Task) -> Audience:
    if audience := Payload.of(task).asks:
        return audience
    parent = tasks.get(tx, task.parent) if task.parent else None
    return _inherited_audience(tx, parent) if parent else Audience()


def post_card(tx: Tx, crew: Crew, question: Task, address: Address) -> None:
    asked = QuestionPayload.of(question)
    commands = {APPROVED: "/approve", REJECTED: "/reject", REVISE: "/revise"}
    buttons = tuple(
        Button(
            crew.say(_LABELS[choice]) if choice in _LABELS else choice,
            f"{commands[choice]} {question.id}"
            if choice in commands
            else f"/answer {question.id} #{index}",
        )
        for index, choice in enumerate(asked.choices)
    )
    mentions = to_mention(crew, asked.approvers, question.origin, address)
    deciding = _HOW_TO_DECIDE if APPROVED in asked.choices else _HOW_TO_CHOOSE
    how = [_SEE_ALL] * bool(asked.whole) + [deciding if asked.choices else _HOW_TO_ANSWER]
    hints = (crew.say(each, id=question.id, choices=", ".join(asked.choices)) for each in how)
    footer = " ".join((mentions.text, *hints)).strip()
    post = replace(_card_post(crew, question, footer), address=address, buttons=buttons)
    outbox.add(tx, mentions.put_in(post), question)


def _card_post(crew: Crew, question: Task, footer: str) -> Post:
    asked = QuestionPayload.of(question)
    slot = f"question:{question.id}" if asked.choices else ""
    text, name = f"{question.input}\n\n{footer}", crew.config.label_of(asked.agent)
    return Post(address_of(question), text, asked.agent, name, slot=slot)


def address_of(question: Task) -> Address:
    return QuestionPayload.of(question).address or question.origin.address


def view(question: Task) -> Question:
    asked = QuestionPayload.of(question)
    return Question(
        id=question.id,
        text=question.input,
        choices=list(asked.choices),
        agent=asked.agent,
        request=question.request,
        project=question.origin.project,
        room=address_of(question).room,
        approvers=list(asked.approvers),
        created_at=question.created_at,
        is_shortened=bool(asked.whole),
    )


def find(tx: Tx, crew: Crew, number: int, who: Answerer) -> Task:
    """Lock and return a question. It is found only in its own chat, or by the operator."""
    question = tasks.get(tx, number) if 0 < number < LAST_ID else None
    if not (
        question
        and question.kind == QUESTION
        and (who.is_operator or who.is_in(address_of(question)))
    ):
        raise NotFoundError(crew.say(_NOT_HERE, id=number))
    tx.lock(question.room)
    return tasks.get(tx, number) or question


def may_answer(crew: Crew, question: Task, who: Answerer) -> bool:
    ids = set(who.sender.ids if who.sender else ())
    if who.is_operator:
        return True
    if approvers := QuestionPayload.of(question).approvers:
        return not {who.person, *ids}.isdisjoint(approvers)
    asker, channel = question.origin.sender, question.origin.address.channel
    if who.admin or not asker:
        return who.admin
    person = crew.config.person(channel, asker)
    same_account = who.places[0].channel == channel and asker.id in ids
    return bool(same_account or (person and person.name == who.person))


def require_answerable(crew: Crew, question: Task, who: Answerer) -> None:
    require_open(crew, question)
    if not may_answer(crew, question, who):
        asker, approvers = question.origin.sender, QuestionPayload.of(question).approvers
        names = approvers or [*([asker.name] if asker else []), crew.say(_ADMINS)]
        raise CrewgateError(crew.say(_ONLY, who=" / ".join(names)))


def is_open(question: Task) -> bool:
    """The task of one that is answered stays open until the answer's files are fetched."""
    return question.state in tasks.OPEN and not QuestionPayload.of(question).files


def require_open(crew: Crew, question: Task) -> None:
    if not is_open(question):
        is_answered = question.state in (*tasks.OPEN, "done")
        how = _outcome(crew, question) if is_answered else crew.say(_WITHDRAWN)
        raise CrewgateError(crew.say(_TOO_LATE, id=question.id, how=how))


def answer(
    tx: Tx,
    crew: Crew,
    question: Task,
    who: Answerer,
    choice: str,
    text: str,
    files: AnswerFiles | None = None,
) -> str:
    """Record the answer to a question from `find`, and return the notice to show.

    With no `choice`, it is the one that `text` starts with. A refusal raises before any write.
    With `files`, the question runs to fetch them before it ends.
    """
    asked = QuestionPayload.of(question)
    choice = choice or read_verdict(text, asked.choices, FROM_PEOPLE) or ""
    require_answerable(crew, question, who)
    if asked.choices and choice not in asked.choices:
        raise InputError(crew.say(_CHOOSE, choices=", ".join(asked.choices)))
    if not (choice or text.strip() or files):
        raise InputError(crew.say(_EMPTY))
    asked = replace(asked, choice=choice, by=who.name, reasons=text, files=files)
    if files:
        asked.put_in(question)
        tasks.save(tx, question)
        tasks.resume(tx, question)
        if files.album:
            tasks.lanes.retry(tx, question, ALBUM_SECONDS, "")
    else:
        end_with(tx, question, asked)
    decided = _AUDITED.get(choice, "question.answer")
    detail = "" if choice in _AUDITED else choice
    audit.record(tx, who.name, decided, question.input, detail, question.request)
    runs.touch(tx, question.origin.project)
    awaited_questions.drop(tx, address_of(question).room, question.id)
    if asked.choices and len(question.input) <= ONE_MESSAGE:
        settled = _card_post(crew, question, _outcome(crew, question))
        outbox.add(tx, settled, question)  # in place, without its buttons
    return _outcome(crew, question)


def end_with(tx: Tx, question: Task, answered: QuestionPayload) -> None:
    answered.put_in(question)
    tasks.save(tx, question)
    said = f"{answered.choice} by {answered.by}" if answered.choice else answered.by
    tasks.end(tx, question, "done", f"{said}: {answered.reasons}" if answered.reasons else said)


def whole_text(question: Task) -> str:
    return QuestionPayload.of(question).whole or question.input


def _outcome(crew: Crew, question: Task) -> str:
    asked = QuestionPayload.of(question)
    return crew.say(_DECIDED.get(asked.choice, _ANSWERED), who=asked.by)


def confirm_call(tx: Tx, crew: Crew, task: Task, tool: str, arguments: dict[str, Any]) -> Task:
    card = call_card(crew, task.agent, tool, arguments)
    return ask(tx, crew, task, card.text, (APPROVED, REJECTED), whole=card.whole, author=task.id)


def is_approval(question: Task) -> bool:
    return question.state == "done" and QuestionPayload.of(question).choice == APPROVED


class AskHumanTool(Toolset):
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._tools = [make_tool(self.ask_human, "group:sessions", repeatable=True)]

    async def ask_human(self, context: ToolContext, question: str) -> Defer:
        """Ask a person and wait."""
        if not question.strip():
            raise ToolError("the question is empty.")
        task, text = context.task, contained(question).lstrip()
        return Defer(lambda tx: ask(tx, self._crew, task, text, agent=task.agent))
