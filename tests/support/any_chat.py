"""One chat with the team, on Feishu, Telegram or the console, for tests that run on all three."""

import pytest

from tests.support.wire import until


class PlatformChat:
    """Ann is an admin. `direct` is false for the group, where the bot is mentioned."""

    def __init__(self, site, platform):
        self.site, self.platform = site, platform

    async def start(self, agents=({"id": "main"},), bob=None, bots=("main",), **config):
        platform, channel = self.platform, self.platform.channel
        people = [
            {"name": "Ann", channel: platform.ANN, "admin": True},
            {"name": "Bob", channel: platform.BOB} | (bob or {}),
        ]
        channels = {channel: {bot: platform.account(bot) for bot in bots}}
        await self.site.configure(agents, channels=channels, people=people, **config).start()

    async def say(self, text, **where):
        """Returns what was posted in answer."""
        before = len(self.platform.posted)
        await self.platform.say(text, **where)
        await self.site.settled()
        return "\n".join(post.text for post in self.platform.posted[before:])

    async def attach(self, name, data):
        platform = self.platform
        if platform.channel == "feishu":
            key = platform.resource("file", data)
            await platform.share("file", {"file_key": key, "file_name": name})
        else:
            await platform.say("", **platform.document(name, data))
        await until(lambda: self.site.model.asked)
        await self.site.settled()

    async def files(self):
        return [tuple(file) for post in self.platform.posted for file in post.files]


class ConsoleChat:
    def __init__(self, site):
        self.site = site

    async def start(self, agents=({"id": "main"},), **config):
        await self.site.configure(agents, **config).start()

    async def say(self, text):
        return "\n".join(post["text"] for post in await self.site.chat(text))

    async def attach(self, name, data):
        sent = await self.site.http.post("/api/v1/uploads", params={"name": name}, content=data)
        await self.site.api.post("/chat", files=[sent.json()["id"]])
        await self.site.settled()

    async def files(self):
        return [
            (name, (await self.site.http.get(f"/api/v1/messages/{post['id']}/files/{n}")).content)
            for post in (await self.site.api.get("/chat"))["items"]
            for n, name in enumerate(post["files"])
        ]


@pytest.fixture
def platforms(feishu, telegram):
    return {"feishu": feishu, "telegram": telegram}


@pytest.fixture(params=["feishu", "telegram"])
def platform_chat(request, site, platforms):
    return PlatformChat(site, platforms[request.param])


@pytest.fixture(params=["feishu", "telegram", "console"])
def any_chat(request, site, platforms):
    platform = platforms.get(request.param)
    return PlatformChat(site, platform) if platform else ConsoleChat(site)
