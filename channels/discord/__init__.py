"""Discord bots, over the Gateway."""

from collections.abc import Sequence

from channels.protocol import Channel, ChatAccount, Port
from channels.settings import ProxyUrl
from channels.webhooks import Secret
from crewgate.message import ChannelTraits
from crewgate.schema import Url


class Settings(ChatAccount):
    token: Secret
    base_url: Url = "https://discord.com"
    proxy: ProxyUrl | None = None

    extra, sdk = "discord", "discord"
    traits = ChannelTraits(private_topics=True, hides_departures=True)

    @property
    def exclusive(self) -> bool:
        return True  # every connection would get every message

    def open(self, port: Port) -> Channel:
        self.require_sdk()
        from channels.discord.channel import Discord

        return Discord(self, port)

    def mention_id(self, ids: Sequence[str]) -> str | None:
        return next(filter(str.isdecimal, ids), None)
