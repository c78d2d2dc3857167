"""Calls the Bot API through python-telegram-bot, and says what each failure means."""

import asyncio
import re
import warnings
from typing import Any

import aiohttp
import telegram
from telegram import error
from telegram.error import TelegramError
from telegram.request import BaseRequest, RequestData
from telegram.warnings import PTBUserWarning

from channels import http
from channels.protocol import MEGABYTE
from channels.telegram import Settings
from crewgate.errors import DeliveryError
from crewgate.json_reader import read_json
from crewgate.phrases import Reason

POLL_SECONDS = 25  # under the session's limit on silence
LARGEST_DOWNLOAD = 20 * MEGABYTE

_RETRY_AFTER = re.compile(rb'"retry_after":\s*(\d+(?:\.\d+)?)')
_NOT_THERE = ("chat not found", "peer_id_invalid", "chat was deactivated")


class Moved(DeliveryError):
    """The group has become a supergroup, with a new id."""

    def __init__(self, chat: str) -> None:
        super().__init__(
            Reason(f"the group has moved to {chat}", f"群组已迁移到 {chat}"), outcome="rejected"
        )
        self.chat = chat


class WebhookInTheWay(DeliveryError):
    pass


class _Classified(error.TelegramError):
    """Carries the transport's verdict through the SDK, which would rewrap any other error."""

    def __init__(self, verdict: DeliveryError) -> None:
        super().__init__(str(verdict))
        self.verdict = verdict


class _AiohttpRequest(BaseRequest):
    read_timeout = http.TIMEOUT.sock_read

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def initialize(self) -> None:
        pass

    async def shutdown(self) -> None:
        await self._session.close()

    @staticmethod
    def parse_json_payload(payload: bytes) -> dict[str, Any]:
        try:
            return dict(read_json(payload.decode(errors="replace"), prune=True))
        except ValueError:
            raise TelegramError("Invalid server response") from None

    async def do_request(  # type: ignore[override]
        self, url: str, method: str, request_data: RequestData, **timeouts: Any
    ) -> tuple[int, bytes]:
        body: dict[str, Any] = {"json": request_data.parameters}
        if request_data.contains_files:
            form = aiohttp.FormData(request_data.json_parameters, quote_fields=False)
            for field, (name, content, media_type) in request_data.multipart_data.items():
                form.add_field(field, content, filename=name, content_type=media_type)
            body = {"data": form}
        try:
            async with self._session.request(method, url, **body) as response:
                status, answer = response.status, await response.read()
        except http.NETWORK_ERRORS as failure:
            raise _Classified(http.network_failure("Telegram", failure)) from None
        # Read here, since the SDK is changing this number's type, and warns each time.
        if status == 429 and (wait := _RETRY_AFTER.search(answer)):
            reason = Reason(
                f"Telegram's rate limit; retry in {wait[1].decode()} seconds",
                f"触发了 Telegram 的频率限制，{wait[1].decode()} 秒后重试",
            )
            raise _Classified(DeliveryError(reason, outcome="retry", wait=float(wait[1])))
        # A proxy's error page is not Telegram's verdict, and the SDK would log it, URL and all.
        if status >= 500 or status == 429 or answer[:1] != b"{":
            raise _Classified(http.outage("Telegram", status))
        return status, answer


class Client:
    def __init__(self, settings: Settings) -> None:
        self._token = settings.token.get_secret_value()
        self._files_url = f"{settings.base_url}/file/bot{self._token}"
        self.session = http.new_session(settings.proxy)
        self._request = _AiohttpRequest(self.session)
        self._bot = telegram.Bot(
            self._token,
            base_url=f"{settings.base_url}/bot",
            request=self._request,
            get_updates_request=self._request,
        )
        self.id = self._token.partition(":")[0]
        # The SDK advises its typed methods on every raw call. `call` says why we do without them.
        warnings.filterwarnings("ignore", r"Please use 'Bot\.", PTBUserWarning)

    async def call(self, method: str, **parameters: Any) -> Any:
        """Parameters that are None are left out. Raises `DeliveryError`.

        Answers stay dicts: the SDK's objects cost more than the call, and one update that they
        cannot read would fail its whole batch.
        """
        try:
            return await self._bot.do_api_request(method, parameters)
        except error.TelegramError as failure:
            raise self._verdict(failure) from None
        except KeyError:
            raise DeliveryError(
                Reason("Telegram's answer has no result", "Telegram 的响应中没有结果"),
                outcome="uncertain",
            ) from None

    async def attempt(self, method: str, **parameters: Any) -> Any:
        """For a call whose failure must hold nothing up; None if it fails."""
        try:
            async with asyncio.timeout(5):
                return await self.call(method, **parameters)
        except (DeliveryError, TimeoutError):
            return None

    async def file_url(self, file_id: str) -> str:
        found = await self.call("getFile", file_id=file_id)
        return f"{self._files_url}/{found.get('file_path')}"

    async def close(self) -> None:
        await self._request.shutdown()

    def _verdict(self, failure: error.TelegramError) -> DeliveryError:
        said = failure.message.replace(self._token, "<token>")
        match failure:
            case _Classified():
                return failure.verdict
            case error.ChatMigrated():
                return Moved(str(failure.new_chat_id))
            case error.InvalidToken():  # replies wait for a new token
                reason = Reason(
                    "Telegram refuses the token; get a new one from @BotFather",
                    "Telegram 拒绝了令牌，请向 @BotFather 重新获取",
                )
                return DeliveryError(reason, outcome="retry")
            case error.Conflict() if "webhook" in said.lower():
                return WebhookInTheWay(
                    Reason(
                        "a webhook is set for this bot (409)", "这个机器人已设置了 webhook（409）"
                    ),
                    outcome="retry",
                )
            case error.Conflict():
                reason = Reason(
                    "another program is polling with this bot's token (409), and Telegram allows "
                    "one; stop the other, or give each a bot of its own",
                    "另一个程序正在用这个机器人的令牌拉取消息（409），而 Telegram 只允许一个；"
                    "请停掉那个程序，或让它们各用一个机器人",
                )
                return DeliveryError(reason, outcome="retry")
            case error.Forbidden():
                return DeliveryError(Reason.quoted(said), outcome="absent")
            case error.BadRequest() if any(words in said.lower() for words in _NOT_THERE):
                return DeliveryError(Reason.quoted(said), outcome="absent")
            case error.NetworkError() if not said.startswith("Unknown error"):  # any other 4xx
                return DeliveryError(Reason.quoted(said), outcome="rejected")
        return DeliveryError(
            Reason("Telegram's answer could not be read", "无法解析 Telegram 的响应"),
            outcome="uncertain",
        )
