"""Narrows a member's chats to what their platform would show them now."""

import asyncio
from dataclasses import replace

from channels.protocol import Doorkeeper
from crewgate.message import RoomKey, Sender, chat_of, topic_of
from gateway.core import credentials
from gateway.core.accounts import Accounts
from gateway.core.principals import Principal
from gateway.team.loading import Team
from store import visibility
from store.console_sessions import Kind
from store.engine import Store


async def principal(
    store: Store, accounts: Accounts, team: Team, credential: str, kind: Kind | None = None
) -> Principal | None:
    """None if the credential has ended, or its person has been removed."""
    who = await with_starts(store, team, credential, kind)
    if who is None or who.admin:
        return who
    sees, shut = who.sees, await _shut_to(accounts, team, who)
    return replace(who, sees=replace(sees, chats=sees.chats - shut, rooms=sees.rooms - shut))


async def with_starts(
    store: Store, team: Team, credential: str, kind: Kind | None = None
) -> Principal | None:
    """Finds where each of a member's groups begins for them, which is slow only the first time."""
    who = await store.read(credentials.principal, team, credential, kind)
    starts = who.sees.starts if who else {}
    new = [chat for chat, start in starts.items() if start == visibility.NOT_FOUND_YET]
    if not (who and new):
        return who
    found = await store.read(visibility.find_starts, who.accounts, new)
    await store.run(visibility.note_starts, who.accounts, found)
    return replace(who, sees=replace(who.sees, starts={**starts, **found}))


async def _shut_to(accounts: Accounts, team: Team, who: Principal) -> set[str]:
    """The groups that their platform keeps them out of, where it does not say so by itself."""
    asks = {
        room: _may_read(accounts, room, person)
        for channel, person in who.accounts.items()
        if team.config.traits(channel).hides_departures
        for room in who.sees.chats | who.sees.rooms
        if room.startswith(f"{channel}::")
    }
    answers = await asyncio.gather(*asks.values())
    return {room for room, may in zip(asks, answers, strict=True) if not may}


async def _may_read(accounts: Accounts, room: str, person: Sender) -> bool:
    channel, _, chat = RoomKey.parse(chat_of(room))
    for bot in [accounts.channel(*key) for key in accounts.lines if key[0] == channel]:
        if isinstance(bot, Doorkeeper) and await bot.may_read(chat, topic_of(room), person):
            return True
    return False
