"""Messages that a later post replaces: cards, questions, and previews of replies."""

from dataclasses import dataclass

from crewgate.message import Address
from store.keyed_table import KeyedTable
from store.sql import Tx


@dataclass(frozen=True)
class Slot:
    room: str
    name: str
    account: str  # the bot that posted the message, which alone can edit it
    platform_id: str
    at: float


@dataclass(frozen=True)
class OpenPreview:
    """A preview whose slot no post has claimed yet."""

    task: int
    slot: str


slots = KeyedTable("slots", Slot, key_length=2)
open_previews = KeyedTable("previews", OpenPreview, key_length=1)


def fill_slot(tx: Tx, address: Address, name: str, platform_id: str) -> None:
    slots.put(tx, Slot(address.room, name, address.account, platform_id, tx.now))
