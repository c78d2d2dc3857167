"""/id and /allow."""

from crewgate.phrases import Phrase
from gateway.core.chat_commands import Command
from gateway.core.intake import admission
from gateway.core.intake.arrivals import Arrival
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
    return say(_ALLOWED)


COMMANDS = [
    Command("id", Phrase("Show your id and this chat's", "显示你和本会话的 ID"), _ids, True),
    Command("allow", Phrase("Admit this group (admins)", "放行本群（管理员）"), _allow, True),
]
