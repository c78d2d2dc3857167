"""Maps Feishu's error codes to delivery outcomes."""

from collections.abc import Mapping

from crewgate.errors import DeliveryError, DeliveryOutcome
from crewgate.phrases import Reason

STALE_TOKEN = frozenset({99991661, 99991663, 99991664, 99991665, 99991668, 99991671})
BAD_CARD = frozenset({230025, 230099, 11310, 200570, 200621, 300305})
NO_SCOPE, NO_USER_SCOPE = 99991672, 99991679
STALE_USER_TOKEN = STALE_TOKEN | {99991677}
NO_ACCESS = frozenset({2889902, 131006, 1310213, 1254302, 91403, 1063002, 1063004})
BAD_PARAMETER = 230001  # the card, or anything else

NO_BOT = Reason(
    "the app has no bot; add the Bot feature and publish a version",
    "应用没有机器人，请添加机器人能力并发布版本",
)
_CREDENTIALS = Reason(
    "the app_id or app_secret is wrong; copy them from Credentials & Basic Info",
    "app_id 或 app_secret 不正确，请从“凭证与基础信息”中复制",
)
_BLOCKED = Reason(
    "its content was blocked; phone numbers and e-mail addresses can cause this",
    "内容被拦截，可能是因为含有手机号或邮箱地址",
)
# A fault in the account is retried, so that replies wait for whoever mends it.
_KNOWN: Mapping[int, tuple[DeliveryOutcome, float | None, Reason]] = {
    **dict.fromkeys(
        STALE_TOKEN, ("retry", None, Reason("the access token was refused", "访问凭证被拒绝"))
    ),
    **dict.fromkeys((10003, 10014, 99991543, 1000040345), ("retry", None, _CREDENTIALS)),
    99991662: (
        "retry",
        None,
        Reason(
            "the app is disabled; enable it in the admin console", "应用已停用，请在管理后台启用"
        ),
    ),
    99991401: (
        "retry",
        None,
        Reason(
            "this machine's address is not on the app's IP allowlist",
            "本机地址不在应用的 IP 白名单中",
        ),
    ),
    **dict.fromkeys(
        (99991400, 11232, 11247, 1254290, 1254291, 1310217, 90217),
        ("retry", 1, Reason("too many calls", "调用过于频繁")),
    ),
    **dict.fromkeys(
        (2889906, 2889914, 131005),
        ("rejected", None, Reason("the document is deleted or missing", "文档已删除或不存在")),
    ),
    **dict.fromkeys(
        (2889925, 1254030, 1254104),
        ("rejected", None, Reason("the document is too large", "文档过大")),
    ),
    99991403: (
        "retry",
        300,
        Reason(
            "the tenant's API calls for this month are used up", "企业本月的 API 调用次数已用完"
        ),
    ),
    **dict.fromkeys(
        (230020, 11233),
        ("retry", 1, Reason("too many messages in this chat", "这个会话中的消息发送过于频繁")),
    ),
    230049: ("uncertain", 1, Reason("the message is still being sent", "消息仍在发送中")),
    300317: ("retry", 1, Reason("a later update of the card came first", "卡片已有更新的版本")),
    200810: (
        "retry",
        1,
        Reason("someone is pressing a button of the card", "有人正在点击卡片上的按钮"),
    ),
    230002: ("absent", None, Reason("the bot is not in this chat", "机器人不在这个会话中")),
    232009: ("absent", None, Reason("the group was disbanded", "群已解散")),
    **dict.fromkeys((230006, 11205), ("rejected", None, NO_BOT)),
    230053: (
        "absent",
        None,
        Reason("this person has turned the bot's messages off", "对方已关闭机器人的消息"),
    ),
    230029: ("absent", None, Reason("this person has left the company", "对方已离职")),
    230011: ("rejected", None, Reason("the message was recalled", "消息已被撤回")),
    230013: (
        "rejected",
        None,
        Reason("this person is outside the app's availability", "对方不在应用的可用范围内"),
    ),
    230022: ("rejected", None, _BLOCKED),
    230028: ("rejected", None, _BLOCKED),
    230025: ("rejected", None, Reason("the message is too large", "消息过大")),
    234043: (
        "rejected",
        None,
        Reason(
            "files inside cards and forwarded messages cannot be downloaded",
            "卡片和合并转发消息中的文件无法下载",
        ),
    ),
    99992361: (
        "rejected",
        None,
        Reason(
            "that open id belongs to another app; use the union id (on_...)",
            "这个 open_id 属于另一个应用，请改用 union_id（on_...）",
        ),
    ),
}


class FeishuError(DeliveryError):
    def __init__(self, code: int, message: str, status: int = 200, reset: str = "") -> None:
        by_status: DeliveryOutcome = "uncertain" if status >= 500 else "rejected"
        said = Reason.quoted(message[:400]) if message else Reason("refused", "请求被拒绝")
        unknown = ("retry" if status in (408, 429) else by_status, None, said)
        outcome, wait, reason = _KNOWN.get(code, unknown)
        if outcome == "retry" and reset.isdecimal():
            wait = min(float(reset), 3600) or wait
        number = (
            Reason(f"code {code}", f"错误码 {code}") if code else Reason.verbatim(f"HTTP {status}")
        )
        detail = Reason(f"Feishu: {reason} ({number})", f"飞书：{reason.zh}（{number.zh}）")
        super().__init__(detail, outcome=outcome, wait=wait)
        self.code, self.status = code, status
