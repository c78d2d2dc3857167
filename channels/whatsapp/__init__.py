"""WhatsApp business numbers, through Meta's Cloud API. Direct chats only."""

from channels.protocol import Channel, ChatAccount, Port
from channels.settings import ProxyUrl
from channels.webhooks import Secret
from crewgate.message import ChatKind
from crewgate.phrases import Reason
from crewgate.schema import Url

WINDOW_CLOSED = Reason(
    "WhatsApp takes a message only within 24 hours of the person's last one; "
    "this one goes out when they next write (131047)",
    "WhatsApp 只允许在对方上一条消息后的 24 小时内发消息；这条消息会在对方下次来信时发出（131047）",
)


class Settings(ChatAccount):
    phone_number_id: str  # Meta's id of the number, not the number
    token: Secret
    app_secret: Secret  # signs the webhooks
    verify_token: Secret  # any word; Meta sends it back when the webhook is saved
    base_url: Url = "https://graph.facebook.com"
    proxy: ProxyUrl | None = None

    extra, sdk = "whatsapp", "pywa"
    held_until_they_write = WINDOW_CLOSED

    def open(self, port: Port) -> Channel:
        self.require_sdk()
        from channels.whatsapp.channel import WhatsApp

        return WhatsApp(self, port)

    def kind_of(self, chat: str) -> ChatKind:
        return "direct"
