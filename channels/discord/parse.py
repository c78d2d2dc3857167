"""Turns events from Discord's Gateway into inbound messages."""

import re
from collections.abc import Sequence

from discord import InteractionType, MessageFlags, MessageType

from channels.discord.client import Client
from channels.incoming import Json, attachment_of, quote_forwarded
from channels.protocol import Bot
from crewgate.message import Address, Attachment, Inbound, Mention, Recall, Sender

_USER_MESSAGES = (MessageType.default.value, MessageType.reply.value)
_THREADS = (10, 11, 12)
_TAG = re.compile(r"<@([!&]?)(\d+)>")


class DiscordParser:
    def __init__(self, client: Client, account: str, me: Bot) -> None:
        self._client, self.account, self._me = client, account, me
        self._parents: dict[str, str] = {}  # by channel; empty unless it is a thread
        self._titles: dict[str, str] = {}  # by channel
        self._own_roles: dict[str, set[str]] = {}  # by server

    async def read(self, event: str, data: Json) -> Sequence[Inbound | Recall]:
        """If a look-up fails, the connection ends, and Discord replays the event on the next one."""
        match event:
            case "MESSAGE_CREATE" if data.get("type", 0) in _USER_MESSAGES:
                # A post through our webhook has our application's id, which is the bot's.
                is_ours = self._me.id in (data["author"]["id"], data.get("application_id"))
                return [] if is_ours else [await self._message(data)]
            case "INTERACTION_CREATE" if data["type"] == InteractionType.component.value:
                return [await self._button_press(data)]
            case "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK":
                address = await self._address(data)
                return [Recall(address, each) for each in data.get("ids") or [data["id"]]]
            case "GUILD_CREATE":
                for channel in (*data.get("channels", ()), *data.get("threads", ())):
                    self._remember(channel)
            case "THREAD_CREATE" | "CHANNEL_CREATE" | "CHANNEL_UPDATE":
                self._remember(data)
        return []

    async def _message(self, data: Json) -> Inbound:
        guild, member = data.get("guild_id", ""), data.get("member") or {}
        names = {user["id"]: _name(user, user.get("member")) for user in data.get("mentions", ())}
        # Discord offers the bot's role beside the bot, under the same name.
        own_roles = await self._roles_of_bot(guild) if data.get("mention_roles") else set()
        mentions = []

        def labelled(tag: re.Match[str]) -> str:
            if tag[2] == self._me.id or tag[2] in own_roles:
                mentions.append(Mention(self._me.label, self._me.id))
            elif tag[2] in names:
                mentions.append(Mention(f"@{names[tag[2]]}", tag[2]))
            else:
                return tag[0]
            return mentions[-1].label

        text = _TAG.sub(labelled, data.get("content", ""))
        attachments = _attachments(data)
        for snapshot in data.get("message_snapshots", ()):
            text += "\n" + quote_forwarded(snapshot["message"].get("content", ""))
            attachments += _attachments(snapshot["message"])
        attachments += _attachments(data.get("referenced_message") or {})
        is_reply = data.get("type") == MessageType.reply.value
        return Inbound(
            address := await self._address(data),
            data["id"],
            _sender(data["author"], member, "webhook_id" in data),
            text.strip(),
            mentions_bot=any(mention.id == self._me.id for mention in mentions),
            mentions=tuple(mentions),
            reply_to=data["message_reference"]["message_id"] if is_reply else "",
            quote=(data.get("referenced_message") or {}).get("content", ""),
            guild=guild,
            roles=tuple(member.get("roles", ())),
            attachments=attachments,
            chat_title=self._titles.get(address.chat, ""),
        )

    async def _button_press(self, data: Json) -> Inbound:
        member = data.get("member") or {}
        return Inbound(
            await self._address(data),
            f"press:{data['id']}",
            _sender(member.get("user") or data["user"], member, False),
            data["data"]["custom_id"].partition(":")[2],
            mentions_bot=True,
            reply_to=data["message"]["id"],
            guild=data.get("guild_id", ""),
            roles=tuple(member.get("roles", ())),
        )

    async def _address(self, data: Json) -> Address:
        """A thread belongs to its channel, so the channel's bindings and admission hold in it."""
        channel = data["channel_id"]
        if not data.get("guild_id"):
            return Address("discord", self.account, channel)
        if channel not in self._parents:
            found = await self._client.look_up(f"/channels/{channel}", {})
            self._remember({"id": channel} | found)
        parent = self._parents[channel]
        return Address("discord", self.account, parent or channel, "group", parent and channel)

    def _remember(self, channel: Json) -> None:
        is_thread = channel.get("type") in _THREADS
        self._parents[channel["id"]] = channel["parent_id"] if is_thread else ""
        if not is_thread and (name := channel.get("name")):
            self._titles[channel["id"]] = f"#{name}"

    async def _roles_of_bot(self, guild: str) -> set[str]:
        if guild not in self._own_roles:
            roles = await self._client.look_up(f"/guilds/{guild}/roles", [])
            own = (role for role in roles if role.get("tags", {}).get("bot_id") == self._me.id)
            self._own_roles[guild] = {role["id"] for role in own}
        return self._own_roles[guild]


def _name(user: Json, member: Json | None) -> str:
    return str((member or {}).get("nick") or user.get("global_name") or user["username"])


def _sender(user: Json, member: Json, is_webhook: bool) -> Sender:
    return Sender(user["id"], _name(user, member), is_bot=is_webhook or bool(user.get("bot")))


def _attachments(data: Json) -> tuple[Attachment, ...]:
    voice = bool(data.get("flags", 0) & MessageFlags.voice.flag)
    files = (
        attachment_of(
            file["url"], file["filename"], file.get("content_type", ""), file["size"], voice=voice
        )
        for file in data.get("attachments", ())
    )
    return (*files, *(Attachment("other", "", "sticker") for _ in data.get("sticker_items", ())))
