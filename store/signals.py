"""Signals tell every node that something has changed. They are hints: the tables are the record."""

from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter

K = TypeVar("K")


class Topic(Generic[K]):
    """A kind of change. A signal's key, of type `K`, says what changed; None is anything."""

    def __init__(self, name: str, key_type: type[K]) -> None:
        self.name, self._key_type = name, key_type
        TOPICS[name] = self

    def key_in(self, signal: "Signal") -> K | None:
        """The signal's key, if it is of this topic."""
        return signal[1] if signal[0] is self else None

    def parse_key(self, sent: object) -> K | None:
        """From the JSON value that another node sent."""
        return None if sent is None else self._adapter.validate_python(sent)

    @cached_property
    def _adapter(self) -> TypeAdapter[K]:
        return TypeAdapter(self._key_type)


class SenderInRoom(NamedTuple):
    room: str
    sender: str


Signal = tuple[Topic[Any], Any]
TOPICS: dict[str, Topic[Any]] = {}  # by name

# The API's event stream shows these five by their names.
REQUEST_CHANGED = Topic("request", str)
ROOM_CHANGED = Topic("room", str)
RECEIPT_ADDED = Topic("receipt", str)  # by tier
POST_SENT = Topic("sent", str)  # by channel
POST_UNDELIVERED = Topic("undelivered", str)  # by channel

STOP_TASK = Topic("stop", int)
STOP_REQUEST = Topic("stop request", str)
STOP_SENDER = Topic("stop person", SenderInRoom)
STOP_ROOM = Topic("stop room", str)
SIGNED_IN = Topic("signed in", str)  # by console session, API token or sign-in link
COSTS_UNSUMMED = Topic("costs unsummed", str)  # by the credential of a member who read them
SIGNED_OUT = Topic("signed out", str)  # by console session

TEAM_RELOADED = Topic("team", type(None))
CLOCK_SET = Topic("clock", type(None))
BOARD_CHANGED = Topic("boards", type(None))
SPEND_SETTLED = Topic("budget", type(None))
OUTAGE_CHANGED = Topic("outage", type(None))  # there is something to tell the admins
PREVIEW_SHOWN = Topic("previews", type(None))
MISSED = Topic("missed", type(None))  # signals were lost, so anything may have changed
