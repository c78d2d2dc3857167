"""Gives an agent at work the messages and notes that come for it, between two of its steps.

A message stays a task of its own until the commit that writes it into the work's journal. So it is
given once, and if the work ends first, it simply starts the next turn.
"""

import asyncio
from collections.abc import Sequence

from agents.compaction import bytes_in
from agents.journal import Journal
from agents.models.omissions import TextSpan
from agents.silence import without_silence
from crewgate.phrases import Phrase
from orchestration.crew import Crew
from orchestration.ownership import may_control
from orchestration.turn_input import message_share, with_speaker
from orchestration.wait_notices import WAIT_SLOT
from orchestration.workflows import corrections
from orchestration.workflows.state import Run
from store import outbox, receipts, runs, tasks, turn_notes
from store.journal_entries import ResponseEntry, SteeringEntry
from store.lanes import CHAT
from store.outbox import Post
from store.sql import Tx
from store.tasks import TURN, Task, TurnPayload
from store.tasks.records import lane_of

FETCH_SECONDS = 30.0  # the longest that a turn waits for a message's attachments
_POLL_SECONDS = 0.02

_HEADING = (
    "[This came while you work. Where it differs from what you were asked, it wins. Go on with the "
    "work unless it says otherwise. Answer any question in it briefly, beside your next tool call: "
    "a reply without one is your final answer.]\n"
)
_ANSWER_HELD = "\n[Your last answer was not passed on. When you are done, give one in full.]"
_NEWER_ABOVE = (
    "While this turn waited, the conversation went on: the exchanges just before this turn's "
    "request are newer than it. Where its sender changed the request there, follow the change."
)
_OUT_OF_REACH = (
    "[Apart from this turn, you are at work on someone else's project here. Nothing said now reaches "
    "that work. If this is meant for it, say that only whoever asked for it or an admin can change it.]"
)
_REACHED = Phrase(
    "{who} has your message, in the work under way.", "{who} 已在当前工作中收到你的消息。"
)
_HELD = Phrase(
    "{who}'s work here is waiting, and gets your message when it goes on. /status says for what.",
    "{who} 在这里的工作正在等待，继续时会收到你的消息。发送 /status 查看原因。",
)
_JOINED = Phrase(
    "; it joined {who}'s work on request {request}", "；已并入 {who} 正在处理的请求 {request}"
)


def hold_for_work(tx: Tx, crew: Crew, message: Task, around: Sequence[Task]) -> bool:
    """Keep a message from starting a turn if its agent is at work for it in another conversation."""
    if not _steers(message) or not (work := _work_for(tx, crew, message, around)):
        return False
    if work.waits_for and message.attempt.held_for != work.id:
        _tell_sender(tx, message, crew.say(_HELD, who=crew.config.label_of(work.agent)))
    message.attempt.held_for = work.id
    tasks.save(tx, message)
    tasks.wait(tx, message, "next step")
    return True


def out_of_reach(crew: Crew, message: Task, around: Sequence[Task]) -> str:
    """Else the agent says "noted" to a correction that its work for someone else never gets."""
    works = (each for each in around if each.kind == TURN and each.origin.project)
    others = [each for each in works if not may_control(crew, message.origin, each.origin)]
    return _OUT_OF_REACH if others and TurnPayload.of(message).steers else ""


def order_hint(journal: Journal) -> str:
    """A turn that resumes is shown after those that ran meanwhile, which hides what is newer."""
    first = next((entry.id for entry in journal.this_turn()), journal.last_id)
    others = (e for e in journal.entries if e.id > first and e.task != journal.task.id)
    return _NEWER_ABOVE if any(others) else ""


class TurnSteering:
    def __init__(self, crew: Crew, journal: Journal) -> None:
        self._crew, self._journal, self._task = crew, journal, journal.task
        self._too_slow: set[int] = set()  # messages whose attachments it no longer waits for
        self._outage_at = journal.last_id if journal.task.attempt.parked else None

    async def is_waiting(self) -> bool:
        return await self._journal.commit(self._has_news)

    def holds_answer(self, tx: Tx, text: str) -> bool:
        """Whether to ask the model again first: others would act on an answer that is out of date.

        A reply to people is just posted, and the message starts the next turn.
        """
        if self._task.parent is not None or self._crew.router.names.mentioned_in(text):
            return self._has_news(tx)
        is_plain = self._task.turn == 1 and len(self._journal.this_turn()) <= 2
        return not is_plain and bool(turn_notes.waiting(tx, self._task))

    async def deliver(self) -> None:
        journal = self._journal
        is_answered = isinstance(journal.entries[-1], ResponseEntry)
        if journal.last_id == self._outage_at and not is_answered:
            return  # the model may still be away, and the sender must not be told that it has read
        entries, fetching = await journal.commit(self._take, True)
        if fetching:
            try:
                async with asyncio.timeout(FETCH_SECONDS):
                    while await journal.store.read(_any_fetching, fetching):
                        await asyncio.sleep(_POLL_SECONDS)
            except TimeoutError:
                self._too_slow.update(fetching)
            entries, _ = await journal.commit(self._take, False)
        journal.entries += entries
        self._task.attempt.joined += tuple(each for entry in entries for each in entry.joined)

    def answer(self, text: str, *, is_last: bool = False) -> None:
        turn, task = self._journal.this_turn(), self._task
        responses = [entry.id for entry in turn[:-1] if isinstance(entry, ResponseEntry)]
        since = max(responses, default=0)
        new = [e for e in turn if isinstance(e, SteeringEntry) and e.joined and e.id > since]
        if new and (text := without_silence(text, heartbeat=False)):
            self._journal.later(_post_answer, self._crew, task, new[-1].joined[-1], text, is_last)

    def _has_news(self, tx: Tx) -> bool:
        return bool(self._messages(tx) or turn_notes.waiting(tx, self._task))

    def _messages(self, tx: Tx) -> list[Task]:
        found = _messages_for(tx, self._crew, self._task)
        return [each for each in found if each.kind == TURN or each.id not in self._too_slow]

    def _take(self, tx: Tx, may_fetch: bool) -> tuple[list[SteeringEntry], list[int]]:
        """The entries that it wrote; or else the messages whose attachments it sent for."""
        crew, messages = self._crew, self._messages(tx)
        unfetched = [each for each in messages if each.kind != TURN]
        if unfetched and may_fetch:
            for each in unfetched:
                tasks.run_beside_lane(tx, each)
            return [], [each.id for each in unfetched]
        entries = [_note_entry(text) for text in turn_notes.take(tx, self._task)]
        if ready := messages[: messages.index(unfetched[0])] if unfetched else messages:
            entries.append(_join(tx, crew, self._task, ready))
        last = self._journal.this_turn()[-1]
        if entries and isinstance(last, ResponseEntry):
            entries[-1].text += _ANSWER_HELD
        for entry in entries:
            self._journal.write(tx, entry)
        return entries, []


def _steers(task: Task) -> bool:
    return not task.turn and TurnPayload.of(task).steers


def _messages_for(tx: Tx, crew: Crew, work: Task) -> list[Task]:
    if work.parent is None and not TurnPayload.of(work).steers:
        return []
    messages = [each for each in tasks.unanswered(tx, work) if _steers(each)]
    loose = next((each for each in messages if each.state != "waiting"), None)
    works = [each for each in tasks.around(tx, loose) if each.id != work.id] if loose else []

    def is_for_this_work(message: Task) -> bool:
        if message.state == "waiting":
            return message.attempt.held_for == work.id
        return _work_for(tx, crew, message, [work, *works]) is work

    return list(filter(is_for_this_work, messages))


def _work_for(tx: Tx, crew: Crew, message: Task, others: Sequence[Task]) -> Task | None:
    """The sender's own work before anyone else's, then one that has begun, then the latest."""
    sender = message.origin.sender

    def rank(work: Task) -> tuple[bool, int, int]:
        is_own = bool(sender and work.origin.sender and work.origin.sender.id in sender.ids)
        return is_own, work.mid_turn, work.id

    under_way = (each for each in others if each.kind == TURN and (each.mid_turn or each.parent))
    best_first = sorted(under_way, key=rank, reverse=True)
    return next((work for work in best_first if _may_join(tx, crew, message, work)), None)


def _may_join(tx: Tx, crew: Crew, message: Task, work: Task) -> bool:
    if not may_control(crew, message.origin, work.origin):
        return False
    # Their own, or passed on by the agent that they wrote to since the work began.
    is_theirs = message.parent is None or (
        len(message.origin.chain) == 1 and message.parent > work.id
    )
    is_from_a_person = is_theirs and message.request != work.request  # else it began the work
    is_for_a_person = work.parent is not None and work.origin.source.startswith(CHAT)
    if work.lane == lane_of(message.agent, message.conversation):
        # A turn that waits has left the lane. The message gets the next, with the same history.
        is_asked_for = is_from_a_person and (TurnPayload.of(work).steers or is_for_a_person)
        is_under_way = bool(work.mid_turn) and work.state in ("ready", "running")
        return is_asked_for and is_under_way and work.conversation == message.conversation
    if work.parent is not None and (key := runs.key_of(tx, work.origin.project)):
        run = Run.read(tx, key)
        return run.is_board or not run.given.is_unattended
    return is_from_a_person and is_for_a_person


def _any_fetching(tx: Tx, ids: list[int]) -> bool:
    found = filter(None, (tasks.get(tx, each) for each in ids))
    return any(task.kind != TURN and task.state in tasks.OPEN for task in found)


def _note_entry(text: str) -> SteeringEntry:
    return SteeringEntry(text, spans=[TextSpan("remark", 0, len(text), "crewgate")])


def _join(tx: Tx, crew: Crew, claim: Task, messages: Sequence[Task]) -> SteeringEntry:
    """As many as fit one step. Each ends when the work does."""
    work = tasks.get(tx, claim.id) or claim  # a copy, since the transition may be run again
    who, share = crew.config.label_of(work.agent), message_share(crew, work)
    entry, last_from = SteeringEntry(_HEADING), {}
    for message in messages:
        name = message.origin.sender.name if message.origin.sender else ""
        is_named = message.origin.address.kind == "group" or message.parent is not None
        text = message.input if is_named else with_speaker(name, message.input)
        if entry.joined and bytes_in([entry.text, text]) > share:
            break
        entry.text += "\n\n" if entry.joined else ""
        images, start = TurnPayload.of(message).images, len(entry.text)
        entry.text += text
        entry.spans = [*entry.spans, TextSpan("remark", start, len(entry.text), name, len(images))]
        entry.images = [*entry.images, *images]
        entry.joined = [*entry.joined, message.id]
        tasks.join(tx, message, work)
        if message.message:
            earlier = TurnPayload.of(message).earlier_parts
            entry.messages = [*entry.messages, *earlier, message.message]
            why = crew.say(_JOINED, who=who, request=work.request)
            receipts.add_to_why(tx, message.message, why)
        last_from[message.origin.source] = message
    entry.text += crew.toolbox.remarks(crew.config.by_id[work.agent], entry.text)
    corrections.record(tx, work, entry.joined[0])
    for message in last_from.values():
        _tell_sender(tx, message, crew.say(_REACHED, who=who))
    return entry


def _tell_sender(tx: Tx, message: Task, text: str) -> None:
    origin = message.origin
    slot = "" if origin.address.on_platform else f"{WAIT_SLOT}{tasks.new_id()}"
    outbox.add(tx, Post(origin.address, text, reply_to=origin.asked_in, slot=slot), message)


def _post_answer(tx: Tx, crew: Crew, work: Task, message: int, text: str, is_last: bool) -> None:
    if is_last and TurnPayload.of(work).step and corrections.board_of(tx, work):
        return  # the board posts a stage's answer
    origin, name = (tasks.get(tx, message) or work).origin, crew.config.label_of(work.agent)
    outbox.add(tx, Post(origin.address, text, work.agent, name, reply_to=origin.asked_in), work)
