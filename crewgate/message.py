"""The messages that pass between adapters and the gateway, the same for every platform."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from crewgate.phrases import Reason

ChatKind = Literal["direct", "group"]

LOCAL = "local"  # the terminal, the console and the API: readers follow the transcript
LOCAL_CHAT = "team"  # the chat of those that name none, as the console and the terminal
TOPIC = ":topic:"  # in a room, between its chat and its topic
INTERNAL = "internal"  # work that belongs to no chat


@dataclass(frozen=True, slots=True)
class ChannelTraits:
    """What a channel declares about its platform, for routing and intake to go by."""

    group_is_guild: bool = False  # it has no servers, so a binding's `guild` names a group
    default_topic: str = ""  # the topic of a group's message that names none
    hides_replies: bool = False  # to one bot, a reply to another can look like a plain message
    private_topics: bool = False  # someone in a group may be shut out of its topics
    hides_departures: bool = False  # a bot is not told when someone leaves a group
    hides_history: bool = False  # a newcomer to a group may not see what was said before
    ids_are_logins: bool = False  # they ignore case, and a workflow may name a person by one


class RoomKey(NamedTuple):
    """The parts of an `Address.room`."""

    channel: str
    account: str  # empty for a group
    chat: str  # with its topic, if it has one

    @classmethod
    def parse(cls, room: str) -> "RoomKey":
        return cls(*room.split(":", 2))


def chat_of(room: str) -> str:
    """The `Address.chat_key` of a room, which may be one of that chat's topics."""
    return room.partition(TOPIC)[0]


def topic_of(room: str) -> str:
    return room.partition(TOPIC)[2]


@dataclass(frozen=True, slots=True)
class Address:
    """A chat or thread, and the bot account to post with."""

    channel: str
    account: str
    chat: str
    kind: ChatKind = "direct"
    thread: str = ""
    first_chat: str = ""  # a group's id before it changed, or the person's id in a direct chat

    @property
    def chat_ids(self) -> tuple[str, ...]:
        """The id that we first knew it by, then any that it has now."""
        return (self.first_chat, self.chat) if self.first_chat else (self.chat,)

    @property
    def chat_key(self) -> str:
        """A group is one place for all our bots; a direct chat belongs to one of them."""
        account = self.account if self.kind == "direct" else ""
        return f"{self.channel}:{account}:{self.first_chat or self.chat}"

    @property
    def room(self) -> str:
        """The key of this place's transcript."""
        return f"{self.chat_key}{TOPIC}{self.thread}" if self.thread else self.chat_key

    @property
    def on_platform(self) -> bool:
        return self.channel not in (LOCAL, INTERNAL)


@dataclass(frozen=True, slots=True)
class Sender:
    id: str  # the same for all our bots, where the platform has such an id
    name: str = ""
    other_ids: tuple[str, ...] = ()  # the first, if any, is how this bot mentions them
    is_bot: bool = False

    @property
    def ids(self) -> tuple[str, ...]:
        return (self.id, *self.other_ids)


@dataclass(frozen=True, slots=True)
class Mention:
    """A native mention. `label` is how it stands in the text, such as "@Ann"."""

    label: str
    id: str


@dataclass(frozen=True, slots=True)
class Attachment:
    """Something to fetch from the platform once the message is known to be wanted."""

    kind: Literal["image", "file", "voice", "quote", "forward", "other"]
    ref: str  # whatever the adapter needs to fetch it
    name: str = ""
    media_type: str = ""
    size: int = 0
    account: str = ""  # the bot that received it; the gateway fills this in


@dataclass(frozen=True, slots=True)
class Inbound:
    """One bot's copy of a message. A pressed button arrives as its command."""

    address: Address
    id: str
    sender: Sender
    text: str
    mentions_bot: bool = False
    mentions: tuple[Mention, ...] = ()  # every native mention in `text`, this bot's included
    reply_to: str = ""
    quote: str = ""  # the text replied to, where the platform sends it along
    reply_author: str = ""  # the id of whoever wrote that; needed only with `shared_id`
    shared_id: str = ""  # set only where our bots see one message under different ids
    guild: str = ""
    team: str = ""
    roles: tuple[str, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    album: str = ""  # equal for files that were sent together and arrive one by one
    quoted_album: str = ""  # that of the message replied to
    # More may follow at once: after a long text that was cut mid-line, or between whole lines.
    piece: Literal["", "cut", "lines"] = ""
    chat_title: str = ""  # the group's name, if it is known

    @property
    def addresses(self) -> tuple[Address, ...]:
        """Every address by which a team file may name this chat.

        A direct chat that is keyed by its person can be named by any of the person's ids, or by the
        chat's own id, which looks like a group's.
        """
        if not (self.address.kind == "direct" and self.address.first_chat == self.sender.id):
            return (self.address,)
        by_person = (replace(self.address, first_chat=each) for each in self.sender.other_ids)
        return (self.address, *by_person, replace(self.address, kind="group", first_chat=""))


@dataclass(frozen=True, slots=True)
class Event:
    """An event from a system rather than a person. Its answer goes to the account's `deliver_to`."""

    id: str  # equal for redeliveries
    name: str
    source: str  # what bindings match as the peer, such as a repository
    text: str
    payload: Any = None
    sender: str = ""
    wanted: bool = True  # False: only a workflow that asks for it takes it
    kind: str = ""  # a kind of task to take it, instead of the routed agent's turn
    data: Mapping[str, Any] = field(default_factory=dict)  # for that task


@dataclass(frozen=True, slots=True)
class ChatChange:
    """This bot joined or left a group, or the group now has the id `moved_to` or that `title`."""

    address: Address
    what: Literal["joined", "left", "moved", "renamed"]
    by: Sender | None = None
    moved_to: str = ""
    title: str = ""


@dataclass(frozen=True, slots=True)
class Departure:
    """People left a group, or were removed from it."""

    address: Address
    people: tuple[Sender, ...]
    id: str = ""  # its place among the chat's messages, where the history lists it


@dataclass(frozen=True, slots=True)
class Bounce:
    """The platform took one of our posts, and now says that it could not deliver it."""

    address: Address
    id: str
    reason: Reason


@dataclass(frozen=True, slots=True)
class Recall:
    """A message was recalled or deleted. Of its address, the account and the chat are enough."""

    address: Address
    id: str


InboundEvent = Inbound | Event | ChatChange | Departure | Bounce | Recall


@dataclass(frozen=True, slots=True)
class Button:
    label: str
    command: str  # sent as a message from whoever presses it; at most 64 bytes


@dataclass(frozen=True, slots=True)
class Outbound:
    """A post. `text` is Markdown, in which only `mentions` may become native mentions."""

    address: Address
    text: str
    speaker: str = ""  # the name to show; empty when the bot speaks as itself
    mentions: tuple[Mention, ...] = ()
    reply_to: str = ""
    buttons: tuple[Button, ...] = ()
    files: tuple[str, ...] = ()  # absolute paths
    icon: str = ""  # the speaker's emoji or picture URL
