"""A client for the parts of GitHub's REST API that we read."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any
from urllib.parse import quote

import aiohttp

from channels import http
from channels.github import Settings
from crewgate.errors import CrewgateError
from crewgate.json_reader import read_json
from crewgate.phrases import Phrase

_LIMITED = Phrase("GitHub's rate limit was reached", "已达到 GitHub 的调用频率上限")
_UNREADABLE = Phrase("GitHub could not be read ({cause})", "无法读取 GitHub（{cause}）")
_ANSWERED = Phrase("GitHub answered {cause}", "GitHub 返回 {cause}")
_BAD_TOKEN = Phrase(
    "GitHub answered {cause}: `token` is wrong or has expired",
    "GitHub 返回 {cause}：`token` 有误或已过期",
)
_NO_ACCESS = Phrase(
    "GitHub answered {cause}: `token` needs read access to Actions and Contents",
    "GitHub 返回 {cause}：`token` 需要 Actions 和 Contents 的读取权限",
)
_FINAL = {401: _BAD_TOKEN, 403: _NO_ACCESS, 404: _NO_ACCESS, 410: _ANSWERED}


class GitHubError(CrewgateError):
    def __init__(self, reason: Phrase, cause: str | int = "", wait: float = 0) -> None:
        self.wait, self.is_final = wait, cause in _FINAL  # final: asking again would not help
        super().__init__(reason.reason(cause=cause))


class Api:
    def __init__(self, settings: Settings) -> None:
        self._base_url = settings.base_url
        self._headers = {"Accept": "application/vnd.github+json", "User-Agent": "crewgate"}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token.get_secret_value()}"
        self._session = http.new_session(proxy=None)

    async def close(self) -> None:
        await self._session.close()

    async def get(self, repository: str, path: str = "", **query: str | int) -> Any:
        return await self.get_path(f"/repos/{quote(repository)}{path}", **query)

    async def get_path(self, path: str, **query: str | int) -> Any:
        async with self._request(path, query) as response:
            return await response.json(content_type=None, loads=partial(read_json, prune=True))

    async def stream_log(self, repository: str, job: int, feed: Callable[[bytes], None]) -> None:
        """aiohttp drops `Authorization` on the redirect to the storage host, which would refuse it."""
        path = f"/repos/{quote(repository)}/actions/jobs/{job}/logs"
        async with self._request(path, {}) as response:
            async for chunk in response.content.iter_chunked(256 * 1024):
                feed(chunk)

    @asynccontextmanager
    async def _request(self, path: str, query: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        url = self._base_url + path
        try:
            async with self._session.get(url, params=query, headers=self._headers) as response:
                _require_success(response)
                yield response
        except (*http.NETWORK_ERRORS, ValueError) as error:
            raise GitHubError(_UNREADABLE, type(error).__name__) from None


def rate_limit_wait(response: aiohttp.ClientResponse) -> float | None:
    """The seconds to wait, if the answer says that a rate limit was reached."""
    status, headers = response.status, response.headers
    if status in (403, 429) and (retry_after := headers.get("retry-after", "")).isdecimal():
        return int(retry_after)
    if status in (403, 429) and headers.get("x-ratelimit-remaining") == "0":
        now = parsedate_to_datetime(headers.get("date", "")).timestamp()  # our clock may be wrong
        return float(headers.get("x-ratelimit-reset", 0)) - now
    return None


def _require_success(response: aiohttp.ClientResponse) -> None:
    if (wait := rate_limit_wait(response)) is not None:
        raise GitHubError(_LIMITED, wait=wait)
    if response.status >= 400:
        raise GitHubError(_FINAL.get(response.status, _ANSWERED), response.status)
