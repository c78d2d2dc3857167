import pytest

from tests.simulators.feishu_docs import FakeWorkspace
from tests.simulators.model import call
from tests.support.puppet import Puppet
from tests.support.wire import until


class Office:
    """A team on Feishu whose agents make the calls that a message gives."""

    def __init__(self, site, model, feishu):
        self.site, self.model, self.feishu = site, model, feishu
        self.puppet = Puppet(site, model)
        feishu.sends_per_second = 1000

    def configure(self, *more_agents, **account):
        feishu, tools = self.feishu, {"allow": ["group:feishu", "delegate", "schedule"]}
        agents = [
            {"id": "lead", "tools": tools, "talks_to": "*"},
            {"id": "pm", "tools": tools},
            {"id": "ops"},
            *more_agents,
        ]
        account = {"mode": "webhook", "allow_from": "*", "groups": "*"} | account
        return self.site.configure(
            agents,
            channels={"feishu": {"main": feishu.account(require_mention=False, **account)}},
            people=[{"name": "Eve", "feishu": feishu.EVE, "admin": True}],
        )

    async def start(self, *more_agents, **account):
        self.feishu.gateway_url = (await self.configure(*more_agents, **account).start()).url

    async def say(self, text, **where):
        self._since, self._posted = len(self.model.asked), len(self.feishu.posted)
        await self.feishu.say(text, **where)

    async def order(self, *calls, to="", **where):
        await self.say(f"@{to} " * bool(to) + Puppet.order(*calls), **where)

    async def results(self):
        asked = await until(lambda: [a for a in self.model.asked[self._since :] if a.results])
        return asked[-1].results

    async def use(self, *calls, **where):
        await self.order(*calls, **where)
        results = await self.results()
        await self.site.settled()
        return results

    async def read(self, url, page=1, **where):
        return (await self.use(call("feishu_read", url=url, page=page), **where))[0]

    async def card(self, words, user=FakeWorkspace.ANN):
        """The one that the last order brought to this person's direct chat."""
        chat, posted = self.feishu.direct_chat(user), self.feishu.posted
        return await until(
            lambda: next(
                (p for p in posted[self._posted :] if p.chat == chat and words in p.text), None
            )
        )

    async def consent(self, url, answer=None, user=FakeWorkspace.ANN):
        await self.order(call("feishu_read", url=url), user=user)
        self.feishu.answer_card(await self.card("your consent", user), answer or user)
        [result] = await self.results()
        await self.site.settled()
        return result

    @property
    def prompts(self):
        return "".join(asked.everything for asked in self.model.asked)


@pytest.fixture
async def feishu():
    async with FakeWorkspace() as server:
        yield server
        assert not server.misfits


@pytest.fixture
async def office(feishu, site, model, set_constant):
    set_constant("gateway.feishu_docs.waiting.LOOK_SECONDS", 0.05)
    set_constant("gateway.feishu_docs.writing.SETTLE_SECONDS", 0)
    return Office(site, model, feishu)
