"""/id, /allow and /console."""

from dataclasses import replace

from crewgate.phrases import Phrase
from gateway.core import credentials
from gateway.core.chat_commands import Command
from gateway.core.intake import admission
from gateway.core.intake.arrivals import Arrival
from gateway.team.settings import ProcessSettings
from store import audit, outbox
from store.console_sessions import Holder
from store.outbox import Post
from store.sql import Tx

_IDS = Phrase(
    "You: {you}\n\nThis chat: `{chat}`\n\nThis bot: `{bot}`",
    "你：{you}\n\n本会话：`{chat}`\n\n本机器人：`{bot}`",
)
_ADMINS_ONLY = Phrase("Only an admin can admit a group.", "只有管理员可以放行群聊。")
_GROUPS_ONLY = Phrase(
    "Send /allow in the group that you want to admit.", "请在要放行的群里发送 /allow。"
)
_ALLOWED = Phrase("Everyone in this group is now heard.", "本群所有成员现在都可以和团队对话。")
_DIRECT_ONLY = Phrase(
    "Send /console to me in a direct chat: whoever opens the link is signed in as you.",
    "请在与我的单聊中发送 /console：谁打开链接，谁就会以你的身份登录。",
)
_NO_PLATFORM = Phrase(
    "/console is for a direct chat on a chat platform. From here, run `crewgate console`.",
    "/console 用于聊天平台上的单聊。在这里请运行 `crewgate console`。",
)
_LINK = Phrase(
    "This link signs you in to the console. It works once, within {minutes} minutes:\n\n{link}",
    "用这个链接登录控制台，{minutes} 分钟内有效，只能使用一次：\n\n{link}",
)
_NOT_KEPT = Phrase("(the link is not kept)", "（链接不保存）")


def _ids(tx: Tx, arrival: Arrival, _: str) -> str:
    address = arrival.inbound.address
    return arrival.team.crew.say(
        _IDS,
        you=", ".join(f"`{each}`" for each in arrival.inbound.sender.ids),
        chat=arrival.place.peers[0],
        bot=f"{address.channel}.{address.account}",
    )


def _allow(tx: Tx, arrival: Arrival, _: str) -> str:
    say = arrival.team.crew.say
    if not arrival.access.admin:
        return say(_ADMINS_ONLY)
    if arrival.address.kind != "group":
        return say(_GROUPS_ONLY)
    admission.admit_group(tx, arrival.address)
    audit.record(tx, arrival.sender_name, "pairing.approve", arrival.address.chat_key)
    return say(_ALLOWED)


def _console(tx: Tx, arrival: Arrival, _: str) -> str:
    say, message, folder = arrival.team.crew.say, arrival.inbound, arrival.team.folder
    if not message.address.on_platform:
        return say(_NO_PLATFORM)
    if message.address.kind != "direct":
        return say(_DIRECT_ONLY)
    holder = Holder(
        arrival.person.name if arrival.person else "",
        message.address,
        replace(message.sender, name=arrival.sender_name),
        paired=bool(admission.paired_as(tx, message.address.channel, message.sender)),
    )
    address = ProcessSettings.of(folder).address_for_links(folder)
    link = f"{address}/sign-in?link={credentials.issue(tx, 'link', holder)}"
    sent, recorded = (
        say(_LINK, minutes=credentials.LINK_SECONDS // 60, link=each)
        for each in (link, say(_NOT_KEPT))
    )
    outbox.add(tx, Post(arrival.address, sent), request=arrival.request, recorded=recorded)
    return ""


COMMANDS = [
    Command("console", Phrase("Get a link to the console", "获取控制台登录链接"), _console),
    Command("id", Phrase("Show your id and this chat's", "显示你和本会话的 ID"), _ids, True),
    Command("allow", Phrase("Admit this group (admins)", "放行本群（管理员）"), _allow, True),
]
