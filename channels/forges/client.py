"""Calls one repository's part of a forge's REST API, and words what goes wrong."""

import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from math import ceil
from typing import Any, TypeVar
from urllib.parse import urlencode

import aiohttp
from pydantic import BaseModel, SecretStr, TypeAdapter
from yarl import URL

from channels import http
from channels.forges.protocol import ForgeError
from channels.github.api import rate_limit_wait
from crewgate.json_reader import read_json
from crewgate.network.connector import cause_of
from crewgate.phrases import Phrase, Reason

T = TypeVar("T")
_adapter: Any = cache(TypeAdapter)

PAGE = 50  # the most that Gitea gives by default
_MAX_PAGES, _MAX_CACHED = 40, 1000
_LEAST_WAIT = 60  # GitHub's advice for a limit that names no time

_UNREACHABLE = Phrase(
    "cannot reach {forge} ({cause}); check the network and `base_url`",
    "连不上 {forge}（{cause}），请检查网络和 `base_url`",
)
_ODD = Phrase(
    "{forge}'s answer was not as documented; check `forge` and `base_url`",
    "{forge} 的响应与文档不符，请检查 `forge` 和 `base_url`",
)
_LIMITED = Phrase(
    "{forge}'s rate limit was reached; it lifts in about {minutes} min",
    "已达到 {forge} 的调用频率上限，约 {minutes} 分钟后恢复",
)
_REFUSED = Phrase("{forge} answered {status}: {words}", "{forge} 返回 {status}：{words}")
_BY_STATUS = {
    401: Phrase(
        "{forge} answered 401: the `token` for {name} is missing, wrong or expired",
        "{forge} 返回 401：{name} 的 `token` 缺失、有误或已过期",
    ),
    403: Phrase(
        "{forge} answered 403: the `token` for {name} lacks a permission ({words})",
        "{forge} 返回 403：{name} 的 `token` 权限不足（{words}）",
    ),
    404: Phrase(
        "{forge} answered 404: it does not exist, or `token` may not see it in {name}",
        "{forge} 返回 404：对象不存在，或 `token` 无权在 {name} 中查看",
    ),
}


class _Detail(BaseModel):
    message: str = ""


class _Refusal(_Detail):
    errors: list[_Detail | str] | None = None


@dataclass(frozen=True)
class Dialect:
    forge: str
    page_size: str  # the name of that parameter
    headers: Mapping[str, str]
    least_page: int = PAGE  # a page with fewer items is the last


class Client:
    def __init__(self, dialect: Dialect, api: str, name: str, token: SecretStr | None) -> None:
        self._forge, self._name, self._url = dialect.forge, name, f"{URL(api)}/repos/{name}"
        self._least_page = dialect.least_page
        self._page_size = {dialect.page_size: str(PAGE)}
        self._headers = {"User-Agent": "crewgate", **dialect.headers}
        if token:
            self._headers["Authorization"] = f"Bearer {token.get_secret_value()}"
        self._session = http.new_session(proxy=None)
        self._cached: dict[str, tuple[str, bytes]] = {}  # by path: the ETag and the body
        self._limited_until = 0.0

    async def close(self) -> None:
        await self._session.close()

    async def get(self, kind: type[T], path: str, **query: str | int) -> T:
        """Conditional, since an unchanged answer does not count against GitHub's rate limit."""
        path += f"?{urlencode(query)}" if query else ""
        tag, body = self._cached.get(path, ("", b""))
        async with self._request("GET", path, {"If-None-Match": tag} if tag else {}) as response:
            if response.status != 304:
                tag, body = response.headers.get("ETag", ""), await response.read()
        self._cached.pop(path, None)
        if tag:
            self._cached[path] = tag, body
        if len(self._cached) > _MAX_CACHED:
            del self._cached[next(iter(self._cached))]
        return self._parse(kind, body)

    async def get_all(self, kind: type[T], path: str, key: str = "", **query: str) -> list[T]:
        """Every page of a list, which is the whole answer or lies under `key`."""
        found: list[T] = []
        for page in range(1, _MAX_PAGES + 1):
            answer: Any = await self.get(object, path, page=page, **self._page_size, **query)
            items = answer.get(key) if key and isinstance(answer, dict) else answer
            listed = self._check(list[kind], items or [])  # type: ignore[valid-type]
            found += listed
            if len(listed) < self._least_page:
                break
        return found

    async def send(self, kind: type[T], method: str, path: str, **body: object) -> T:
        async with self._request(method, path, {}, body) as response:
            return self._parse(kind, await response.read() or b"{}")

    async def stream(self, path: str, feed: Callable[[bytes], None]) -> None:
        async with self._request("GET", path, {}) as response:
            async for chunk in response.content.iter_chunked(256 * 1024):
                feed(chunk)

    def _parse(self, kind: type[T], body: bytes) -> T:
        try:
            return self._check(kind, read_json(body, prune=True))
        except ValueError:
            raise ForgeError(_ODD.reason(forge=self._forge)) from None

    def _check(self, kind: type[T], value: object) -> T:
        try:
            checked: T = _adapter(kind).validate_python(value)
        except ValueError:
            raise ForgeError(_ODD.reason(forge=self._forge)) from None
        return checked

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, headers: Mapping[str, str], body: object = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if (wait := self._limited_until - time.monotonic()) > 0:  # asking on may get us banned
            raise self._limited(wait)
        url, headers = URL(self._url + path, encoded=True), {**self._headers, **headers}
        try:
            async with self._session.request(method, url, headers=headers, json=body) as response:
                if response.status >= 400:
                    raise self._refusal(response, await response.read())
                yield response
        except (*http.NETWORK_ERRORS, ValueError) as error:
            reason = _UNREACHABLE.reason(forge=self._forge, cause=cause_of(error))
            raise ForgeError(reason, wait=0) from None

    def _limited(self, wait: float) -> ForgeError:
        return ForgeError(_LIMITED.reason(forge=self._forge, minutes=ceil(wait / 60)), wait=wait)

    def _refusal(self, response: aiohttp.ClientResponse, body: bytes) -> ForgeError:
        status, words = response.status, response.reason or ""
        with suppress(ValueError):
            said = _Refusal.model_validate_json(body)
            details = (
                each if isinstance(each, str) else each.message for each in said.errors or ()
            )
            words = "; ".join(filter(None, (said.message, *details))) or words
        wait = rate_limit_wait(response)
        if wait is None and (status == 429 or (status == 403 and "rate limit" in words)):
            wait = _LEAST_WAIT
        if wait is not None:
            self._limited_until = time.monotonic() + wait
            return self._limited(max(wait, 1))
        quoted = Reason.quoted(" ".join(words.split())[:300])
        reason = _BY_STATUS.get(status, _REFUSED).reason(
            forge=self._forge, status=status, name=self._name, words=quoted
        )
        return ForgeError(reason, status=status, wait=0 if status >= 500 else None)
