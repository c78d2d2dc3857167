"""What `check --online` asks Telegram."""

from channels.protocol import Finding
from channels.telegram import Settings
from channels.telegram.client import Client
from crewgate.errors import DeliveryError
from crewgate.phrases import Reason

_PRIVACY = Reason(
    "privacy mode is on: in a group the bot gets only commands and replies to itself, unless it "
    "is an admin there. To turn it off, send /setprivacy to @BotFather and add the bot again",
    "隐私模式已开启：除非是群管理员，机器人在群里只能收到命令和对它的回复。"
    "要关闭它，请给 @BotFather 发送 /setprivacy，再重新把机器人加入群",
)
_HAS_WEBHOOK = Reason("a webhook is set; polling will remove it", "已设置 webhook，轮询会将其移除")


async def check(client: Client, settings: Settings) -> list[Finding]:
    try:
        me = await client.call("getMe")
    except DeliveryError as error:
        return [Finding(False, str(error))]
    bot = f"@{me['username']}"
    findings = [Finding(True, f"the token is that of {bot}", f"这是 {bot} 的令牌")]
    if not (hears_all := bool(me.get("can_read_all_group_messages"))):
        findings.append(Finding.of(True, _PRIVACY))
    if isinstance(webhook := await client.attempt("getWebhookInfo"), dict):
        stuck = webhook.get("last_error_message") if webhook.get("pending_update_count") else None
        findings += _check_webhook(settings, webhook.get("url"), stuck)
    for group in sorted({each.partition(":topic:")[0] for each in settings.allowed_groups} - {"*"}):
        findings += await _check_group(client, group, me["id"], hears_all)
    return findings


def _check_webhook(settings: Settings, url: str | None, last_error: str | None) -> list[Finding]:
    if settings.mode == "polling":
        return [Finding.of(True, _HAS_WEBHOOK)] if url else []
    if url and last_error:
        return [Finding(False, f"Telegram's last call to the webhook failed: {last_error}")]
    if url or settings.webhook_url:
        return [Finding(True, "the webhook is set" if url else "the webhook will be set at start")]
    return [Finding(False, "no webhook is set; give this gateway's public URL as `webhook_url`")]


async def _check_group(client: Client, group: str, bot_id: int, hears_all: bool) -> list[Finding]:
    try:
        member = await client.call("getChatMember", chat_id=group, user_id=bot_id)
    except DeliveryError as error:
        if error.outcome != "absent":
            return [Finding(False, f"group {group}: {error}")]
        member = {"status": "left"}
    status = member.get("status") if isinstance(member, dict) else None
    if status in ("left", "kicked"):
        return [Finding(False, f"the bot is not in group {group}; add it, or correct `groups`")]
    if status and status != "administrator" and not hears_all:
        fix = "make it an admin there, or turn privacy mode off"
        return [Finding(False, f"the bot may miss `@Name` in group {group}; {fix}")]
    return [Finding(True, f"the bot hears group {group}")] if status else []
