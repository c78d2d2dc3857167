import json

import pytest

from tests.simulators.model import Call


class Puppet:
    """Has an agent make exactly the tool calls that a test gives, in a real turn."""

    def __init__(self, site, model):
        self.site, self.model = site, model
        model.answer = self.answer

    @staticmethod
    def order(*calls):
        return "DO " + json.dumps([[each.name, each.arguments] for each in calls])

    def answer(self, asked):
        if asked.messages[-1]["role"] == "user" and "DO " in asked.last:
            calls = json.JSONDecoder().raw_decode(asked.last.partition("DO ")[2])[0]
            return [Call(*each) for each in calls]
        return "done"

    async def all(self, *calls, agent="main", chat="ann"):
        await self.site.chat(self.order(*calls), agent, chat)
        messages = self.model.asked_of(agent)[-1].messages
        return [each["content"] for each in messages if each["role"] == "tool"][-len(calls) :]

    async def __call__(self, name, /, *, by="main", chat="ann", **arguments):
        return (await self.all(Call(name, arguments), agent=by, chat=chat))[0]


@pytest.fixture
def use(site, model):
    return Puppet(site, model)
