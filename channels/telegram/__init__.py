"""Telegram bots, by polling or webhook."""

import re
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import model_validator

from channels.protocol import Channel, ChatAccount, Port
from channels.settings import ProxyUrl
from channels.webhooks import Secret
from crewgate.message import ChannelTraits, ChatKind
from crewgate.phrases import Reason
from crewgate.schema import Invalid, Url


class Settings(ChatAccount):
    token: Secret
    mode: Literal["polling", "webhook"] = "polling"
    secret: Secret | None = None  # Telegram sends it back with each webhook
    webhook_url: Url | None = None  # registered at start; without it, register the webhook yourself
    base_url: Url = "https://api.telegram.org"
    proxy: ProxyUrl | None = None

    # Telegram sends no id with a message in General, which is topic 1.
    traits = ChannelTraits(
        group_is_guild=True, default_topic="1", hides_replies=True, hides_history=True
    )

    @model_validator(mode="after")
    def _webhook_has_its_secret(self) -> Self:
        if self.mode == "webhook" and not self.secret:
            raise Invalid(
                Reason(
                    "a webhook needs `secret`, so that only Telegram can call it",
                    "webhook 需要 `secret`，以确保只有 Telegram 能调用它",
                ),
                "mode",
            )
        if self.secret and not re.fullmatch(r"[\w-]{1,256}", self.secret.get_secret_value(), re.A):
            raise Invalid(
                Reason(
                    "Telegram takes up to 256 letters, digits, `_` and `-`",
                    "Telegram 只接受最多 256 个字母、数字、`_` 和 `-`",
                ),
                "secret",
            )
        return self

    @property
    def exclusive(self) -> bool:
        return self.mode == "polling"

    def open(self, port: Port) -> Channel:
        from channels.telegram.channel import PollingBot, WebhookBot

        return WebhookBot(self, port) if self.mode == "webhook" else PollingBot(self, port)

    def kind_of(self, chat: str) -> ChatKind:
        return "group" if chat.startswith(("-", "@")) else "direct"

    def mention_id(self, ids: Sequence[str]) -> str | None:
        return next(filter(str.isdecimal, ids), None)
