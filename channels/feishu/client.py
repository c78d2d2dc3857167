"""One app's pooled HTTP calls and its access token."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp

from channels.feishu import Settings
from channels.feishu.errors import STALE_TOKEN, FeishuError
from channels.http import NETWORK_ERRORS, network_failure, new_session, spooled
from channels.protocol import MEGABYTE, Fetched
from crewgate.clock import uptime
from crewgate.errors import DeliveryError
from crewgate.json_reader import read_json
from crewgate.phrases import Language, Reason

T = TypeVar("T")
_Read = Callable[[aiohttp.ClientResponse], Awaitable[T]]
MAX_FILE_BYTES = 30 * MEGABYTE
_TOKEN_MARGIN = 600  # Feishu issues a new one only in a token's last half hour
_JSON = "application/json; charset=utf-8"


as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def message_path(message_id: str, *below: str) -> str:
    return "/im/v1/messages/" + "/".join(quote(each, safe="") for each in (message_id, *below))


class Client:
    """Every failure is a `DeliveryError`. Calls `count` for each call that uses up quota."""

    def __init__(self, settings: Settings, count: Callable[[], None]) -> None:
        self.settings, self._count = settings, count
        self._token, self._good_until = "", 0.0
        self._renewing = asyncio.Lock()
        self.session = new_session(settings.proxy)

    async def call(self, method: str, path: str, body: Any = None, **query: str) -> dict[str, Any]:
        """The answer's `data`, or the whole answer where it has none."""
        data = _payload(body)
        answer = await self._authorized(method, path, _read_answer, data=data, params=query)
        return answer.get("data") or answer

    async def call_as(
        self, user_token: str, method: str, path: str, body: Any, query: dict[str, str]
    ) -> dict[str, Any]:
        """Like `call`, with a person's rights. Renewing their token is left to the caller."""
        answer = await self._with_token(
            user_token, method, path, _read_answer, data=_payload(body), params=query
        )
        return answer.get("data") or answer

    async def upload(self, what: str, name: str, data: bytes, **fields: str) -> dict[str, str]:
        """`what` is "image" or "file". Returns the content of a message that shows it."""

        form = aiohttp.FormData(fields)
        form.add_field(what, data, filename=name)
        answer = await self._authorized("POST", f"/im/v1/{what}s", _read_answer, data=form())
        return {f"{what}_key": answer["data"][f"{what}_key"]}

    async def download(self, path: str, language: Language, **query: str) -> Fetched:
        read = partial(_read_file, language=language)
        return await self._authorized("GET", path, read, params=query)

    async def socket_endpoint(self) -> dict[str, Any]:
        app = self.settings
        body = {"AppID": app.app_id, "AppSecret": app.app_secret.get_secret_value()}
        async with self._request("POST", "/callback/ws/endpoint", json=body) as response:
            return dict((await _read_answer(response))["data"])

    async def token(self) -> str:
        async with self._renewing:
            if uptime() >= self._good_until:
                app, path = self.settings, "/open-apis/auth/v3/tenant_access_token/internal"
                body = {"app_id": app.app_id, "app_secret": app.app_secret.get_secret_value()}
                try:
                    async with self._request("POST", path, json=body) as response:
                        answer = await _read_answer(response)
                except DeliveryError as error:
                    error.outcome = "retry"  # no fault of the message that needed it
                    raise
                self._token, life = answer["tenant_access_token"], answer.get("expire", 7200)
                self._good_until = uptime() + max(life - _TOKEN_MARGIN, life / 2)
            return self._token

    async def _authorized(
        self, method: str, path: str, read: _Read[T], *, retry: bool = True, **options: Any
    ) -> T:
        token = await self.token()
        try:
            return await self._with_token(token, method, path, read, **options)
        except FeishuError as error:
            if error.code not in STALE_TOKEN or not retry:
                raise
        if token == self._token:
            self._good_until = 0
        return await self._authorized(method, path, read, retry=False, **options)

    async def _with_token(
        self, token: str, method: str, path: str, read: _Read[T], **options: Any
    ) -> T:
        options["headers"] = {"Authorization": f"Bearer {token}"}
        async with self._request(method, f"/open-apis{path}", **options) as response:
            self._count()
            return await read(response)

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        origin = self.settings.base_url
        try:
            async with self.session.request(method, origin + path, **options) as response:
                yield response
        except NETWORK_ERRORS as error:
            raise network_failure("Feishu", error) from None


def _payload(body: Any) -> aiohttp.BytesPayload | None:
    """Limits are on the bytes sent, and an escaped Chinese character takes twice as many."""
    if body is None:
        return None
    return aiohttp.BytesPayload(as_json(body).encode(), content_type=_JSON)


async def _read_answer(response: aiohttp.ClientResponse) -> dict[str, Any]:
    try:
        answer = dict(read_json(await response.read(), prune=True))
    except (ValueError, TypeError):
        if response.ok:  # a proxy's page, perhaps
            raise DeliveryError(
                Reason("Feishu's answer was not JSON", "飞书的响应不是 JSON"), outcome="uncertain"
            ) from None
        answer = {}
    if answer.get("code") or not response.ok:
        reset = response.headers.get("x-ogw-ratelimit-reset", "")
        said = str(answer.get("msg", ""))
        raise FeishuError(answer.get("code") or 0, said, response.status, reset)
    return answer


async def _read_file(response: aiohttp.ClientResponse, language: Language) -> Fetched:
    if not response.ok:
        await _read_answer(response)
    file = await spooled(response, MAX_FILE_BYTES, language)
    known = response.content_type != "application/octet-stream"
    return Fetched(file=file, media_type=response.content_type if known else "")
