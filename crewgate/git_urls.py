"""What a git URL says about where it leads: its host, and the kind of forge there."""

import re
from typing import Literal

ForgeName = Literal["github", "gitea", "none"]

_BY_HOST: dict[str, ForgeName] = {
    "github.com": "github",
    "gitea.com": "gitea",
    "codeberg.org": "gitea",
}
_HOST = re.compile(r"\w+://(?:[^/?#]*@)?([^/:?#]*)|(?:[^@/:]+@)?([^/:]+):")


def host_of(url: str) -> str:
    """Of a URL or of `user@host:path`. Empty for a path."""
    found = _HOST.match(url)
    return (found[1] or found[2] or "").lower() if found else ""


def forge_by_host(url: str) -> ForgeName:
    return _BY_HOST.get(host_of(url), "none")
