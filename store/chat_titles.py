"""What groups are called on their platforms. A title is its users' text."""

from crewgate.message import Address, chat_of
from store import kv, moved_groups
from store.sql import Tx
from store.visibility import Visible

_LONGEST = 128
_TITLES = kv.Namespace("chat titles", str)  # by `Address.chat_key`


def note(tx: Tx, group: Address, title: str) -> None:
    chat = moved_groups.original_address(tx, group).chat_key
    _TITLES.change(tx, chat, " ".join(title.split())[:_LONGEST])


def seen_by(tx: Tx, sees: Visible) -> dict[str, str]:
    if sees.everything:
        return _TITLES.all(tx)
    return _TITLES.some(tx, {*sees.chats, *map(chat_of, sees.rooms)})


def chats_called(tx: Tx, sees: Visible, title: str) -> list[str]:
    wanted = " ".join(title.split()).casefold()
    return [chat for chat, each in seen_by(tx, sees).items() if each.casefold() == wanted]
