"""Only whoever asked for some work, or an admin, may stop, continue or change it."""

from crewgate.phrases import Phrase
from orchestration.crew import Crew
from store.tasks import Origin

_ONLY_THEY = Phrase("Only {who} or an admin may do that.", "只有 {who} 或管理员可以这样做。")
_ONLY_ADMINS = Phrase("Only an admin may do that.", "只有管理员可以这样做。")


def may_control(crew: Crew, actor: Origin, work: Origin) -> bool:
    """Like `Origin.controls`, but knows one person's accounts on several platforms."""
    if actor.controls(work):
        return True
    mine, theirs = (
        each.sender and crew.config.person(each.address.channel, each.sender)
        for each in (actor, work)
    )
    return bool(mine and mine == theirs)


def refusal(crew: Crew, *works: Origin) -> str:
    """The notice that says who may control this work."""
    return crew.say(_ONLY_THEY, who=who) if (who := askers(*works)) else crew.say(_ONLY_ADMINS)


def askers(*works: Origin) -> str:
    """Who asked for the work. Names are written as code, since they may hold Markdown."""
    names = (" ".join(work.sender.name.replace("`", "'").split()) for work in works if work.sender)
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))
