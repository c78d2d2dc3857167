"""The permissions that an app needs, and whether it has them."""

from collections.abc import Collection
from typing import NamedTuple

from channels.feishu import Settings
from channels.feishu.client import Client
from channels.protocol import Finding
from crewgate.errors import DeliveryError

_GRANTED = 1
_BROAD = "im:message"
_ALL_GROUP_MESSAGES = (
    "im:message.group_msg",
    "im:message.group_msg:readonly",
    "im:message.group_msg.include_bot:read",
)


class ScopeNeed(NamedTuple):
    purpose: str
    scopes: tuple[str, ...]  # any one will do; we ask for the first
    essential: bool = False


NEEDS = (
    ScopeNeed("send messages", ("im:message:send_as_bot", _BROAD), essential=True),
    ScopeNeed(
        "hear direct messages",
        ("im:message.p2p_msg:readonly", "im:message.p2p_msg"),
        essential=True,
    ),
    ScopeNeed(
        "hear mentions in groups",
        (
            "im:message.group_at_msg:readonly",
            "im:message.group_at_msg",
            "im:message.group_at_msg.include_bot:readonly",
            *_ALL_GROUP_MESSAGES,
        ),
        essential=True,
    ),
    ScopeNeed("hear group messages that do not mention the bot", _ALL_GROUP_MESSAGES),
    ScopeNeed("update its cards", ("im:message:update", "im:message:send_as_bot", _BROAD)),
    ScopeNeed("stream replies", ("cardkit:card:write",)),
    ScopeNeed("show that a message was seen", ("im:message.reactions:write_only", _BROAD)),
    ScopeNeed(
        "read files, quotes and forwarded messages, and notice recalls",
        ("im:message:readonly", _BROAD),
    ),
    ScopeNeed("send files and images", ("im:resource", "im:resource:upload")),
    ScopeNeed(
        "notice being added to a group",
        ("im:chat.members:bot_access", "im:chat:readonly", "im:chat:read", "im:chat"),
    ),
    ScopeNeed(
        "hide a group in the console from someone who has left it",
        ("im:chat.members:read", "im:chat:readonly", "im:chat"),
    ),
    ScopeNeed("keep a topic group's topics apart", ("im:chat:read", "im:chat:readonly", "im:chat")),
    ScopeNeed("know people's names", ("contact:user.basic_profile:readonly",)),
    ScopeNeed(
        "mention people in cards before they have written", ("contact:contact.base:readonly",)
    ),
)


_DRIVE, _DOCX, _BASE = "drive:drive", "docx:document", ("bitable:app:readonly", "bitable:app")
_METADATA = ("drive:drive.metadata:readonly", _DRIVE)
# Each line is one need: the scope that we ask for, then wider ones that do as well.
_TO_READ = (
    ("docs:document.content:read",),
    ("wiki:node:read", "wiki:wiki:readonly", "wiki:wiki"),
    ("sheets:spreadsheet:readonly", "sheets:spreadsheet", "drive:drive:readonly", _DRIVE),
    ("base:app:read", *_BASE),
    ("base:table:read", *_BASE),
    ("base:field:read", *_BASE),
    ("base:record:retrieve", *_BASE),
    _METADATA,
)
_FOR_TOOLS = {
    ("feishu_read", "tenant"): (
        *_TO_READ,
        ("docs:permission.setting:read", _DRIVE),
        ("docs:permission.member:retrieve", _DRIVE),
    ),
    ("feishu_read", "user"): (*_TO_READ, ("offline_access",)),
    ("feishu_write", "tenant"): (
        ("docx:document:create", _DOCX),
        ("docx:document.block:convert",),
        ("docx:document:write_only", _DOCX),
        ("docx:document:readonly", _DOCX),
        ("space:document:retrieve", "drive:drive:readonly", _DRIVE),
        ("docs:permission.setting:write_only", _DRIVE, _DOCX),
        ("docs:permission.member:create", _DRIVE),
        _METADATA,
    ),
}
USER_SCOPES = tuple(need[0] for need in _FOR_TOOLS["feishu_read", "user"])


def tool_scopes(tools: Collection[str], kind: str, granted: Collection[str] = ()) -> list[str]:
    """What these tools still need, for tokens of one kind: "tenant" or "user"."""
    needs = (need for tool in sorted(tools) for need in _FOR_TOOLS.get((tool, kind), ()))
    return list(dict.fromkeys(need[0] for need in needs if set(need).isdisjoint(granted)))


async def _granted(client: Client, kind: str) -> set[str]:
    listed = (await client.call("GET", "/application/v6/scopes"))["scopes"]
    ours = (each for each in listed if (each.get("scope_type") == "user") == (kind == "user"))
    return {each["scope_name"] for each in ours if each.get("grant_status") == _GRANTED}


async def check_tool_scopes(client: Client, tools: Collection[str]) -> Finding:
    page, remedies = f"{client.settings.base_url}/app/{client.settings.app_id}/auth", []
    names = " and ".join(f"`{each}`" for each in sorted(tools))
    for kind in ("tenant", "user"):
        try:
            missing = tool_scopes(tools, kind, await _granted(client, kind))
        except (DeliveryError, KeyError):
            return Finding(True, f"the scopes for {names} could not be checked; see {page}")
        if missing:
            link = f"{page}?q={','.join(missing)}&token_type={kind}"
            remedies.append(f"have {len(missing)} {kind} scope(s) approved at {link}")
    return Finding(not remedies, f"for {names}, {' and '.join(remedies) or 'all is granted'}")


async def check_scopes(client: Client, settings: Settings) -> list[Finding]:
    page = f"{settings.base_url}/app/{settings.app_id}/auth"
    try:
        granted = await _granted(client, "tenant")
    except (DeliveryError, KeyError):
        return [Finding(True, f"Feishu did not list the app's scopes; see them at {page}")]
    findings = []
    for need in NEEDS:
        if granted.isdisjoint(need.scopes):
            wanted = need.scopes == _ALL_GROUP_MESSAGES and not settings.require_mention
            essential, scope = need.essential or wanted, need.scopes[0]
            remedy = f"to {need.purpose}, have `{scope}` approved at {page}?q={scope}"
            findings.append(Finding(not essential, remedy if essential else f"optional: {remedy}"))
    return findings or [Finding(True, "every scope is granted")]
