"""The rates past which a sender or a webhook is refused."""

import math

from channels.protocol import Refused
from crewgate.message import Inbound
from crewgate.phrases import Phrase, Reason
from gateway.core.intake.arrivals import Arrival
from gateway.team.rates import WebhookRate
from routing.bindings import RoutingDecision
from store import rates
from store.sql import Tx

LIMITED = "limited"  # the tier of a refused message's receipt
STRANGERS_AN_HOUR = 20

_TOO_FAST = Phrase(
    "You have sent more than {most} messages in {per:g} s, so this one and any more at that pace "
    "will not be answered. Please wait, then send it again.",
    "你在 {per:g} 秒内发送了超过 {most} 条消息，这条及之后超速的消息不会得到回复。请稍后重新发送。",
)


def refuse_message(tx: Tx, arrival: Arrival) -> RoutingDecision | None:
    """Count a message that would wake an agent. Past the rate, its sender is told once."""
    if not arrival.address.on_platform:
        return None
    for copy in arrival.copies:  # one message is counted, or refused, once
        if copy.agents or copy.tier == LIMITED:
            return None if copy.agents else RoutingDecision((), LIMITED, Reason.verbatim(copy.why))
    rate = arrival.team.config.rates.sender
    key = f"sender:{arrival.address.channel}:{arrival.inbound.sender.id}"
    if rates.spend(tx, key, rate.most, rate.per):
        return None
    if rates.note_refusal(tx, key, rate.per):
        arrival.answer(tx, arrival.team.crew.say(_TOO_FAST, most=rate.most, per=rate.per))
    return RoutingDecision(
        (),
        LIMITED,
        Reason(
            f"more than {rate.most} messages in {rate.per:g} s (rates.sender)",
            f"{rate.per:g} 秒内发送了超过 {rate.most} 条消息（rates.sender）",
        ),
    )


def count_stranger(tx: Tx, message: Inbound) -> bool:
    """False past the rate: each answer to their commands costs a call that may be metered."""
    key = f"stranger:{message.address.channel}:{message.sender.id}"
    return rates.spend(tx, key, STRANGERS_AN_HOUR, 3600)


def count_event(tx: Tx, channel: str, account: str, rate: WebhookRate) -> None:
    """Past the rate, raises so that the event is not acknowledged and can be sent again."""
    if not rates.spend(tx, f"webhook:{channel}:{account}", rate.most, rate.per):
        raise Refused(
            429,
            f"more than {rate.most} events in {rate.per:g} s (rates.webhook); "
            f"send it again in {math.ceil(rate.per / rate.most)} s",
        )
