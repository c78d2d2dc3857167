import pytest

from tests.support.teams import TEAM


@pytest.fixture
def join(site):
    """Starts the gateway with a bot on a platform. Ann is an admin, and the group is admitted."""

    async def start(platform, agents=TEAM, config=None, **settings):
        admitted = {"groups": [platform.GROUP]} if platform.GROUP else {}
        people = [{"name": "Ann", platform.channel: platform.ANN, "admin": True}]
        channels = {platform.channel: {"main": platform.account(**admitted | settings)}}
        await site.configure(agents, channels=channels, people=people, **config or {}).start()
        platform.gateway_url = site.url
        (line := site.gateway.accounts.lines[platform.channel, "main"]).open()
        return line

    return start
