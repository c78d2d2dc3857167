"""Notes the files that come with an answer. `gateway/attachments/answer_files.py` fetches them."""

from dataclasses import replace

from crewgate.message import Attachment, Inbound
from gateway.approvals import revisions
from gateway.core.intake.arrivals import Arrival
from orchestration.payloads import AnswerFiles, QuestionPayload
from store import kv, tasks
from store.sql import Tx
from store.tasks import Task

_ANSWERED_BY = kv.Namespace("album answers", int, expires=True)  # within a room: its question


def of_answer(tx: Tx, arrival: Arrival, question: Task) -> AnswerFiles | None:
    message = arrival.inbound
    if not (found := (*revisions.posted_files(tx, arrival, question), *attached(message))):
        return None
    if message.album:
        _ANSWERED_BY.within(arrival.address.room).put(tx, message.album, question.id)
    return AnswerFiles(arrival.address, arrival.message, found, message.album)


def add_to_album(tx: Tx, arrival: Arrival) -> Task | None:
    """The question that an earlier item of this album answered, if that still waits for the rest."""
    message = arrival.inbound
    number = _ANSWERED_BY.within(arrival.address.room).get(tx, message.album)
    if not (number and (question := tasks.get(tx, number))):
        return None
    tx.lock(question.room)
    question = tasks.get(tx, number) or question
    asked = QuestionPayload.of(question)
    if not (question.state == "ready" and asked.files and asked.files.album == message.album):
        return None
    files = replace(asked.files, attachments=asked.files.attachments + attached(message))
    replace(asked, files=files).put_in(question)
    tasks.save(tx, question)
    return question


def attached(message: Inbound) -> tuple[Attachment, ...]:
    own = (each for each in message.attachments if each.kind != "quote")
    return tuple(replace(each, account=message.address.account) for each in own)
