"""A person who asks an agent a question gets words back, even if its model chooses silence."""

import re

from agents.silence import is_silence
from agents.turn import Reply, Suspended, Turn
from crewgate.phrases import Phrase
from orchestration.crew import Crew
from orchestration.idle_mentions import run_checking_mentions
from store import outbox, receipts, transcript
from store.journal_entries import RepairEntry, ResponseEntry, of_type
from store.outbox import Post
from store.sql import Tx
from store.tasks import Task, TurnPayload

_ASKS = re.compile(r"[?？](?![A-Za-z0-9=&])|[吗呢]\W*\Z")  # a link's query is no question
_ANSWER_IT = (
    "[That question was put to you, and NO_REPLY would leave the person waiting. "
    "Answer it, or say briefly why you cannot.]"
)
_NO_ANSWER = Phrase(
    "{who} gave no answer (request {request}).", "{who} 没有作答（请求 {request}）。"
)


async def run_insisting(crew: Crew, turn: Turn, *, resumed: bool) -> Reply | Suspended:
    """Run the turn. Silence in answer to a question is given back, once."""
    first, history = await run_checking_mentions(crew, turn, resumed=resumed), turn.journal
    if not isinstance(first, Reply) or first.scripted or not is_silence(first.text):
        return first
    entries = history.this_turn()
    steps = max((each.step for each in of_type(ResponseEntry, entries)), default=0)
    was_told = any(each.text == _ANSWER_IT for each in of_type(RepairEntry, entries))
    if was_told or steps >= crew.config.limits.steps_per_turn:
        return first
    if not await history.store.read(_owes_an_answer, crew, history.task):
        return first
    history.add(RepairEntry(_ANSWER_IT))
    await history.flush()
    return await run_checking_mentions(crew, turn, resumed=False)


def tell_if_unanswered(tx: Tx, crew: Crew, task: Task) -> int | None:
    """For a turn that ends with nothing to post. Returns the notice's id."""
    if not _owes_an_answer(tx, crew, task):
        return None
    text = crew.say(_NO_ANSWER, who=crew.config.label_of(task.agent), request=task.request)
    return outbox.add(tx, Post(task.origin.address, text, reply_to=task.origin.asked_in), task)


def _owes_an_answer(tx: Tx, crew: Crew, task: Task) -> bool:
    """Not for thanks, for talk that it only overhears, or once a tool or teammate has answered."""
    if not (task.parent is None and task.message and TurnPayload.of(task).speaks):
        return False
    asked = transcript.asking(tx, task.request, task.message)
    if not (asked and asked.role == "person" and _ASKS.search(asked.text)):
        return False
    posts = transcript.of_request(tx, task.request, task.message)
    if any(each.role in ("agent", "notice") and not each.extras.slot for each in posts):
        return False
    if not crew.config.overhears(task.origin.address):
        return True
    return any(each.tier in ("mention", "reply") for each in receipts.of_message(tx, asked.id))
