"""The permissions that an app needs, and whether it has them."""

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
    ScopeNeed("keep a topic group's topics apart", ("im:chat:read", "im:chat:readonly", "im:chat")),
    ScopeNeed("know people's names", ("contact:user.basic_profile:readonly",)),
    ScopeNeed(
        "mention people in cards before they have written", ("contact:contact.base:readonly",)
    ),
)


async def check_scopes(client: Client, settings: Settings) -> list[Finding]:
    page = f"{settings.base_url}/app/{settings.app_id}/auth"
    try:
        listed = (await client.call("GET", "/application/v6/scopes"))["scopes"]
    except (DeliveryError, KeyError):
        return [Finding(True, f"Feishu did not list the app's scopes; see them at {page}")]
    for_app = (each for each in listed if each.get("scope_type") != "user")
    granted = {each["scope_name"] for each in for_app if each.get("grant_status") == _GRANTED}
    findings = []
    for need in NEEDS:
        if granted.isdisjoint(need.scopes):
            wanted = need.scopes == _ALL_GROUP_MESSAGES and not settings.require_mention
            essential, scope = need.essential or wanted, need.scopes[0]
            remedy = f"to {need.purpose}, have `{scope}` approved at {page}?q={scope}"
            findings.append(Finding(not essential, remedy if essential else f"optional: {remedy}"))
    return findings or [Finding(True, "every scope is granted")]
