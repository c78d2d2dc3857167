"""Where a message would go, without sending it."""

from dataclasses import dataclass

from crewgate.message import LOCAL, ChatKind, Sender
from crewgate.schema import Many, Section
from gateway.team.loading import Team
from routing.bindings import Place
from routing.router import MessageContext


class Probe(Section):
    channel: str = LOCAL
    account: str = ""  # default: the channel's first
    kind: ChatKind = "direct"
    peer: str = ""
    parent: str = ""
    guild: str = ""
    team: str = ""
    roles: Many[str] = ()
    sender: str = ""
    text: str = ""


@dataclass(frozen=True, slots=True)
class Explanation:
    agent: str  # empty if the sender may not address the one that it is for
    tier: str
    why: str


def explain(team: Team, probe: Probe) -> Explanation:
    """As for an admitted message that is meant for the bot."""
    sender = probe.sender or (probe.peer if probe.kind == "direct" else "")
    person = team.config.person(probe.channel, Sender(sender))
    chat, is_topic, _ = probe.peer.partition(":topic:")
    place = Place(
        probe.channel,
        probe.account or next(iter(team.config.channels.get(probe.channel, ())), ""),
        probe.kind,
        (probe.peer or (sender if probe.kind == "direct" else ""),),
        probe.parent or (chat if is_topic else ""),
        probe.guild,
        probe.team,
        probe.roles,
        (sender, *([person.name] if person else [])),
        team.config.traits(probe.channel).group_is_guild,
        person.agents if person else None,
    )
    decision = team.crew.router.decide(place, probe.text, MessageContext())
    return Explanation("".join(decision.agents[:1]), decision.tier, decision.why.en)
