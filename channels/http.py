"""HTTP helpers for adapters: sessions, errors, downloads and uploads."""

import asyncio
import mimetypes
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import aiohttp
from pydantic import SecretStr

from channels.protocol import MEGABYTE, Fetched
from crewgate.errors import DeliveryError
from crewgate.json_reader import read_json
from crewgate.message import Attachment
from crewgate.network.connector import NEVER_SENT, Connector, cause_of
from crewgate.network.proxies import ProxyRule
from crewgate.phrases import Language, Phrase, Reason

NETWORK_ERRORS = (aiohttp.ClientError, OSError)  # a timeout is an OSError
TIMEOUT = aiohttp.ClientTimeout(total=600, sock_connect=10, sock_read=30)

_UNREADABLE = Phrase(
    "this kind of attachment cannot be read ({what})", "无法读取这类附件（{what}）"
)
_NOT_STORED = Phrase(
    "the gateway's temporary folder could not take it ({why}).",
    "网关的临时目录无法存放它（{why}）。",
)
_TOO_LARGE = Phrase("the file is larger than {size} MB", "文件超过 {size} MB")
_UNREACHABLE = Phrase(
    "cannot reach {platform} ({cause}); check the network, `proxy` and `base_url`",
    "连不上 {platform}（{cause}），请检查网络、`proxy` 和 `base_url`",
)
_SILENT = Phrase("{platform} did not answer ({cause})", "{platform} 没有响应（{cause}）")
_ANSWERED = Phrase("{platform} answered HTTP {status}", "{platform} 返回了 HTTP {status}")
_FILE_SERVER = Reason("the file's server", "文件服务器")
NOT_A_FILE = Reason("a text cannot become a file", "文字消息不能改成文件")


def new_session(proxy: SecretStr | None) -> aiohttp.ClientSession:
    """`proxy` is the account's own. Without one, the environment's applies."""
    rule = ProxyRule(proxy.get_secret_value() if proxy else None)
    return aiohttp.ClientSession(
        connector=Connector(rule, limit=0), cookie_jar=aiohttp.DummyCookieJar(), timeout=TIMEOUT
    )


def network_failure(platform: str | Reason, error: Exception) -> DeliveryError:
    phrase = _UNREACHABLE if (unsent := isinstance(error, NEVER_SENT)) else _SILENT
    reason = phrase.reason(platform=platform, cause=cause_of(error))
    return DeliveryError(reason, outcome="retry" if unsent else "uncertain")


def outage(platform: str | Reason, status: int) -> DeliveryError:
    reason = _ANSWERED.reason(platform=platform, status=status)
    return DeliveryError(reason, outcome="retry" if status in (429, 503) else "uncertain")


async def call(
    platform: str, session: aiohttp.ClientSession, method: str, url: str, **request: Any
) -> tuple[aiohttp.ClientResponse, Any]:
    """The response and its JSON. Raises `DeliveryError` if no JSON comes back."""
    try:
        async with session.request(method, url, **request) as response:
            body = await response.read()
    except NETWORK_ERRORS as error:
        raise network_failure(platform, error) from None
    try:
        return response, read_json(body or b"{}", prune=True)
    except ValueError:
        raise outage(platform, response.status) from None


def refuse_if_larger(size: int, most: int, language: Language) -> None:
    if size > most:
        raise DeliveryError(
            Reason.verbatim(_TOO_LARGE(language, size=most // MEGABYTE)), outcome="rejected"
        )


def refuse_if_unreadable(attachment: Attachment, most: int, language: Language) -> None:
    if not attachment.ref:
        raise DeliveryError(_UNREADABLE.reason(what=attachment.name), outcome="rejected")
    refuse_if_larger(attachment.size, most, language)


async def spooled(response: aiohttp.ClientResponse, most: int, language: Language) -> IO[bytes]:
    """The body. A large one goes to a temporary file, so that many at once do not fill the memory."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(SpooledTemporaryFile(MEGABYTE // 4))
        async for chunk in response.content.iter_any():
            size = max(file.tell() + len(chunk), response.content_length or 0)
            refuse_if_larger(size, most, language)
            try:
                file.write(chunk)  # while it waited for a thread, each download's buffer would fill
            except OSError as error:  # it would pass for the network's
                reason = _NOT_STORED.reason(why=error.strerror)
                raise DeliveryError(reason, outcome="rejected") from None
        on_failure.pop_all()
    return file


async def fetch(
    session: aiohttp.ClientSession,
    url: str,
    attachment: Attachment,
    most: int,
    language: Language,
    headers: Mapping[str, str] | None = None,
) -> Fetched:
    refuse_if_unreadable(attachment, most, language)
    try:
        async with session.get(url, headers=headers) as response:
            if response.status >= 500 or response.status == 429:
                raise outage(_FILE_SERVER, response.status)
            if response.status != 200:
                raise DeliveryError(Reason.verbatim(f"HTTP {response.status}"), outcome="rejected")
            file = await spooled(response, most, language)
    except NETWORK_ERRORS as error:
        raise network_failure(_FILE_SERVER, error) from None
    return Fetched(file=file, name=attachment.name, media_type=attachment.media_type)


@dataclass(frozen=True, slots=True)
class Upload:
    """The part of a post that is a file."""

    path: Path

    @property
    def media_type(self) -> str:
        return mimetypes.guess_type(self.path.name)[0] or "application/octet-stream"

    async def read(self, most: int, language: Language) -> bytes:
        try:
            refuse_if_larger(self.path.stat().st_size, most, language)
            return await asyncio.to_thread(self.path.read_bytes)
        except OSError as error:
            raise DeliveryError(
                Reason.quoted(str(error.strerror)).about(self.path.name), outcome="rejected"
            ) from None
