"""Forges: where a repository's pull requests live. Adapters only translate."""

import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import SecretStr

from channels.forges.protocol import ForgeError
from crewgate.phrases import Reason

if TYPE_CHECKING:
    from channels.forges.protocol import Forge

__all__ = ["ForgeError", "locate", "open_forge"]

_LIKE_SCP = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.+)")
_OWNER_AND_NAME = re.compile(r"(.*)/(\w[\w.-]*/(?!\.+$)[\w.-]+)", re.ASCII)
_NO_NAME = Reason("`url` must end in owner/name", "`url` 必须以 owner/name 结尾")
_NO_HOST = Reason(
    "`url` names no host, so `base_url` must give the forge's API",
    "`url` 中没有主机名，请用 `base_url` 指明代码平台的 API 地址",
)


def locate(url: str) -> tuple[str, str]:
    """A git URL's web site, if it has a host, and its owner/name."""
    parts = urlsplit(_LIKE_SCP.sub(r"ssh://\1/\2", url) if _LIKE_SCP.fullmatch(url) else url)
    found = _OWNER_AND_NAME.fullmatch("/" + parts.path.strip("/").removesuffix(".git"))
    if not found:
        raise ForgeError(_NO_NAME)
    if parts.scheme in ("http", "https"):
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{found[1]}", found[2]
    return f"https://{parts.hostname}" if parts.hostname else "", found[2]


def open_forge(kind: str, url: str, base_url: str | None, token: SecretStr | None) -> "Forge":
    """`kind` is github or gitea. Close what it returns, or use it with `async with`."""
    from channels.forges.gitea import Gitea
    from channels.forges.github import GitHub

    site, repository = locate(url)
    if not (base_url or site):
        raise ForgeError(_NO_HOST)
    adapter = {"github": GitHub, "gitea": Gitea}[kind]
    return adapter(adapter.api_url(site, (base_url or "").rstrip("/")), repository, token)
