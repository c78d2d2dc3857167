"""What the gateway asks of an adapter. Each ability is its own small protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from io import BytesIO
from typing import IO, Any, ClassVar, Protocol, TypeGuard, runtime_checkable

from crewgate.errors import CrewgateError
from crewgate.message import (
    Address,
    Attachment,
    ChannelTraits,
    ChatKind,
    InboundEvent,
    Outbound,
    Sender,
)
from crewgate.phrases import Language, Phrase, Reason
from crewgate.schema import Destination, Many, Section

MEGABYTE = 1024 * 1024


@dataclass(frozen=True, slots=True)
class Bot:
    id: str
    label: str  # how a mention of it reads, such as "@Lead"


class Port(Protocol):
    """The gateway, as one account's adapter sees it."""

    @property
    def channel(self) -> str: ...
    @property
    def account(self) -> str: ...
    @property
    def language(self) -> Language: ...
    @property
    def commands(self) -> Mapping[str, Phrase]:
        """The chat commands and what each does, for the platform's menu."""

    async def accept(self, *events: InboundEvent) -> None:
        """Returns once all are committed, in order. Acknowledge them only if it does not raise."""

    async def connected(self, bot: Bot | None = None) -> None:
        """Report that messages can arrive, and who we are on the platform."""

    async def recall(self, name: str) -> str | None:
        """A small value that this account stored, such as a cursor."""

    async def recall_all(self) -> Mapping[str, str]: ...

    async def remember(self, name: str, value: str) -> None: ...

    def now(self) -> float:
        """A time in seconds that is comparable across restarts and nodes, and ignores clock changes."""

    def count_call(self) -> None:
        """Counts one API call against the platform's quota."""


class Channel(Protocol):
    async def listen(self) -> None:
        """Connect and receive until cancelled. If it raises, it is called again after a pause.

        An account that only takes webhooks returns once it is set up.
        """

    async def close(self) -> None: ...


@runtime_checkable
class Speaker(Protocol):
    def render(self, post: Outbound) -> Sequence[Any]:
        """Split a post into parts that each fit one message. The same post gives the same parts."""

    async def send(self, address: Address, part: Any, key: str) -> str:
        """Send one part and return its id, or raise `DeliveryError`. `key` is for idempotency."""


@runtime_checkable
class Editor(Protocol):
    async def edit(self, address: Address, message_id: str, part: Any) -> str | None:
        """Replace a message that this bot sent, or raise `DeliveryError`.

        If `message_id` is a handle from `PreviewMessage.prepare`, returns the real id.
        """


class PreviewMessage(Protocol):
    """Shows a typing indicator (the "sign") and a growing reply. A failure loses only the preview."""

    @property
    def pace(self) -> float:
        """The least time between two calls of `show`."""

    @property
    def most_updates(self) -> int:
        """How many calls of `show` one reply may cost; 0 where text cannot be previewed."""

    @property
    def sign_stays(self) -> bool:
        """Whether the indicator stays until `close`. If so, `close` is also called after a crash."""

    async def seen(self) -> str:
        """Show the typing indicator until `close`. Returns its id, if it has one."""

    async def prepare(self) -> str:
        """Do the next step of creating an empty message. Returns a handle for `edit`, or "".

        Each result is stored, and this is called again until the result stops changing.
        """

    async def show(self, text: str) -> None: ...

    async def close(self, sign: str) -> None:
        """Remove the typing indicator. A message that `prepare` made stays."""


@runtime_checkable
class Drafter(Protocol):
    def draft(self, post: Outbound, message_id: str) -> PreviewMessage:
        """A preview of `post`, which has no text yet. `message_id` comes from an earlier attempt."""


# Every message asks these. `issubclass` remembers its answer, where `isinstance` inspects anew.
def is_speaker(channel: object) -> TypeGuard[Speaker]:
    return issubclass(type(channel), Speaker)


def is_drafter(channel: object) -> TypeGuard[Drafter]:
    return issubclass(type(channel), Drafter)


@dataclass(frozen=True, slots=True)
class Fetched:
    data: bytes = b""
    text: str = ""  # instead of `data`, for a quoted or forwarded message
    name: str = ""
    media_type: str = ""
    attachments: tuple[Attachment, ...] = ()  # those of that message, which are fetched in turn
    file: IO[bytes] | None = None  # instead of `data`, for what is too large to hold

    def open(self) -> IO[bytes]:
        """The content, from its start. Closing it frees the file."""
        content = self.file or BytesIO(self.data)
        content.seek(0)
        return content


@runtime_checkable
class Fetcher(Protocol):
    async def fetch(self, address: Address, attachment: Attachment) -> Fetched:
        """Raises `DeliveryError`. If its outcome is `rejected`, the person is shown its text."""


@runtime_checkable
class Doorkeeper(Protocol):
    async def may_read(self, chat: str, thread: str, person: Sender) -> bool:
        """For a platform with `hides_departures`. False also if the platform does not say."""


@dataclass(frozen=True, slots=True)
class Finding:
    ok: bool
    text: str  # what was tried; if it failed, what to change
    zh: str = field(default="", compare=False)  # for one that the console's set-up can show

    @classmethod
    def of(cls, ok: bool, reason: Reason) -> "Finding":
        return cls(ok, reason.en, reason.zh)

    @property
    def reason(self) -> Reason:
        return Reason(self.text, self.zh or self.text)


@runtime_checkable
class Checker(Protocol):
    async def check(self) -> Sequence[Finding]:
        """Try the credentials and scopes, without listening or posting."""


@dataclass(frozen=True, slots=True)
class Webhook:
    method: str
    headers: Mapping[str, str]  # names in lower case
    query: Mapping[str, str]
    body: bytes


class Refused(Exception):
    """Answers a webhook with an error: 401 for a bad signature, 400 for a malformed body."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@runtime_checkable
class Receiver(Protocol):
    @property
    def max_body(self) -> int: ...

    async def receive(self, request: Webhook) -> Mapping[str, Any] | str:
        """Verify, `accept`, and return the answer's JSON or text; or raise `Refused`."""


class Account(Section):
    """One account's settings. Importing this class must not import the platform's SDK."""

    enabled: bool = True

    extra: ClassVar[str] = ""  # the pip extra that installs the module `sdk`, if it is optional
    sdk: ClassVar[str] = ""
    traits: ClassVar[ChannelTraits] = ChannelTraits()

    @property
    def exclusive(self) -> bool:
        """Whether only one node at a time may listen, as with polling."""
        return False

    def require_sdk(self) -> None:
        if self.extra and not find_spec(self.sdk):
            raise CrewgateError(
                Reason(
                    f"this channel needs its SDK; install crewgate's `{self.extra}` extra",
                    f"这个渠道需要对应的 SDK，请安装 crewgate 的 `{self.extra}` 可选依赖",
                )
            )

    def open(self, port: Port) -> Channel:
        raise NotImplementedError


class ChatAccount(Account):
    """A bot that people talk to."""

    allow_from: Many[str] = ()
    groups: Many[str] = ()
    require_mention: bool = True
    streaming: bool = True
    monthly_calls: int | None = None  # the platform's quota; admins are warned at 80%

    # Posts that failed for this reason are sent again when the person next writes.
    held_until_they_write: ClassVar[Reason | None] = None

    @cached_property
    def allowed_senders(self) -> frozenset[str]:
        return frozenset(self.allow_from)

    @cached_property
    def allowed_groups(self) -> frozenset[str]:
        return frozenset(filter(None, self.groups))

    def kind_of(self, chat: str) -> ChatKind:
        """Whether a chat id written in a team file is a group or a direct chat."""
        return "group"

    def mention_id(self, ids: Sequence[str]) -> str | None:
        """Which of a person's ids in `people` to mention them by, if they have never written."""
        return ids[0] if ids else None


class EventAccount(Account):
    """A source of events, whose answers are posted elsewhere."""

    deliver_to: Destination | None = None
