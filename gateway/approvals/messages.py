"""Decides what a message means for an open question: an answer, a question about it, or nothing."""

import re
from dataclasses import dataclass

from crewgate.message import LOCAL
from crewgate.phrases import Phrase, Reason
from gateway.approvals import answer_attachments, answers, discussions, revisions
from gateway.approvals.discussions import Discussion
from gateway.core.intake.arrivals import Arrival
from orchestration import questions
from orchestration.payloads import QuestionPayload
from orchestration.verdicts import FROM_PEOPLE, read_verdict
from routing.bindings import RoutingDecision
from store import awaited_questions, history, tasks, transcript
from store.sql import Tx
from store.tasks import Task

_ANSWER = "answer"
_MAX_GUESSES = 3
_LOOK_BACK = 30
_LABELLED = re.compile(r"\W*\w+\W*[:：]")  # "REVISE: could it be shorter?" is a verdict
_ACKNOWLEDGES = re.compile(r"\W*(?:ok|好)", re.IGNORECASE)  # may only say "I have read it"
_AGREES = re.compile(r"\W*同意")  # as much a "yes" as an "approve"
_STAYS_OPEN = Phrase(
    "Approval {id} is still open. `/approve {id}` or `/reject {id}` decides it.",
    "审批 {id} 仍在等待。发送 `/approve {id}` 即批准，`/reject {id}` 即拒绝。",
)
_NOT_TAKEN = Phrase(
    "That may have been meant for something else, so approval {id} is still open. To decide it, "
    "send `/approve {id}` or `/reject {id}`.",
    "这句话可能另有所指，因此审批 {id} 仍在等待。如要决定，请发送 `/approve {id}` 或 `/reject {id}`。",
)


@dataclass(frozen=True, slots=True)
class _Lead:
    """How what was said just before a message leads back to an approval."""

    discussion: Discussion | None = None  # none: by its card
    is_clear: bool = True  # a mere "yes" could mean nothing else


def take(tx: Tx, arrival: Arrival) -> RoutingDecision | None:
    for copy in arrival.copies:  # another of our bots has dealt with it
        if copy.tier == _ANSWER:
            return RoutingDecision((), _ANSWER, Reason.verbatim(copy.why))
    message = arrival.inbound
    if message.album and (question := answer_attachments.add_to_album(tx, arrival)):
        return _taken(question)
    mentions_someone = any(each.id != each.label for each in message.mentions)
    if mentions_someone and not (message.mentions_bot or arrival.replied):  # "@Eve yes"
        return None
    awaited = _awaited(tx, arrival)
    if arrival.replied:
        return _take_reply(tx, arrival, arrival.replied)
    in_reply = message.reply_to not in ("", arrival.address.thread)
    return _take_plain(tx, arrival, awaited) if awaited and not in_reply else None


def _awaited(tx: Tx, arrival: Arrival) -> list[Task]:
    """The open questions that this message follows. A reason stays awaited until it is given."""
    found = (tasks.get(tx, number) for number in awaited_questions.take(tx, *arrival.rooms))
    awaited = [each for each in found if each and questions.is_open(each)]
    speaker = (
        {arrival.inbound.sender.id} if arrival.text.strip() else set()
    )  # not by a bare picture
    for each in awaited:
        if revisions.awaited_from(tx, each) - speaker:
            awaited_questions.add(tx, arrival.address.room, each.id)
    return awaited


def _take_reply(tx: Tx, arrival: Arrival, replied: transcript.Message) -> RoutingDecision | None:
    question = answers.replied_question(tx, arrival)
    if question is None:
        return None
    is_open, is_card = questions.is_open(question), replied.task == question.id
    if not QuestionPayload.of(question).choices:  # once answered, it is an afterthought
        return _answer(tx, arrival, question) if is_open and is_card else None
    verdict = _verdict(arrival, question)
    if not is_open:
        return _answer(tx, arrival, question) if verdict and is_card else None
    if is_card and revisions.was_asked(arrival, question) and arrival.text:
        return _answer(tx, arrival, question)
    discussion = None if is_card else discussions.behind(tx, replied)
    is_clear = is_card or _is_clear(arrival, discussion, replied)
    if verdict and (is_clear or _is_explicit(arrival, question)):
        return _answer(tx, arrival, question)
    if verdict:
        arrival.answer(tx, arrival.team.crew.say(_NOT_TAKEN, id=question.id))
    return _discuss(tx, arrival, question, discussion.guesses if discussion else 0)


def _take_plain(tx: Tx, arrival: Arrival, awaited: list[Task]) -> RoutingDecision | None:
    crew, who = arrival.team.crew, answers.answerer(arrival)
    theirs = [
        each
        for each in awaited
        if questions.may_answer(crew, each, who) and not _is_for_another(tx, arrival, each)
    ]
    if not (theirs and arrival.text.strip()):
        return None
    for each in theirs:
        if arrival.inbound.sender.id in revisions.awaited_from(tx, each):
            return _answer(tx, arrival, each)
    if len(theirs) > 1:
        if not any(_verdict(arrival, each) for each in theirs):
            return None
        arrival.answer(tx, answers.which(arrival, theirs))
        return _taken(theirs[-1])
    if QuestionPayload.of(question := theirs[0]).choices:
        return _after_approval(tx, arrival, question)
    if _is_private(arrival) and not (
        arrival.inbound.attachments or _ends_in_question(arrival.text)
    ):
        answers.answer(tx, arrival, question.id, "", arrival.text)  # the agent will respond
        return _taken(question)
    return None


def _is_for_another(tx: Tx, arrival: Arrival, question: Task) -> bool:
    """Whether it names an agent, or mentions an agent's own bot, that the question is not from."""
    router, message = arrival.team.crew.router, arrival.inbound
    named = {each.id for each in router.names.mentioned_in(arrival.text)}
    bot = message.address.channel, message.address.account
    if (
        message.mentions_bot
        and bot in router.owners
        and bot[1] != questions.address_of(question).account
    ):
        named.add(router.owners[bot])
    author = discussions.author_of(tx, question)
    return bool(named - {author.agent if author else None})


def _after_approval(tx: Tx, arrival: Arrival, question: Task) -> RoutingDecision | None:
    say, lead = arrival.team.crew.say, _lead_to(tx, arrival, question)
    if not arrival.inbound.attachments and _verdict(arrival, question):
        if lead and (lead.is_clear or _is_explicit(arrival, question)):
            return _answer(tx, arrival, question)
        arrival.answer(tx, say(_NOT_TAKEN, id=question.id))
        return None
    guesses = lead.discussion.guesses + 1 if lead and lead.discussion else 1
    names_author = bool(arrival.team.crew.router.names.mentioned_in(arrival.text))
    is_for_us = _is_private(arrival) or arrival.inbound.mentions_bot or names_author
    if not (lead and is_for_us) or guesses > _MAX_GUESSES:
        return None
    if guesses == 1 and not arrival.copies:
        arrival.answer(tx, say(_STAYS_OPEN, id=question.id))
    author = discussions.author_of(tx, question)
    in_mid_stage = author and author.state in tasks.OPEN and author.origin.project
    if names_author or in_mid_stage:
        return _discuss(tx, arrival, question, guesses)
    discussions.keep_open(tx, arrival, question, guesses)
    arrival.preface = discussions.preface(question)  # for whoever would have had the message
    return None


def _lead_to(tx: Tx, arrival: Arrival, question: Task) -> _Lead | None:
    """None if the chat has spoken of something else since."""
    rows: list[transcript.Message] = []
    for room in arrival.rooms:
        rows += history.room_messages(tx, room, arrival.message, _LOOK_BACK, questions.QUESTION)[0]
    rows.sort(key=lambda row: -row.id)
    routine = {question.request, *(row.request for row in rows if row.role == "command")}
    for row, earlier in zip(rows, [*rows[1:], None], strict=False):
        if row.task == question.id:
            other = earlier and earlier.role == "agent" and earlier.request != question.request
            return _Lead(is_clear=not (earlier and other and _asks(earlier.text)))
        if (discussion := discussions.behind(tx, row)) and discussion.question == question.id:
            is_theirs = discussion.sender == arrival.inbound.sender.id
            return _Lead(discussion, is_theirs and _is_clear(arrival, discussion, row))
        is_status = row.role == "notice" and (row.extras.slot or row.request in routine)
        if not (is_status or row.role in ("command", "unheard")):
            return None
    return None


def _is_clear(arrival: Arrival, discussion: Discussion | None, last: transcript.Message) -> bool:
    """Not if the talk may have moved on, or the agent has asked something of its own."""
    if last.role == "agent" and (_asks(last.text) or _ACKNOWLEDGES.match(arrival.text)):
        return False
    return discussion is not None and discussions.is_on_topic(discussion, last)


def _verdict(arrival: Arrival, question: Task) -> str | None:
    text = arrival.text
    if _ends_in_question(text) and not _LABELLED.match(text):
        return None
    return read_verdict(text, QuestionPayload.of(question).choices, FROM_PEOPLE)


def _is_explicit(arrival: Arrival, question: Task) -> bool:
    """As "approve" is, and "yes" or "no" is not."""
    verdict = read_verdict(arrival.text, QuestionPayload.of(question).choices)
    return verdict is not None and not _AGREES.match(arrival.text)


def _ends_in_question(text: str) -> bool:
    return text.rstrip().endswith(("?", "？"))


def _asks(text: str) -> bool:
    """Whether an agent's last line has a question in it. A link's query is none."""
    return bool(re.search(r"[?？](?![\w=&])", text.rstrip().rpartition("\n")[2]))


def _is_private(arrival: Arrival) -> bool:
    return arrival.address.kind == "direct" or arrival.address.channel == LOCAL


def _answer(tx: Tx, arrival: Arrival, question: Task) -> RoutingDecision:
    if notice := answers.answer(tx, arrival, question.id, "", arrival.text, quietly=True):
        arrival.answer(tx, notice)
    return _taken(question)


def _discuss(tx: Tx, arrival: Arrival, question: Task, guesses: int) -> RoutingDecision:
    is_approver = questions.may_answer(arrival.team.crew, question, answers.answerer(arrival))
    decision = discussions.start(
        tx, arrival, question, arrival.text, is_approver=is_approver, guesses=guesses
    )
    return _taken(question, decision.agents) if decision.agents else decision


def _taken(question: Task, agents: tuple[str, ...] = ()) -> RoutingDecision:
    why = Reason(f"it replies to question {question.id}", f"它回复的是问题 {question.id}")
    return RoutingDecision(agents, _ANSWER, why)
