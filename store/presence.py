"""Who our bots are on their platforms, and which groups they are in."""

from dataclasses import dataclass

from store.keyed_table import KeyedTable


@dataclass(frozen=True)
class KnownBot:
    channel: str
    account: str
    platform_id: str
    label: str


@dataclass(frozen=True)
class Membership:
    chat_key: str
    account: str
    left_at: float | None  # on the steady clock; None while the bot is in the group


known_bots = KeyedTable("bots", KnownBot, key_length=2)
memberships = KeyedTable("memberships", Membership, key_length=2)
