"""Reads missed messages from Discord's channels and threads. A chat is `<server>/<channel>`."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

from discord.utils import time_snowflake

from channels.backlog import retry_rate_limited
from channels.discord.client import Client, DiscordError
from channels.discord.parse import DiscordParser
from channels.incoming import Json, skipping_unreadable
from crewgate.message import Inbound, Recall

PAGE = 100


class DiscordHistory:
    def __init__(self, client: Client, reader: DiscordParser) -> None:
        self._client, self._reader = client, reader
        self._threads: dict[str, list[Json]] = {}  # the active ones, by server

    def id_at(self, seconds: float) -> str:
        return str(time_snowflake(datetime.fromtimestamp(seconds, UTC)))

    def chat_of(self, message: Inbound) -> str:
        return f"{message.guild}/{message.address.chat}"

    async def chats(self, after: str) -> list[str]:
        """Discord does not tell a bot which direct chats it has."""
        found = []
        async for guild in self._paged("/users/@me/guilds", "0"):
            channels = await self._look_up(f"/guilds/{guild['id']}/channels", [])
            threads = await self._active_threads(guild["id"])
            ids = [each["id"] for each in channels if _active_since(each, after)]
            ids += (each["parent_id"] for each in threads if _active_since(each, after))
            found += [f"{guild['id']}/{each}" for each in ids]
        return found

    async def messages(self, chat: str, after: str) -> list[Inbound]:
        guild, _, channel = chat.partition("/")
        inbound = []
        for each in (channel, *(await self._threads_of(guild, channel, after) if guild else ())):
            try:
                inbound += await self._messages_in(guild, each, after)
            except DiscordError as error:  # a forum has only threads, and a thread may be private
                if each == channel and error.outcome == "absent":
                    raise
        return inbound

    async def _threads_of(self, guild: str, channel: str, after: str) -> list[str]:
        archived = await self._look_up(f"/channels/{channel}/threads/archived/public", {})
        threads = (*await self._active_threads(guild), *archived.get("threads", ()))
        return [t["id"] for t in threads if t["parent_id"] == channel and _active_since(t, after)]

    async def _active_threads(self, guild: str) -> list[Json]:
        if guild not in self._threads:
            active = await self._look_up(f"/guilds/{guild}/threads/active", {})
            self._threads[guild] = active.get("threads", [])
        return self._threads[guild]

    async def _messages_in(self, guild: str, channel: str, after: str) -> list[Inbound]:
        """Unlike an event, a message in history names neither its server nor its author's roles."""
        members: dict[str, Json] = {}
        inbound: list[Inbound | Recall] = []
        async for data in self._paged(f"/channels/{channel}/messages", after):
            with skipping_unreadable("discord", self._reader.account):
                user = data["author"]["id"]
                if guild and user not in members and not data["author"].get("bot"):
                    members[user] = await self._look_up(f"/guilds/{guild}/members/{user}", {})
                known = {"guild_id": guild, "member": members.get(user)}
                inbound += await self._reader.read("MESSAGE_CREATE", data | known)
        return [each for each in inbound if isinstance(each, Inbound)]

    async def _paged(self, path: str, after: str) -> AsyncIterator[Json]:
        while True:
            query = {"after": after, "limit": PAGE}
            page = await retry_rate_limited(partial(self._client.call, "GET", path, params=query))
            for each in page:
                yield each
            if len(page) < PAGE:
                return
            after = max((each["id"] for each in page), key=int)

    async def _look_up(self, path: str, if_refused: Any) -> Any:
        return await retry_rate_limited(partial(self._client.look_up, path, if_refused))


def _active_since(channel: Json, after: str) -> bool:
    return int(channel.get("last_message_id") or 0) > int(after)
