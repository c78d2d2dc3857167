"""A person's answer to a question, given in a chat."""

import re
from itertools import islice

from crewgate.errors import CrewgateError
from crewgate.message import LOCAL
from crewgate.phrases import Phrase
from gateway.core.intake.arrivals import Arrival
from orchestration import questions
from orchestration.payloads import QuestionPayload
from orchestration.questions import QUESTION, Answerer
from orchestration.verdicts import FROM_PEOPLE, read_verdict
from store import awaited_questions, tasks
from store.sql import Tx
from store.tasks import Task

_MAX_LISTED = 10
_NUMBERED = re.compile(
    r"[#＃]?(\d{1,18})(?![\dA-Za-z]|[.,:]\d)[,.:;!，。：；、！]?(\s*)(.*)", re.DOTALL
)
_NOT_ADMITTED = Phrase(
    "You may not answer this: you have not been admitted here.", "你还没有被放行，不能答复。"
)
_NOTHING = Phrase("Nothing here is waiting for an answer.", "这里没有等待答复的问题。")
_WHICH = Phrase("Several are waiting. Add the number:", "有多个问题在等待，请加上编号：")


def replied_question(tx: Tx, arrival: Arrival) -> Task | None:
    task = tasks.get(tx, arrival.replied.task) if arrival.replied and arrival.replied.task else None
    return task if task and task.kind == QUESTION else None


def awaited_question(tx: Tx, arrival: Arrival) -> Task | None:
    """The one question that this message follows, unless it is something else."""
    if arrival.address.kind != "direct" and arrival.address.channel != LOCAL:
        return None
    numbers = awaited_questions.take(tx, *arrival.rooms)
    found = filter(None, (tasks.get(tx, number) for number in numbers))
    waiting = list(islice((each for each in found if each.state in tasks.OPEN), 2))
    if len(waiting) != 1 or arrival.replied or arrival.inbound.attachments:
        return None
    asked, crew, text = waiting[0], arrival.team.crew, arrival.text
    if not text.strip() or text.rstrip().endswith(("?", "？")):
        return None
    if any(
        each.id != QuestionPayload.of(asked).agent for each in crew.router.names.mentioned_in(text)
    ):
        return None
    if (choices := QuestionPayload.of(asked).choices) and not read_verdict(
        text, choices, FROM_PEOPLE
    ):
        return None
    return asked if questions.may_answer(crew, asked, answerer(arrival)) else None


def answerer(arrival: Arrival) -> Answerer:
    person, message = arrival.person.name if arrival.person else "", arrival.inbound
    return Answerer(
        arrival.sender_name, message.addresses, message.sender, person, arrival.access.admin
    )


def answer_command(tx: Tx, arrival: Arrival, choice: str, argument: str) -> str:
    """The question is the one numbered, the one replied to, or the only one in this chat."""
    say = arrival.team.crew.say
    if not arrival.access.heard:
        return say(_NOT_ADMITTED)
    numbered = _NUMBERED.fullmatch(argument)
    if numbered and (
        choice or (numbered[2] and numbered[3]) or _is_question(tx, arrival, int(numbered[1]))
    ):
        return answer(tx, arrival, int(numbered[1]), choice, numbered[3])
    if replied := replied_question(tx, arrival):
        return answer(tx, arrival, replied.id, choice, argument)
    rooms = arrival.rooms
    here = [
        each
        for each in tasks.waiting_for(tx, "person")
        if each.kind == QUESTION and questions.address_of(each).room in rooms
    ]
    if len(here) == 1:
        return answer(tx, arrival, here[0].id, choice, argument)
    lines = (f"- {each.id}: {' '.join(each.input.split())[:80]}" for each in here[:_MAX_LISTED])
    return "\n".join((say(_WHICH), "", *lines)) if here else say(_NOTHING)


def _is_question(tx: Tx, arrival: Arrival, number: int) -> bool:
    """If not, `/answer 42` gives 42 as the answer."""
    try:
        return bool(questions.find(tx, arrival.team.crew, number, answerer(arrival)))
    except CrewgateError:
        return False


def answer(tx: Tx, arrival: Arrival, number: int, choice: str, text: str) -> str:
    """Returns what to tell the person: the outcome, or why their answer does not count."""
    crew, who = arrival.team.crew, answerer(arrival)
    try:
        question = questions.find(tx, crew, number, who)
        buttons = {
            f"#{index}": each for index, each in enumerate(QuestionPayload.of(question).choices)
        }
        if not choice and text in buttons:
            choice, text = buttons[text], ""
        outcome = questions.answer(tx, crew, question, who, choice, text)
    except CrewgateError as refusal:
        return str(refusal)
    if who.is_operator and question.room == arrival.address.room:
        arrival.request = question.request  # so that the terminal follows what comes of it
    return outcome
