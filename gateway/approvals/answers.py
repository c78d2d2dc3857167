"""A person's answer to a question, given in a chat."""

import re
import textwrap
from collections.abc import Callable, Sequence

from crewgate.errors import CrewgateError
from crewgate.literal_markdown import inline_code
from crewgate.phrases import Phrase
from gateway.approvals import answer_attachments, discussions, revisions
from gateway.core.intake.arrivals import Arrival
from orchestration import questions
from orchestration.payloads import QuestionPayload
from orchestration.questions import QUESTION, Answerer
from orchestration.verdicts import FROM_PEOPLE, REVISE, is_bare, read_verdict
from store import tasks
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
    """The question whose card it replies to, or an agent's answer about which."""
    if (replied := arrival.replied) is None:
        return None
    task = tasks.get(tx, replied.task) if replied.task else None
    if task and task.kind == QUESTION:
        return task
    discussion = discussions.behind(tx, replied)
    return tasks.get(tx, discussion.question) if discussion else None


def answerer(arrival: Arrival) -> Answerer:
    person, message = arrival.person.name if arrival.person else "", arrival.inbound
    return Answerer(
        arrival.sender_name, message.addresses, message.sender, person, arrival.access.admin
    )


def on_question(
    tx: Tx, arrival: Arrival, argument: str, act: Callable[[int, str], str], *, number_first: bool
) -> str:
    """Run a command on the question that is numbered, replied to, or the only one in this chat.

    With `number_first`, a number at the start of `argument` is always the question's.
    """
    say = arrival.team.crew.say
    if not arrival.access.heard:
        return say(_NOT_ADMITTED)
    numbered = _NUMBERED.fullmatch(argument)
    if numbered and (
        number_first or (numbered[2] and numbered[3]) or _is_question(tx, arrival, int(numbered[1]))
    ):
        return act(int(numbered[1]), numbered[3])
    if replied := replied_question(tx, arrival):
        return act(replied.id, argument)
    rooms = arrival.rooms
    here = [
        each
        for each in tasks.waiting_for(tx, "person")
        if each.kind == QUESTION and questions.address_of(each).room in rooms
    ]
    if len(here) == 1:
        return act(here[0].id, argument)
    return which(arrival, here) if here else say(_NOTHING)


def which(arrival: Arrival, waiting: Sequence[Task]) -> str:
    lines = (f"- {each.id}: {_excerpt(each)}" for each in waiting[:_MAX_LISTED])
    return "\n".join((arrival.team.crew.say(_WHICH), "", *lines))


def _excerpt(question: Task) -> str:
    words = re.sub(r"`+(?:sh\n|diff\n)?|\*\*|\n>", " ", question.input[:500]).split()
    return inline_code(textwrap.shorten(" ".join(words), 100, placeholder=" …"))


def _is_question(tx: Tx, arrival: Arrival, number: int) -> bool:
    """If not, `/answer 42` gives 42 as the answer."""
    try:
        return bool(questions.find(tx, arrival.team.crew, number, answerer(arrival)))
    except CrewgateError:
        return False


def answer(
    tx: Tx, arrival: Arrival, number: int, choice: str, text: str, *, quietly: bool = False
) -> str:
    """Returns what to tell the person: the outcome, or why their answer does not count.

    `quietly`, a local chat is not told what its changed card shows.
    """
    crew, who = arrival.team.crew, answerer(arrival)
    try:
        question = questions.find(tx, crew, number, who)
        buttons = {
            f"#{index}": each for index, each in enumerate(QuestionPayload.of(question).choices)
        }
        if not choice and text in buttons:
            choice, text = buttons[text], ""
        choices = QuestionPayload.of(question).choices
        changes_mind = is_bare(text) and read_verdict(text, choices)
        if not (choice or changes_mind) and revisions.was_asked(arrival, question):
            choice = REVISE  # "no, make it blue" is now the reason
        is_revise = (choice or read_verdict(text, choices, FROM_PEOPLE)) == REVISE
        if is_revise and REVISE in choices and (not text.strip() or is_bare(text)):
            questions.require_answerable(crew, question, who)
            revisions.ask_what_to_change(tx, arrival, question)
            if who.is_operator:
                arrival.request = question.request  # so that the terminal shows it
            return ""
        files = answer_attachments.of_answer(tx, arrival, question)
        outcome = questions.answer(tx, crew, question, who, choice, text, files)
    except CrewgateError as refusal:
        return str(refusal)
    if who.is_operator and question.room == arrival.address.room:
        arrival.request = question.request  # so that the terminal follows what comes of it
    is_shown = arrival.request == question.request and len(question.input) <= questions.ONE_MESSAGE
    return "" if quietly and is_shown else outcome
