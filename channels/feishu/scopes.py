"""The permissions that an app needs, and whether it has them."""

from collections.abc import Collection
from typing import NamedTuple

from channels.feishu import Settings
from channels.feishu.client import Client
from channels.protocol import Finding
from crewgate.errors import DeliveryError
from crewgate.phrases import Phrase, Reason

_GRANTED = 1
_BROAD = "im:message"
_ALL_GROUP_MESSAGES = (
    "im:message.group_msg",
    "im:message.group_msg:readonly",
    "im:message.group_msg.include_bot:read",
)


class ScopeNeed(NamedTuple):
    purpose: Reason
    scopes: tuple[str, ...]  # any one will do; we ask for the first
    essential: bool = False


NEEDS = (
    ScopeNeed(
        Reason("send messages", "发送消息"), ("im:message:send_as_bot", _BROAD), essential=True
    ),
    ScopeNeed(
        Reason("hear direct messages", "接收单聊消息"),
        ("im:message.p2p_msg:readonly", "im:message.p2p_msg"),
        essential=True,
    ),
    ScopeNeed(
        Reason("hear mentions in groups", "接收群里 @ 机器人的消息"),
        (
            "im:message.group_at_msg:readonly",
            "im:message.group_at_msg",
            "im:message.group_at_msg.include_bot:readonly",
            *_ALL_GROUP_MESSAGES,
        ),
        essential=True,
    ),
    ScopeNeed(
        Reason("hear group messages that do not mention the bot", "接收群里没有 @ 机器人的消息"),
        _ALL_GROUP_MESSAGES,
    ),
    ScopeNeed(
        Reason("update its cards", "更新卡片"),
        ("im:message:update", "im:message:send_as_bot", _BROAD),
    ),
    ScopeNeed(Reason("stream replies", "流式回复"), ("cardkit:card:write",)),
    ScopeNeed(
        Reason("show that a message was seen", "标记消息已读"),
        ("im:message.reactions:write_only", _BROAD),
    ),
    ScopeNeed(
        Reason(
            "read files, quotes and forwarded messages, and notice recalls",
            "读取文件、引用和转发的消息，并得知撤回",
        ),
        ("im:message:readonly", _BROAD),
    ),
    ScopeNeed(
        Reason("send files and images", "发送文件和图片"), ("im:resource", "im:resource:upload")
    ),
    ScopeNeed(
        Reason("notice being added to a group", "得知被加入群聊"),
        ("im:chat.members:bot_access", "im:chat:readonly", "im:chat:read", "im:chat"),
    ),
    ScopeNeed(
        Reason(
            "hide a group in the console from someone who has left it",
            "在控制台中对已退群的人隐藏该群",
        ),
        ("im:chat.members:read", "im:chat:readonly", "im:chat"),
    ),
    ScopeNeed(
        Reason("keep a topic group's topics apart", "区分话题群的各个话题"),
        ("im:chat:read", "im:chat:readonly", "im:chat"),
    ),
    ScopeNeed(
        Reason("know people's names", "获取人员姓名"), ("contact:user.basic_profile:readonly",)
    ),
    ScopeNeed(
        Reason("mention people in cards before they have written", "在卡片中 @ 还没发过言的人"),
        ("contact:contact.base:readonly",),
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


_NOT_CHECKED = Phrase(
    "the scopes for {tools} could not be checked; see {page}",
    "无法检查 {tools} 的权限，请查看 {page}",
)
_ABOUT_TOOLS = Phrase("for {tools}, {remedy}", "{tools}：{remedy}")
_APPROVE_ALL = Phrase(
    "have {count} {kind} scope(s) approved at {link}", "请在 {link} 开通 {count} 项 {kind} 权限"
)
_NOT_LISTED = Phrase(
    "Feishu did not list the app's scopes; see them at {page}",
    "飞书没有返回应用的权限，请在 {page} 查看",
)
_APPROVE = Phrase(
    "to {purpose}, have `{scope}` approved at {page}?q={scope}",
    "要{purpose}，请在 {page}?q={scope} 开通 `{scope}`",
)
_OPTIONAL = Reason("optional: ", "可选：")
_ALL_GRANTED = Reason("all is granted", "权限已全部开通")


async def check_tool_scopes(client: Client, tools: Collection[str]) -> Finding:
    page, remedies = f"{client.settings.base_url}/app/{client.settings.app_id}/auth", []
    names = _and([Reason.verbatim(f"`{each}`") for each in sorted(tools)])
    for kind in ("tenant", "user"):
        try:
            missing = tool_scopes(tools, kind, await _granted(client, kind))
        except (DeliveryError, KeyError):
            return Finding.of(True, _NOT_CHECKED.reason(tools=names, page=page))
        if missing:
            link = f"{page}?q={','.join(missing)}&token_type={kind}"
            remedies.append(_APPROVE_ALL.reason(count=len(missing), kind=kind, link=link))
    remedy = _and(remedies) if remedies else _ALL_GRANTED
    return Finding.of(not remedies, _ABOUT_TOOLS.reason(tools=names, remedy=remedy))


def _and(parts: list[Reason]) -> Reason:
    return Reason(Reason.join(parts, " and ").en, Reason.join(parts, "，").zh)


async def check_scopes(client: Client, settings: Settings) -> list[Finding]:
    page = f"{settings.base_url}/app/{settings.app_id}/auth"
    try:
        granted = await _granted(client, "tenant")
    except (DeliveryError, KeyError):
        return [Finding.of(True, _NOT_LISTED.reason(page=page))]
    findings = []
    for need in NEEDS:
        if granted.isdisjoint(need.scopes):
            wanted = need.scopes == _ALL_GROUP_MESSAGES and not settings.require_mention
            essential, scope = need.essential or wanted, need.scopes[0]
            remedy = _APPROVE.reason(purpose=need.purpose, scope=scope, page=page)
            findings.append(Finding.of(not essential, remedy if essential else _OPTIONAL + remedy))
    return findings or [
        Finding(True, "every scope for chat is granted", "聊天所需的权限已全部开通")
    ]
