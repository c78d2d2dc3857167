"""A message or event in the commit that accepts it, with what is known about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from crewgate.message import Address, Event, Inbound
from gateway.core.intake.gathering import GATHER, GatherPayload
from gateway.team.loading import Team
from orchestration.ownership import may_control
from orchestration.payloads import RoutePayload
from routing.access import SenderAccess
from routing.bindings import Place, RoutingDecision
from routing.config import Person
from store import outbox, tasks
from store.lanes import CHAT
from store.outbox import Post
from store.receipts import Receipt
from store.sql import Tx
from store.tasks import ROUTE, Attempt, Origin
from store.transcript import Message

if TYPE_CHECKING:
    from gateway.core.chat_commands import Command

FETCH_ATTACHMENTS = "unpack"  # the kind of task that fetches attachments, then becomes the turn


@dataclass
class Arrival:
    team: Team
    commands: Mapping[str, "Command"]  # all that the gateway has, by name
    inbound: Inbound
    address: Address  # where answers go
    text: str  # without native mentions
    person: Person | None
    access: SenderAccess
    place: Place
    other_accounts: list[str]  # our other bots in this chat
    replied: Message | None  # our post that it replies to
    copies: Sequence[Receipt] = ()  # the receipts of our other bots that have had it
    message: int = 0  # its id in the transcript
    preface: str = ""  # from a capability, for the agent that gets the message
    request: str = ""  # a command that sets other work going may point this at its request

    @property
    def sender_name(self) -> str:
        sender = self.inbound.sender
        return self.person.name if self.person else sender.name or f"user-{sender.id[-6:]}"

    @property
    def rooms(self) -> list[str]:
        """Its chat, by each of its ids."""
        return [each.room for each in self.inbound.addresses]

    @property
    def origin(self) -> Origin:
        sender = replace(self.inbound.sender, name=self.sender_name)
        by_name = self.person or not self.address.on_platform
        source = CHAT + (sender.name if by_name else f"{self.address.channel}:{sender.id}")
        return Origin(
            self.address,
            self.address.room,
            sender,
            self.inbound.id,
            admin=self.access.admin,
            source=source,
            guild=self.inbound.guild,
            team=self.inbound.team,
            roles=self.inbound.roles,
        )

    @property
    def controls_all_here(self) -> bool:
        """A direct chat is its person's own, with whatever is delivered there."""
        return self.access.admin or self.address.kind == "direct"

    def may_control(self, work: Origin) -> bool:
        if self.controls_all_here and work.address.room in self.rooms:
            return True
        return may_control(self.team.crew, self.origin, work)

    def answer(self, tx: Tx, text: str) -> None:
        """Reply as the gateway."""
        outbox.add(tx, Post(self.address, text, reply_to=self.inbound.id), request=self.request)


@dataclass(frozen=True)
class EventArrival:
    team: Team
    channel: str
    account: str
    event: Event
    origin: Origin  # its address is the account's `deliver_to`
    request: str


def start_tasks(
    tx: Tx,
    team: Team,
    decision: RoutingDecision,
    origin: Origin,
    *,
    request: str,
    kind: str,
    payload: str,
    input: str,
    in_order: bool,
    delay: float = 0,
    gather_for: float = 0,
    conversation: str = "",
    message: int | None = None,
) -> None:
    """One root task per chosen agent. `in_order`, it waits behind a message still being routed."""
    routing_lane = f"/{ROUTE}|{origin.address.room}"
    can_be_busy = origin.address.kind == "group" or team.crew.router.bindings.asks_a_model
    waits = in_order and can_be_busy and tasks.lanes.is_busy(tx, routing_lane)
    lane = ""
    if decision.llm or waits or delay:
        among = decision.llm.among if decision.llm else ()
        payload = RoutePayload(
            then=kind, among=tuple(among), rule=team.crew.say(decision.why)
        ).added_to(payload)
        kind, lane = ROUTE, routing_lane if in_order else ""
    if gather_for:
        gather = GatherPayload(until=tx.steady + gather_for, next_kind=kind, next_lane=lane)
        kind, payload = GATHER, gather.added_to(payload)
    turns = team.config.limits.turns_per_request
    for agent in decision.agents:
        tasks.start(
            tx,
            origin,
            turns=turns,
            request=request,
            kind=kind,
            agent=agent,
            payload=payload,
            lane=f"{GATHER}|{request}|{agent}" if gather_for else lane,
            input=input,
            conversation=conversation,
            message=message,
            attempt=Attempt(held_until=tx.steady + delay if delay else 0),
        )
