"""Whether a schedule's maker may still have it, judged as if they wrote in its chat now."""

from dataclasses import replace

from channels.protocol import ChatAccount
from crewgate.message import Inbound
from crewgate.phrases import Reason
from gateway.core import roster
from gateway.core.intake import admission
from gateway.team.loading import Team
from store import moved_groups
from store.chat_schedules import ChatSchedule
from store.presence import memberships
from store.sql import Tx
from store.tasks import Origin

_AGENT_GONE = Reason("its agent is no longer in the team", "负责的成员已不在团队中")
_NO_ACCESS = Reason("its maker has no access to this agent here", "创建者无权在这里使用该成员")


def can_reach_chat(tx: Tx, team: Team, schedule: ChatSchedule) -> bool:
    """False while its bot is switched off, or all our bots have left the group."""
    address = schedule.origin.address
    if not address.on_platform:
        return True
    bots = memberships.all(tx, address.chat_key)
    is_on = isinstance(team.config.account(address.channel, address.account), ChatAccount)
    return is_on and (not bots or any(each.left_at is None for each in bots))


def current_origin(tx: Tx, team: Team, schedule: ChatSchedule) -> Origin | Reason:
    """The origin of a firing, with the rights that its maker has now; or why they have none."""
    config, router, made = team.config, team.crew.router, schedule.origin
    if schedule.agent not in config.by_id:
        return _AGENT_GONE
    assert made.sender
    address = moved_groups.current_address(tx, made.address)
    person = config.person(address.channel, made.sender)
    message = Inbound(
        address, "", made.sender, "", guild=made.guild, team=made.team, roles=made.roles
    )
    others = roster.accounts_in(config, address, roster.presence(tx, address))
    others = others if address.kind == "group" else []
    copies = (
        replace(message, address=replace(address, account=each))
        for each in (address.account, *others)
    )
    accesses = (admission.access_of(tx, team, copy, person) for copy in copies)
    if not (access := next((each for each in accesses if each.heard), None)):
        return _NO_ACCESS
    place = router.place_of(message, person, config.traits(address.channel))
    addressed = (*made.chain, schedule.agent)[0]  # who may have passed the request on
    is_open = access.admin and place.may_address(addressed)  # such as through a workflow
    if not (is_open or addressed in router.team(place, others)):
        return _NO_ACCESS
    return replace(
        made,
        sender=replace(made.sender, name=person.name) if person else made.sender,
        scope=address.room,
        asked_in="",
        project="",
        chain=(),
        depth=0,
        admin=access.admin,
        source=f"schedules:{made.source}",  # all of a person's take one share of the workers
    )
