"""Questions to people. Each is a task that waits, without a worker, until someone answers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from agents.tools.tool import Defer, ToolContext, ToolError, Toolset, make_tool
from crewgate.errors import CrewgateError, InputError, NotFoundError
from crewgate.message import INTERNAL, LOCAL, Address, Button, Sender
from crewgate.phrases import Phrase
from orchestration.crew import Crew
from orchestration.payloads import QuestionPayload
from orchestration.verdicts import APPROVED, FROM_PEOPLE, REJECTED, REVISE, read_verdict
from store import awaited_questions, outbox, runs, tasks
from store.outbox import Post
from store.sql import LAST_ID, Tx
from store.tasks import Audience, Payload, Task

QUESTION = "question"

_ONE_MESSAGE = 3500  # a longer question went out in parts, and cannot be changed in place
_CONFIRM = Phrase("{who} wants to run `{tool}`:", "{who} 请求运行 `{tool}`：")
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
_ANSWERED = Phrase("Answered by {who}.", "{who} 已回答。")
_HOW_TO_ANSWER = Phrase(
    "Reply to this message, or send `/answer {id} …`", "回复本条消息，或发送 `/answer {id} …`"
)
_HOW_TO_DECIDE = Phrase(
    "Send `/approve {id}` or `/reject {id} reasons`, or reply.",
    "发送 `/approve {id}` 或 `/reject {id} 理由`，也可以直接回复。",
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
) -> Task:
    """Post a question, as a child of `task`."""
    audience = audience or _inherited_audience(tx, task)
    asked = QuestionPayload(**vars(audience), choices=tuple(dict.fromkeys(choices)), agent=agent)
    question = tasks.spawn(tx, task, kind=QUESTION, input=text, payload=asked, waits_for="person")
    people = {f"@{name}": name for name in asked.approvers if name in crew.config.people_by_name}
    how = crew.say(_HOW_TO_DECIDE if choices else _HOW_TO_ANSWER, id=question.id)
    commands = {APPROVED: f"/approve {question.id}", REJECTED: f"/reject {question.id}"}
    buttons = tuple(
        Button(
            crew.say(_LABELS[choice]) if choice in _LABELS else choice,
            commands.get(choice, f"/answer {question.id} #{index}"),
        )
        for index, choice in enumerate(asked.choices)
    )
    runs.touch(tx, question.origin.project)
    _post(tx, crew, question, " ".join((*people, how)), buttons, tuple(people.items()))
    address = address_of(question)
    if address.channel == INTERNAL or (asked.unattended and not address.on_platform):
        crew.tell_admins(tx, crew.say(_UNSEEN, id=question.id, text=" ".join(text.split())[:200]))
    elif address.channel == LOCAL or not choices:  # in a terminal, one cannot reply to a post
        awaited_questions.add(
            tx, address.room, question.id
        )  # a group's too: its id may be a direct chat's
    return question


def _inherited_audience(tx: Tx, task: Task) -> Audience:
    if audience := Payload.of(task).asks:
        return audience
    parent = tasks.get(tx, task.parent) if task.parent else None
    return _inherited_audience(tx, parent) if parent else Audience()


def _post(
    tx: Tx,
    crew: Crew,
    question: Task,
    footer: str,
    buttons: tuple[Button, ...] = (),
    people: tuple[tuple[str, str], ...] = (),
) -> None:
    asked = QuestionPayload.of(question)
    agent, text = asked.agent, f"{question.input}\n\n{footer}"
    slot = f"question:{question.id}" if asked.choices else ""
    name = crew.config.label_of(agent)
    post = Post(address_of(question), text, agent, name, people, buttons=buttons, slot=slot)
    outbox.add(tx, post, question)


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


def answer(tx: Tx, crew: Crew, question: Task, who: Answerer, choice: str, text: str) -> str:
    """Record the answer to a question from `find`, and return the notice to show.

    With no `choice`, it is the one that `text` starts with. A refusal raises before any write.
    """
    asked, asker = QuestionPayload.of(question), question.origin.sender
    choice = choice or read_verdict(text, asked.choices, FROM_PEOPLE) or ""
    if question.state not in tasks.OPEN:
        how = _outcome(crew, question) if question.state == "done" else crew.say(_WITHDRAWN)
        raise CrewgateError(crew.say(_TOO_LATE, id=question.id, how=how))
    if not may_answer(crew, question, who):
        names = asked.approvers or [*([asker.name] if asker else []), crew.say(_ADMINS)]
        raise CrewgateError(crew.say(_ONLY, who=" / ".join(names)))
    if asked.choices and choice not in asked.choices:
        raise InputError(crew.say(_CHOOSE, choices=", ".join(asked.choices)))
    if not (choice or text.strip()):
        raise InputError(crew.say(_EMPTY))
    replace(asked, choice=choice, by=who.name, reasons=text).put_in(question)
    tasks.save(tx, question)
    said = f"{choice} by {who.name}" if choice else who.name
    tasks.end(tx, question, "done", f"{said}: {text}" if text else said)
    runs.touch(tx, question.origin.project)
    awaited_questions.drop(tx, address_of(question).room, question.id)
    if asked.choices and len(question.input) <= _ONE_MESSAGE:
        _post(tx, crew, question, _outcome(crew, question))  # in place, without its buttons
    return _outcome(crew, question)


def _outcome(crew: Crew, question: Task) -> str:
    asked = QuestionPayload.of(question)
    return crew.say(_DECIDED.get(asked.choice, _ANSWERED), who=asked.by)


def confirm_call(tx: Tx, crew: Crew, task: Task, tool: str, arguments: dict[str, Any]) -> Task:
    opening = crew.say(_CONFIRM, who=crew.config.label_of(task.agent), tool=tool)
    text = f"{opening}\n\n```json\n{json.dumps(arguments, ensure_ascii=False)}\n```"
    return ask(tx, crew, task, text, (APPROVED, REJECTED))


def is_approval(question: Task) -> bool:
    return question.state == "done" and QuestionPayload.of(question).choice == APPROVED


class AskHumanTool(Toolset):
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._tools = [make_tool(self.ask_human, "group:sessions", repeatable=True)]

    async def ask_human(self, context: ToolContext, question: str) -> Defer:
        """Ask a person and wait for the answer."""
        if not question.strip():
            raise ToolError("the question is empty.")
        task = context.task
        return Defer(lambda tx: ask(tx, self._crew, task, question, agent=task.agent))
