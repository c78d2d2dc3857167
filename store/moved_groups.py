"""Groups whose id has changed. Each keeps the room that it had under its first id."""

from dataclasses import replace

from crewgate.message import Address
from store import kv
from store.sql import Tx


def note_move(tx: Tx, address: Address, moved_to: str) -> bool:
    """False if another bot has told us already."""
    if kv.get(tx, f"moved from:{address.channel}", moved_to):
        return False
    kv.put(tx, f"moved from:{address.channel}", moved_to, address.chat_ids[0])
    kv.put(tx, f"moved to:{address.channel}", address.chat_ids[0], moved_to)
    return True


def original_address(tx: Tx, address: Address) -> Address:
    first = address.kind == "group" and kv.get(tx, f"moved from:{address.channel}", address.chat)
    return replace(address, first_chat=first) if first else address


def current_address(tx: Tx, address: Address) -> Address:
    now = address.kind == "group" and kv.get(tx, f"moved to:{address.channel}", address.chat)
    return replace(address, chat=now, first_chat=address.chat) if now else address
