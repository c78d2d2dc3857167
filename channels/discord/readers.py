"""Who may read a channel. Only a bot with a privileged intent is told of a change, so it asks."""

import asyncio
import time
from functools import reduce
from operator import or_

from discord import ChannelType, Permissions

from channels.discord.client import Client
from channels.incoming import Json
from crewgate.errors import DeliveryError

FRESH_SECONDS = 30.0
_PATIENCE = 3.0
_TO_READ = Permissions(view_channel=True, read_message_history=True)


class Readers:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._answers: dict[str, asyncio.Task[Json]] = {}
        self._since = time.monotonic()

    async def may_read(self, chat: str, thread: str, user: str) -> bool:
        """False also if Discord does not say."""
        if time.monotonic() - self._since >= FRESH_SECONDS:
            self._answers, self._since = {}, time.monotonic()
        if not (channel := await self._get(f"/channels/{chat}")):
            return False
        path = f"/guilds/{channel['guild_id']}"
        guild, member = await asyncio.gather(self._get(path), self._get(f"{path}/members/{user}"))
        if not (guild and member):
            return False
        rights = _rights(guild, channel, {*member["roles"]}, user)
        if not rights.is_superset(_TO_READ):
            return False
        if not thread or rights.manage_threads:
            return True
        if not (inner := await self._get(f"/channels/{thread}")):
            return False
        is_public = inner["type"] != ChannelType.private_thread.value
        return is_public or bool(await self._get(f"/channels/{thread}/thread-members/{user}"))

    async def _get(self, path: str) -> Json:
        if path not in self._answers:
            self._answers[path] = asyncio.create_task(self._ask(path))
        return await asyncio.shield(self._answers[path])

    async def _ask(self, path: str) -> Json:
        try:
            async with asyncio.timeout(_PATIENCE):
                return dict(await self._client.call("GET", path))
        except (DeliveryError, TimeoutError):
            return {}


def _rights(guild: Json, channel: Json, roles: set[str], user: str) -> Permissions:
    """The roles' rights, then the channel's overwrites for everyone, their roles and them."""
    everyone = {channel["guild_id"]}
    held = (int(role["permissions"]) for role in guild["roles"] if role["id"] in everyone | roles)
    rights = reduce(or_, held, 0)
    if user == guild["owner_id"] or Permissions(rights).administrator:
        return Permissions.all()
    for ids in (everyone, roles, {user}):
        found = [each for each in channel.get("permission_overwrites", ()) if each["id"] in ids]
        rights &= ~reduce(or_, (int(each["deny"]) for each in found), 0)
        rights |= reduce(or_, (int(each["allow"]) for each in found), 0)
    return Permissions(rights)
