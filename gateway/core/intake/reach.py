"""Whom a sender may address in a chat, and the notice for one who tries another agent."""

from crewgate.phrases import Phrase
from gateway.core.intake.arrivals import Arrival
from routing.router import LIMITED
from store.sql import Tx

_ONLY = Phrase(
    "You may address only {who} here. An admin can change that under `people`.",
    "你在这里只能找 {who}。管理员可以在 `people` 中修改。",
)
_NOBODY = Phrase(
    "You may address no agent here. An admin can change that under `people`.",
    "你在这里不能找任何成员。管理员可以在 `people` 中修改。",
)


def addressable(arrival: Arrival) -> list[str]:
    """In the order of crewgate.yaml."""
    agents = arrival.team.crew.router.addressable(arrival.place, arrival.other_accounts)
    return [agent.id for agent in arrival.team.config.agents if agent.id in agents]


def limit_notice(arrival: Arrival) -> str:
    crew = arrival.team.crew
    who = ", ".join(map(crew.config.label_of, addressable(arrival)))
    return crew.say(_ONLY, who=who) if who else crew.say(_NOBODY)


def tell_of_limit(tx: Tx, arrival: Arrival) -> None:
    """Once for all our bots."""
    if all(copy.tier != LIMITED for copy in arrival.copies):
        arrival.answer(tx, limit_notice(arrival))
