"""Groups whose id has changed. Each keeps the room that it had under its first id."""

from dataclasses import replace

from crewgate.message import Address
from store import kv
from store.sql import Tx

# Within a channel: a group's first id by its new one, and the reverse.
_FROM, _TO = kv.Namespace("moved from", str), kv.Namespace("moved to", str)


def note_move(tx: Tx, address: Address, moved_to: str) -> bool:
    """False if another bot has told us already."""
    if _FROM.within(address.channel).get(tx, moved_to):
        return False
    _FROM.within(address.channel).put(tx, moved_to, address.chat_ids[0])
    _TO.within(address.channel).put(tx, address.chat_ids[0], moved_to)
    return True


def original_address(tx: Tx, address: Address) -> Address:
    first = address.kind == "group" and _FROM.within(address.channel).get(tx, address.chat)
    return replace(address, first_chat=first) if first else address


def current_address(tx: Tx, address: Address) -> Address:
    now = address.kind == "group" and _TO.within(address.channel).get(tx, address.chat)
    return replace(address, chat=now, first_chat=address.chat) if now else address
