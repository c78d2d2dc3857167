"""What is stored about people's consent, and about the reads that wait for it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from crewgate.message import Address, Sender
from gateway.core.principals import PERSON_PREFIX
from gateway.team.config import TeamConfig
from store import kv
from store.sql import Tx
from store.tasks import Payload

if TYPE_CHECKING:
    from channels.feishu import Settings

CHANNEL = "feishu"
WAITING_READ = "document"  # the kind of task in which a read waits for its asker
REVOKING = "revocation"  # the kind that has Feishu revoke a withdrawn consent's tokens


def apps_of(config: TeamConfig) -> dict[str, "Settings"]:
    accounts = config.channels.get(CHANNEL, {}).items()
    return {name: cast("Settings", each) for name, each in accounts if each.enabled}


def listed_ids(config: TeamConfig, address: Address, sender: Sender) -> Sequence[str]:
    """The Feishu ids that `people` gives for whoever speaks there, also in the console."""
    if not address.on_platform and sender.id.startswith(PERSON_PREFIX):
        person = config.people_by_name.get(sender.id.removeprefix(PERSON_PREFIX))
    else:
        person = config.person(address.channel, sender)
    return person.ids.get(CHANNEL, ()) if person else ()


@dataclass(frozen=True)
class Grant:
    """A person's tokens, sealed. Times here are on the steady clock."""

    access: str
    refresh: str
    good_until: float
    lapses: float  # unless it is refreshed before
    busy_until: float = 0  # a node is using the refresh token, which works once


@dataclass(frozen=True)
class Card:
    """The latest request for a person's consent, shared by all the reads that wait for it."""

    id: str
    next_poll: float
    until: float
    code: str = ""  # sealed; none until Feishu has given one
    interval: float = 0
    failure: str = ""  # why it ended without consent, for the model
    failed_at: float = 0


@dataclass(frozen=True, kw_only=True)
class WaitingRead(Payload):
    url: str
    page: int
    reader: str  # the agent
    since: float
    asked_consent: bool = False
    announced: bool = False  # a card has gone out, and the chat knows
    decider: tuple[str, ...] = ()  # the ids of who has been asked whether others may learn it
    decision: str = ""  # where their answer goes in `DECISIONS`


# Both are by app and person.
GRANTS = kv.Namespace("feishu grants", Grant)
CARDS = kv.Namespace("feishu consent cards", Card, expires=True)
# By the task that revokes them, then as in `GRANTS`.
WITHDRAWN = kv.Namespace("feishu withdrawn grants", dict[str, Grant], expires=True)
# Whether a request may bring a document to where others can learn it.
DECISIONS = kv.Namespace("feishu decisions", bool, expires=True)


def consent_key(app: "Settings", person: str) -> str:
    return f"feishu consent:{app.app_id}:{person}"


def app_id_in(key: str) -> str:
    return key.split(":")[1]


def stored_keys(tx: Tx, ids: Collection[str]) -> list[str]:
    """One person's, for every app: also one that has since been disabled or removed."""
    keys = {*CARDS.all(tx), *GRANTS.all(tx)}
    return sorted(key for key in keys if key.rpartition(":")[2] in ids)
