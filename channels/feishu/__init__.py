"""Feishu and Lark apps, by long connection or webhook."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import field_validator, model_validator

from channels.feishu.links import parse_link
from channels.protocol import Channel, ChatAccount, Port
from channels.settings import ProxyUrl
from channels.webhooks import Secret
from crewgate.message import ChannelTraits, ChatKind
from crewgate.phrases import Reason
from crewgate.schema import Invalid, Many, Url

FEISHU, LARK = "https://open.feishu.cn", "https://open.larksuite.com"


class Settings(ChatAccount):
    app_id: str
    app_secret: Secret
    mode: Literal["websocket", "webhook"] = "websocket"
    encrypt_key: Secret | None = None
    verification_token: Secret | None = None
    base_url: Url = FEISHU
    proxy: ProxyUrl | None = None
    monthly_calls: int | None = 10_000
    documents: Many[str] = ()  # links that work may read when no person asked for it

    # A group's owner can hide its history from newcomers, and no call tells whether they have.
    traits = ChannelTraits(group_is_guild=True, hides_history=True)

    @field_validator("documents")
    @classmethod
    def _are_links(cls, documents: tuple[str, ...]) -> tuple[str, ...]:
        for index, url in enumerate(documents):
            if not parse_link(url):
                reason = Reason(
                    "write the whole link to a document, wiki page, sheet or Base",
                    "请填写文档、知识库页面、电子表格或多维表格的完整链接",
                )
                raise Invalid(reason, index)
        return documents

    @model_validator(mode="after")
    def _webhooks_can_be_verified(self) -> Self:
        if self.mode == "webhook" and not (self.encrypt_key or self.verification_token):
            raise Invalid(
                Reason(
                    "a webhook needs `verification_token` or `encrypt_key`, best both; copy them from "
                    "the app's Events & Callbacks > Encryption Strategy",
                    "webhook 需要 `verification_token` 或 `encrypt_key`，最好两个都填；"
                    "请从应用的“事件与回调 > 加密策略”中复制",
                ),
                "mode",
            )
        return self

    def open(self, port: Port) -> Channel:
        from channels.feishu.channel import Feishu

        return Feishu(self, port)

    def kind_of(self, chat: str) -> ChatKind:
        return "direct" if chat.startswith(("ou_", "on_")) else "group"

    def mention_id(self, ids: Sequence[str]) -> str | None:
        """A union id holds for every app; an open id may be another app's."""
        return min(ids, key=lambda each: not each.startswith("on_"), default=None)
