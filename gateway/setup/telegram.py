"""Adds a Telegram bot, once Telegram has taken its token."""

import re

from channels.protocol import Finding
from channels.telegram import Settings
from channels.telegram.checks import check
from channels.telegram.client import Client
from crewgate.errors import CrewgateError, InputError
from crewgate.phrases import Reason
from gateway.setup.bots import NewBot, refuse_duplicate, save_bot
from gateway.team.folder import Folder


async def add_bot(folder: Folder, bot: NewBot, token: str, base_url: str) -> list[Finding]:
    if not re.fullmatch(r"\d+:[\w-]+", token, re.ASCII):
        raise InputError(
            Reason(
                "That is not a bot token. @BotFather gives one like 123456:ABC-DEF.",
                "这不是机器人令牌。@BotFather 给出的令牌形如 123456:ABC-DEF。",
            )
        )
    refuse_duplicate(folder, bot, lambda other: other.token.get_secret_value() == token)
    place = {"base_url": base_url} if base_url else {}
    settings = Settings.model_validate({**bot.kept, "token": token, **place})
    client = Client(settings)
    try:
        findings = await check(client, settings)
    finally:
        await client.close()
    if not findings[0].ok:
        raise CrewgateError(
            Reason("Nothing was saved: ", "未保存任何内容：") + Reason.quoted(findings[0].text)
        )
    save_bot(folder, bot, place, "token", token)
    return findings
