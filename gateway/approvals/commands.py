"""The chat commands that answer a question, ask about it, or show all of it."""

from collections.abc import Callable
from functools import partial

from crewgate.errors import CrewgateError
from crewgate.phrases import Phrase
from gateway.approvals import answers, discussions
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival
from orchestration import questions
from orchestration.verdicts import APPROVED, REJECTED, REVISE
from store.sql import Tx
from store.tasks import Task

MAX_DETAILS = 60_000  # characters; more would hold up a platform's chat for minutes

_ASK_WHAT = Phrase("Add your question: `/ask {id} …`", "请写上你的问题：`/ask {id} …`")
_TOO_LONG = Phrase(
    "It has {count:,} characters, too many for a chat. Read it under Waiting in the console, or "
    "with `crewgate questions {id}`.",
    "共有 {count:,} 个字符，无法在聊天中显示。请在控制台的“待办”中查看，或运行 `crewgate questions {id}`。",
)


def _answering(name: str, choice: str, purpose: Phrase) -> Command:
    """A stranger who presses a button is told why it does not count."""

    def run(tx: Tx, arrival: Arrival, argument: str) -> str:
        def act(number: int, text: str) -> str:
            return answers.answer(tx, arrival, number, choice, text)

        return answers.on_question(tx, arrival, argument, act, number_first=bool(choice))

    return Command(name, purpose, run, for_strangers=True)


def _about(
    use: Callable[[Tx, Arrival, Task, str], str], tx: Tx, arrival: Arrival, argument: str
) -> str:
    def act(number: int, text: str) -> str:
        try:
            question = questions.find(tx, arrival.team.crew, number, answers.answerer(arrival))
            return use(tx, arrival, question, text)
        except CrewgateError as refusal:
            return str(refusal)

    return answers.on_question(tx, arrival, argument, act, number_first=True)


def _ask(tx: Tx, arrival: Arrival, question: Task, text: str) -> str:
    crew = arrival.team.crew
    questions.require_open(crew, question)
    if not text.strip():
        return crew.say(_ASK_WHAT, id=question.id)
    who = answers.answerer(arrival)
    if not who.is_in(questions.address_of(question)):  # the operator can then decide here too
        questions.post_card(tx, crew, question, arrival.address)
    is_approver = questions.may_answer(crew, question, who)
    discussions.start(tx, arrival, question, text, is_approver=is_approver)
    return ""


def _details(tx: Tx, arrival: Arrival, question: Task, _: str) -> str:
    whole = questions.whole_text(question)
    discussions.keep_open(tx, arrival, question)
    if len(whole) > MAX_DETAILS and arrival.address.on_platform:
        return arrival.team.crew.say(_TOO_LONG, id=question.id, count=len(whole))
    return whole


COMMANDS = [
    _answering("approve", APPROVED, Phrase("Approve what is waiting", "批准待审事项")),
    _answering("reject", REJECTED, Phrase("Reject it, with your reasons", "拒绝，可附理由")),
    _answering(
        "revise", REVISE, Phrase("Send it back, with what to change", "退回，并说明要改什么")
    ),
    _answering("answer", "", Phrase("Answer an agent's question", "回答成员的提问")),
    Command(
        "ask", Phrase("Ask about it before you decide", "决定之前先提问"), partial(_about, _ask)
    ),
    Command(
        "details",
        Phrase("Show all of what is waiting", "显示待审事项的全部内容"),
        partial(_about, _details),
    ),
]
