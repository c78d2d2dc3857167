"""Revise with no reason asks what to change, and that person's next words are the reason."""

from dataclasses import replace

from crewgate.message import Attachment
from crewgate.phrases import Phrase
from gateway.core.intake.arrivals import Arrival
from gateway.core.intake.utterances import POSTED, files_in
from orchestration.approvers import Mentions
from orchestration.payloads import QuestionPayload
from store import awaited_questions, outbox, tasks
from store.outbox import Post
from store.sql import Tx
from store.tasks import Task

WAIT_SECONDS = 3600  # after that, only a reply gives the reason

_WHAT = Phrase(
    "What should change? Reply, or send `/revise {id} …`",
    "需要修改什么？请直接回复，或发送 `/revise {id} …`",
)


def ask_what_to_change(tx: Tx, arrival: Arrival, question: Task) -> None:
    """The question is locked, and open to this person."""
    asked, crew, address = QuestionPayload.of(question), arrival.team.crew, arrival.address
    revisers = dict(asked.revisers) | {arrival.inbound.sender.id: tx.steady}
    replace(asked, revisers=(*revisers.items(),)).put_in(question)
    tasks.save(tx, question)
    for earlier in filter(
        None, (tasks.get(tx, n) for n in awaited_questions.take(tx, *arrival.rooms))
    ):
        if awaited_from(tx, earlier) - {arrival.inbound.sender.id}:  # this is their only one now
            awaited_questions.add(tx, address.room, earlier.id)
    awaited_questions.add(tx, address.room, question.id)
    mentions = Mentions()
    if address.kind == "group" and address.on_platform:
        mentions.add(crew, address.channel, arrival.inbound.sender)
    text = f"{mentions.text} {crew.say(_WHAT, id=question.id)}".strip()
    outbox.add(tx, mentions.put_in(Post(address, text)), question)


def was_asked(arrival: Arrival, question: Task) -> bool:
    return arrival.inbound.sender.id in dict(QuestionPayload.of(question).revisers)


def posted_files(tx: Tx, arrival: Arrival, question: Task) -> list[Attachment]:
    """The pictures and files that they posted after they were asked what to change."""
    sender = arrival.inbound.sender.id
    if (since := dict(QuestionPayload.of(question).revisers).get(sender)) is None:
        return []
    posted = POSTED.within(arrival.address.room).get(tx, sender) or []
    ours = (each for each in posted if each.account == arrival.inbound.address.account)
    return [file for each in ours if each.at >= since for file in files_in(each.part.attachments)]


def awaited_from(tx: Tx, question: Task) -> set[str]:
    """The ids of those whose next message is the reason."""
    revisers = QuestionPayload.of(question).revisers
    return {sender for sender, since in revisers if tx.steady - since < WAIT_SECONDS}
