"""Whom a question mentions, so that those who can answer it are notified."""

from dataclasses import dataclass, field, replace

from crewgate.literal_markdown import escaped
from crewgate.message import Address, Sender
from orchestration.crew import Crew
from store.outbox import Post
from store.tasks import Origin


@dataclass
class Mentions:
    people: dict[str, str] = field(default_factory=dict)  # by label, a name in `people`
    others: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by label, platform ids

    @property
    def text(self) -> str:
        return " ".join(map(escaped, (*self.people, *self.others)))

    def put_in(self, post: Post) -> Post:
        return replace(post, people=(*self.people.items(),), others=(*self.others.items(),))

    def add(self, crew: Crew, channel: str, sender: Sender) -> None:
        if person := crew.config.person(channel, sender):
            self.people[f"@{person.name}"] = person.name
        else:
            self.others["@" + " ".join((sender.name or sender.id).split())] = sender.ids


def to_mention(crew: Crew, approvers: tuple[str, ...], origin: Origin, where: Address) -> Mentions:
    """The approvers. With none named, in a group: whoever asked, or else the admins."""
    mentions, config = Mentions(), crew.config
    for name in approvers:
        if name in config.people_by_name:
            mentions.people[f"@{name}"] = name
        elif where.on_platform:
            mentions.add(crew, where.channel, Sender(name))
    if approvers or where.kind != "group" or not where.on_platform:
        return mentions
    asker = origin.sender
    if asker and origin.address.channel == where.channel:
        mentions.add(crew, where.channel, asker)
    else:
        known = config.person(origin.address.channel, asker) if asker else None
        here = [each for each in config.people if each.ids.get(where.channel)]
        chosen = [each for each in here if each is known] or [each for each in here if each.admin]
        mentions.people = {f"@{each.name}": each.name for each in chosen}
    return mentions
