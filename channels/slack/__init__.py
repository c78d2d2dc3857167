"""Slack apps, over Socket Mode."""

from channels.protocol import Channel, ChatAccount, Port
from channels.settings import ProxyUrl
from channels.webhooks import Secret
from crewgate.message import ChatKind
from crewgate.schema import Url


class Settings(ChatAccount):
    bot_token: Secret  # xoxb-...
    app_token: Secret  # xapp-..., with the scope connections:write
    base_url: Url = "https://slack.com"
    proxy: ProxyUrl | None = None

    extra, sdk = "slack", "slack_sdk"

    def open(self, port: Port) -> Channel:
        self.require_sdk()
        from channels.slack.channel import Slack

        return Slack(self, port)

    def kind_of(self, chat: str) -> ChatKind:
        return "direct" if chat.startswith(("D", "U", "W")) else "group"
