"""Receives a bot's updates, and acknowledges each only once the gateway has it."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from typing import Any

import structlog

from channels.incoming import Json
from channels.protocol import MEGABYTE, Bot, Finding, Port, Refused, Webhook
from channels.telegram import Settings, checks, parse
from channels.telegram.client import POLL_SECONDS, Client, WebhookInTheWay
from channels.telegram.sending import TelegramSender
from channels.webhooks import json_object, same
from crewgate.errors import DeliveryError

log = structlog.get_logger()

# In rounds of the event loop: a turn that has just begun asks its model before the next poll.
_HEAD_START = 2


class _TelegramBot(TelegramSender):
    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(Client(settings), port)
        self._settings = settings
        self._me: Bot | None = None
        self._has_menu = False
        self._background: set[asyncio.Task[Any]] = set()

    async def check(self) -> Sequence[Finding]:
        return await checks.check(self._client, self._settings)

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await self._client.close()

    async def _identify(self) -> Bot:
        user = await self._client.call("getMe")
        self._me = Bot(str(user["id"]), f"@{user['username']}")
        return self._me

    async def _connected(self, me: Bot) -> None:
        await self._port.connected(me)
        if not self._has_menu:
            self._in_background(self._set_menu())

    async def _accept(self, updates: Sequence[Json], me: Bot) -> None:
        if inbound := parse.read(updates, self._port.account, me):
            await self._port.accept(*inbound)
        for update in updates:
            press = update.get("callback_query")
            if isinstance(press, dict):  # the answer stops the button's spinner
                query = {"callback_query_id": press.get("id")}
                self._in_background(self._client.attempt("answerCallbackQuery", **query))

    async def _set_menu(self) -> None:
        known = self._port.commands.items()
        helps = {name: text for name, text in known if re.fullmatch("[a-z0-9_]{1,32}", name)}
        for code in (None, "en", "zh"):  # people see their own language, else the team's
            language = code or self._port.language
            menu = [
                {"command": name, "description": getattr(text, language)[:256]}
                for name, text in helps.items()
            ]
            if not await self._client.attempt("setMyCommands", commands=menu, language_code=code):
                return
        self._has_menu = True

    def _in_background(self, work: Any) -> None:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)


class PollingBot(_TelegramBot):
    async def listen(self) -> None:
        me = await self._identify()
        try:
            updates = await self._poll(None, 0)
        except WebhookInTheWay:
            log.warning("removing the bot's webhook", account=f"telegram.{self._port.account}")
            await self._client.call("deleteWebhook")
            updates = await self._poll(None, 0)
        await self._connected(me)
        offset = None
        while True:
            await self._accept(updates, me)
            # Ids start again anywhere after an idle week, when an old offset would discard them.
            offset = updates[-1]["update_id"] + 1 if updates else None
            for _ in range(_HEAD_START):
                await asyncio.sleep(0)
            updates = await self._poll(offset, POLL_SECONDS)

    async def _poll(self, offset: int | None, seconds: int) -> list[Json]:
        updates: list[Json] = await self._client.call(
            "getUpdates", offset=offset, timeout=seconds, allowed_updates=parse.WANTED
        )
        return updates


class WebhookBot(_TelegramBot):
    max_body = MEGABYTE

    @property
    def _secret(self) -> str:
        assert self._settings.secret
        return self._settings.secret.get_secret_value()

    async def listen(self) -> None:
        me = await self._identify()
        if url := self._settings.webhook_url:
            await self._client.call(
                "setWebhook",
                url=url,
                secret_token=self._secret,
                allowed_updates=parse.WANTED,
                max_connections=1,  # more would let messages overtake each other
            )
        await self._connected(me)

    async def receive(self, request: Webhook) -> Mapping[str, Any]:
        if not same(request.headers.get("x-telegram-bot-api-secret-token", ""), self._secret):
            raise Refused(401, "the secret token is missing or wrong")
        update = json_object(request.body)
        try:
            me = self._me or await self._identify()
        except DeliveryError as error:
            raise Refused(503, str(error)) from None
        await self._accept([update], me)
        return {}
