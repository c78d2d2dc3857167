"""One way to be a person in a direct chat, on each platform and in the console."""

from dataclasses import dataclass

import pytest

from tests.simulators.platform import Posted
from tests.support.wire import until
from tests.support.workflows import in_group


@dataclass
class OnPlatform:
    site: object
    platform: object

    async def open(self, agents):
        await in_group(self.site, self.platform, agents).start()

    async def say(self, text):
        await self.platform.say(text)
        await self.site.settled()

    async def press(self, card, label):
        await self.platform.press(card, label)
        await self.site.settled()

    async def reply(self, post, text):
        await self.platform.say(text, reply_to=post)
        await self.site.settled()

    async def sees(self, text):
        return await self.platform.wait_for(text)


@dataclass
class InConsole:
    site: object

    async def open(self, agents):
        await self.site.configure(agents).start()

    async def say(self, text):
        await self.site.chat(text)
        await self.site.settled()

    async def press(self, card, label):
        await self.say(card.buttons[label])

    async def reply(self, post, text):
        """A card has a field for questions. Nothing else can be replied to."""
        await self.say(f"/ask {text}" if post.buttons else text)

    async def sees(self, text):
        async def found():
            posts = (await self.site.api.get("/chat"))["items"]
            return next((p for p in posts if text in p["text"] and p["author"] != "operator"), None)

        post = await until(found)
        buttons = {each["label"]: each["command"] for each in post["buttons"]}
        return Posted(post["id"], "", "", post["text"], buttons=buttons)


@pytest.fixture(params=["feishu", "telegram"])
def platform(request, feishu, telegram):
    return feishu if request.param == "feishu" else telegram


@pytest.fixture(params=["feishu", "telegram", "console"])
def ann(request, site, feishu, telegram):
    platform = {"feishu": feishu, "telegram": telegram}.get(request.param)
    return OnPlatform(site, platform) if platform else InConsole(site)
