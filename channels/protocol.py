"""What the gateway asks of an adapter. Each ability is its own small protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar, Protocol, runtime_checkable

from crewgate.errors import CrewgateError
from crewgate.message import Address, Attachment, ChatKind, InboundEvent, Outbound
from crewgate.phrases import Language, Phrase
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

    async def accept(self, *news: InboundEvent) -> None:
        """Returns once all are committed, in order. Acknowledge then, and not if it raises."""

    async def connected(self, bot: Bot | None = None) -> None:
        """Report that messages can arrive, and who we are on the platform."""

    async def recall(self, name: str) -> str | None:
        """A small value that this account stored, such as a cursor."""

    async def recall_all(self) -> Mapping[str, str]: ...

    async def remember(self, name: str, value: str) -> None: ...

    def now(self) -> float:
        """Seconds for measuring time, across restarts and nodes. Setting the clock changes none."""

    def count_call(self) -> None:
        """Note one API call that the platform meters."""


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

        Returns the message's id, if `message_id` was a draft's own way to find it.
        """


class PreviewMessage(Protocol):
    """The platform's way to show a reply in the making. A failure here loses only the preview."""

    @property
    def pace(self) -> float:
        """The least time between two calls of `show`."""

    @property
    def most_updates(self) -> int:
        """How many calls of `show` one reply may cost; 0 where text cannot be previewed."""

    @property
    def sign_stays(self) -> bool:
        """Whether the sign is there until `close`, which is then also called after a crash."""

    async def seen(self) -> str:
        """Give the first sign, and keep it up until `close`. Returns its id, if it has one."""

    async def prepare(self) -> str:
        """Take a step towards a message without text. Returns what `edit` needs to find it, or "".

        Each answer is stored, and this is called again until the answer stays the same.
        """

    async def show(self, text: str) -> None: ...

    async def close(self, sign: str) -> None:
        """Take the sign away. A message that `prepare` made stays."""


@runtime_checkable
class Drafter(Protocol):
    def draft(self, post: Outbound, message_id: str) -> PreviewMessage:
        """For the reply `post`, as yet without text. `message_id` is an earlier attempt's."""


@dataclass(frozen=True, slots=True)
class Fetched:
    data: bytes = b""
    text: str = ""  # instead of `data`, for a quoted or forwarded message
    name: str = ""
    media_type: str = ""


@runtime_checkable
class Fetcher(Protocol):
    async def fetch(self, address: Address, attachment: Attachment) -> Fetched:
        """Raises `DeliveryError`, whose text the person is shown if it is a rejection."""


@dataclass(frozen=True, slots=True)
class Finding:
    ok: bool
    text: str  # what was tried; if it failed, what to change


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

    extra: ClassVar[str] = ""  # the one that installs the module `sdk`, if that is optional
    sdk: ClassVar[str] = ""

    @property
    def exclusive(self) -> bool:
        """Whether only one node at a time may listen, as with polling."""
        return False

    def require_sdk(self) -> None:
        if self.extra and not find_spec(self.sdk):
            raise CrewgateError(
                f"this channel needs its SDK; install crewgate's `{self.extra}` extra"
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

    held_until_they_write: ClassVar[str] = ""  # the error of posts that then go out after all

    @cached_property
    def allowed_senders(self) -> frozenset[str]:
        return frozenset(self.allow_from)

    @cached_property
    def allowed_groups(self) -> frozenset[str]:
        return frozenset(filter(None, self.groups))

    def kind_of(self, chat: str) -> ChatKind:
        """For a chat that a file names."""
        return "group"

    def mention_id(self, ids: Sequence[str]) -> str | None:
        """Which of a person's ids in `people` makes a mention, before they have ever written."""
        return ids[0] if ids else None


class EventAccount(Account):
    """A source of events, whose answers are posted elsewhere."""

    deliver_to: Destination | None = None
