"""Makes one turn of messages that are one utterance, and adds the files that it points at.

A message that promises more, such as a bare picture, starts a task that waits (`gathering.py`). The
sender's next message ends that task and starts another with the parts of both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from crewgate.message import Attachment
from crewgate.phrases import Phrase, Reason
from gateway.core.intake import gathering
from gateway.core.intake.arrivals import Arrival
from gateway.core.intake.groups import ADDRESSED, FOR_ANOTHER
from gateway.core.intake.parts import Part, PartsPayload
from routing.bindings import RoutingDecision
from routing.router import MessageContext
from store import kv, receipts, tasks, transcript
from store.sql import Tx

WAIT_FOR_WORDS = 3.0  # after a picture or file that came with none
WAIT_FOR_REST = 1.0  # of what the platform delivers in pieces
POINTING_SECONDS = 300.0  # how long ago "this" may have been posted
MAX_PARTS = 30
_MOST_QUICK_ANSWERS = 10  # to a question, before its files have arrived

_CONTINUES = Reason("it continues its sender's last message", "它接着发送者的上一条消息")
_GOES_ON = Phrase("continued in request {request}", "已并入请求 {request}")


@dataclass(frozen=True, slots=True)
class Posted:
    """One bot's copy of a message that a later one may continue or point at."""

    part: Part
    account: str
    request: str
    typed: str  # its text without native mentions
    album: str
    at: float  # this and the next are on the steady clock
    until: float  # a message before then continues it
    first: int  # the message that began its utterance
    agents: tuple[str, ...]
    tier: str
    for_another_bot: bool
    taken_by: int = 0  # the last message whose task has this one's files
    closed_by: int = 0  # after that message, "this" means something else


POSTED = kv.Namespace("posted", list[Posted], expires=True)  # within a room, by sender


def files_in(attachments: Sequence[Attachment]) -> tuple[Attachment, ...]:
    return tuple(each for each in attachments if each.kind in ("image", "file", "forward"))


def forget(tx: Tx, room: str, sender: str, message: int) -> None:
    """The recalled message keeps its place, empty: its request may hold the parts before it."""
    posted = POSTED.within(room).get(tx, sender) or []
    for place, each in enumerate(posted):
        if each.part.message == message:
            posted[place] = replace(each, part=Part(message), typed="")
        elif each.closed_by == message:
            posted[place] = replace(each, closed_by=0)
    if posted:
        POSTED.within(room).put(tx, sender, posted)


class Utterance:
    """An arriving message with what its sender posted just before. Call `route` first, `save` last."""

    def __init__(
        self, tx: Tx, arrival: Arrival, situation: MessageContext, stored: list[Posted]
    ) -> None:
        self._tx, self._arrival, self._situation = tx, arrival, situation
        self._account = arrival.inbound.address.account
        self._namespace = POSTED.within(arrival.address.room)
        self._stored = stored
        start = self._stored and transcript.start_of(
            transcript.conversation(tx, arrival.address.room)
        )
        self._posted = [
            each
            for each in self._stored
            if tx.steady - each.at < POINTING_SECONDS and each.part.message > (start or 0)
        ]
        self._earlier = [
            each
            for each in self._posted
            if each.part.message < arrival.message and not 0 < each.closed_by < arrival.message
        ]
        self._begun: list[Posted] = []  # the messages that this one continues
        self.waiting: list[tasks.Task] = []  # their tasks, if those have not gone on

    def route(self, alone: RoutingDecision) -> RoutingDecision:
        """Who answers the whole utterance, given who would answer this message `alone`."""
        ours = [each for each in self._earlier if each.account == self._account]
        if not ours:
            return self._after_question(alone) or alone
        last, situation = ours[-1], self._situation
        begun = [each for each in ours if each.first == last.first]
        held = gathering.waiting(self._tx, last.request)
        held = [task for task in held if task.agent in last.agents]
        if len(begun) >= MAX_PARTS or not self._continues(last, alone, bool(held)):
            for task in held:
                gathering.release(self._tx, task)
            return alone
        self._begun, self.waiting = begun, held
        named = alone.agents if alone.tier in ADDRESSED else ()
        if last.tier in ADDRESSED:
            return RoutingDecision(tuple(dict.fromkeys(last.agents + named)), last.tier, _CONTINUES)
        if named or situation.for_our_other_bot:
            return alone
        if last.for_another_bot:
            return FOR_ANOTHER
        text = "\n".join([*(each.typed for each in begun), self._arrival.text]).strip()
        situation = replace(situation, woken=situation.woken or bool(last.agents))
        return self._arrival.team.crew.router.decide(self._arrival.place, text, situation)

    @property
    def seconds_to_wait(self) -> float:
        message = self._arrival.inbound
        if not message.address.on_platform:  # the console and the API send all parts at once
            return 0
        has_words = self._arrival.text or any(each.typed for each in self._begun)
        if files_in(message.attachments) and not has_words and not message.reply_to:
            return WAIT_FOR_WORDS
        adds_a_file = self._begun and files_in(message.attachments) and not self._arrival.text
        return WAIT_FOR_REST if message.album or message.piece or adds_a_file else 0

    def take_parts(self, own: Part, decision: RoutingDecision) -> list[Part]:
        """All that the decision's agents are to be given. The tasks that waited for it end."""
        tx, parts = self._tx, {own.message: own}
        for task in self.waiting:
            parts |= {part.message: part for part in PartsPayload.of(task).parts}
            tasks.end(
                tx,
                task,
                "done",
                self._arrival.team.crew.say(_GOES_ON, request=self._arrival.request),
            )
        for each in self._earlier:
            given = receipts.of_message(tx, each.taken_by) if each.taken_by else ()
            have_it = {agent for receipt in given for agent in receipt.agents}
            if have_it and (decision.llm or have_it >= set(decision.agents)):
                continue
            if each in self._begun:
                parts.setdefault(each.part.message, replace(each.part, asks=False))
            elif files := files_in(each.part.attachments):
                pointed_at = Part(each.part.message, attachments=files, asks=False)
                parts.setdefault(each.part.message, pointed_at)
        taken, closes = own.message, not self._may_matter(own)
        self._posted = [
            replace(each, taken_by=taken, closed_by=taken if closes else 0)
            if each in self._earlier
            else each
            for each in self._posted
        ]
        return [parts[message] for message in sorted(parts)]

    def save(self, own: Part, decision: RoutingDecision) -> None:
        tx, arrival, posted = self._tx, self._arrival, self._posted
        ends_one_for_nobody = self._begun and not decision.agents
        if self._may_matter(own) or ends_one_for_nobody:
            this = Posted(
                own,
                self._account,
                arrival.request,
                arrival.text,
                arrival.inbound.album,
                at=tx.steady,
                until=tx.steady + self.seconds_to_wait,
                first=self._begun[0].first if self._begun else own.message,
                agents=decision.agents,
                tier=decision.tier,
                for_another_bot=self._situation.for_our_other_bot or decision is FOR_ANOTHER,
                taken_by=own.message if decision.agents else 0,
            )
            kept = sorted({each.part.message for each in (*posted, this)})[-MAX_PARTS:]
            posted = [each for each in (*posted, this) if each.part.message in kept]
        if not posted and self._stored:
            self._namespace.drop(tx, arrival.inbound.sender.id)
        elif posted != self._stored:
            self._namespace.put(tx, arrival.inbound.sender.id, posted)

    def _may_matter(self, own: Part) -> bool:
        return bool(files_in(own.attachments) or self.seconds_to_wait)

    def _continues(self, last: Posted, alone: RoutingDecision, is_held: bool) -> bool:
        message = self._arrival.inbound
        if last.album and last.album == message.album:
            return True
        if not (is_held or self._tx.steady < last.until):
            return False
        if last.part.has_words and not last.part.attachments:  # a paste may mention anyone
            return True
        if alone.tier in ADDRESSED:
            return last.tier not in ADDRESSED or alone.agents == last.agents
        return not self._situation.for_our_other_bot and (
            message.mentions_bot or not message.mentions
        )

    def _after_question(self, alone: RoutingDecision) -> RoutingDecision | None:
        """Files sent with "@Lead look at this" can come just after it, and name nobody."""
        tx, arrival = self._tx, self._arrival
        if alone.tier in ADDRESSED or arrival.inbound.mentions or not self.seconds_to_wait:
            return None
        recent = transcript.spoken(
            tx, arrival.address.room, after=0, before=arrival.message, most=_MOST_QUICK_ANSWERS + 1
        )
        for said in [each for each in recent if each.role != "agent"][-1:]:
            if said.author == arrival.inbound.sender.id and tx.now - said.at < WAIT_FOR_WORDS:
                for receipt in receipts.of_message(tx, said.id):
                    if receipt.agents and (receipt.tier in ADDRESSED or not alone.agents):
                        return RoutingDecision(receipt.agents, receipt.tier, _CONTINUES)
        return None
