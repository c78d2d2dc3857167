"""A recalled message is shown to no more agents. A turn that has begun with it goes on."""

from crewgate.message import Recall
from crewgate.phrases import Reason
from gateway.core.intake import utterances
from gateway.core.intake.arrivals import FETCH_ATTACHMENTS
from gateway.core.intake.parts import PartsPayload, input_of, payload_of
from gateway.team.loading import Team
from orchestration.payloads import FetchPayload
from routing.bindings import RoutingDecision
from store import receipts, search_index, tasks, transcript
from store.sql import Tx
from store.tasks import TURN, Task, TurnPayload

RECALLED = RoutingDecision((), "recalled", Reason("it was recalled", "消息已被撤回"))


def accept(tx: Tx, team: Team, recall: Recall) -> None:
    address, why = recall.address, team.crew.say(RECALLED.why)
    tx.lock(address.room)
    if not (receipt := receipts.find(tx, address, recall.id)):
        # It has overtaken its message, which will now be taken for a redelivery.
        receipts.add(tx, address, recall.id, sender="", tier=RECALLED.tier, why=why)
        return
    if not (message := receipt.message):
        return
    tx.lock(receipt.room)
    said = transcript.asking(tx, "", message)
    if not (said and transcript.recall(tx, message)):
        return
    search_index.forget(tx, message, said.text)
    utterances.forget(tx, receipt.room, receipt.sender, message)
    receipts.set_tier(tx, message, RECALLED.tier)  # for our other bots' copies, which may yet come
    for task in tasks.open_in(tx, receipt.room):
        has_it = message in (task.message, *(p.message for p in PartsPayload.of(task).parts))
        has_begun = task.turn or task.attempt.joined_to
        if has_it and task.agent and task.parent is None and not has_begun:
            _take_out(tx, task, message, why)


def _take_out(tx: Tx, task: Task, message: int, why: str) -> None:
    parts = tuple(part for part in PartsPayload.of(task).parts if part.message != message)
    if not any(part.asks for part in parts):
        tasks.end(tx, task, "done", why)  # what is "stopped" could be retried
        receipts.amend(tx, task.message or message, "", why)
        return
    task.input = input_of(parts, task.origin)
    FetchPayload(attachments=(), fetch_with="", has_text=True).put_in(task)  # if no file is left
    steers = TurnPayload.of(task).steers
    payload_of(parts, task.origin, task.message, steers=steers).put_in(task)
    PartsPayload(parts=parts).put_in(task)
    kind = FETCH_ATTACHMENTS if task.kind == TURN else task.kind
    tasks.reassign(tx, task, task.agent, kind, task.lane)
