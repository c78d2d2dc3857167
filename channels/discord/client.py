"""Calls Discord's HTTP API, and says what each failure means.

discord.py's own client retries by itself, which would repeat a webhook's post behind the outbox's
back, and has one base URL for the whole process. So it only builds requests and reads errors here.
"""

from typing import Any

import aiohttp
import discord
from discord.http import INTERNAL_API_VERSION, MultipartParameters

from channels import http
from channels.discord import Settings
from crewgate.errors import DeliveryError
from crewgate.phrases import Reason

BAD_TOKEN = Reason(
    "Discord refuses the token; reset it on the application's Bot page",
    "Discord 拒绝了令牌，请在应用的 Bot 页面重置",
)
UNKNOWN_WEBHOOK = 10015
_NOT_THERE = {10003, 10004, 50001, 50007}  # no such channel or server, no access, closed DMs


class DiscordError(DeliveryError):
    def __init__(self, error: discord.HTTPException) -> None:
        said = " ".join(error.text.split())
        reason = Reason(f"Discord: {said} ({error.code})", f"Discord：“{said}”（{error.code}）")
        super().__init__(reason, outcome="absent" if error.code in _NOT_THERE else "rejected")
        self.code = error.code


class Client:
    def __init__(self, settings: Settings) -> None:
        self.session = http.new_session(settings.proxy)
        self._url = f"{settings.base_url}/api/v{INTERNAL_API_VERSION}"
        self._headers = {
            "Authorization": f"Bot {settings.token.get_secret_value()}",
            "User-Agent": f"DiscordBot (https://github.com/Rapptz/discord.py, {discord.__version__})",
        }

    async def call(self, method: str, path: str, **request: Any) -> Any:
        """Raises `DeliveryError`, which never quotes `path`: a webhook's holds its token."""
        response, answer = await http.call(
            "Discord", self.session, method, self._url + path, headers=self._headers, **request
        )
        if response.ok:
            return answer
        if response.status == 429:
            wait = answer.get("retry_after")
            raise DeliveryError(
                Reason("Discord's rate limit", "触发了 Discord 的频率限制"),
                outcome="retry",
                wait=wait,
            )
        if response.status == 401 and not answer.get("code"):  # replies wait for a new token
            raise DeliveryError(BAD_TOKEN, outcome="retry")
        if response.status >= 500:
            raise http.outage("Discord", response.status)
        raise DiscordError(discord.HTTPException(response, answer))

    async def look_up(self, path: str, if_refused: Any) -> Any:
        try:
            return await self.call("GET", path)
        except DiscordError:
            return if_refused

    async def write(
        self, method: str, path: str, message: MultipartParameters, **query: str
    ) -> str:
        """Returns the message's id."""
        form = aiohttp.FormData(quote_fields=False)
        for field in message.multipart or ():
            form.add_field(**field)
        body = {"data": form} if message.multipart else {"json": message.payload}
        return str((await self.call(method, path, params=query, **body))["id"])
