"""The main job on a real model server: a Feishu group asks Lead, over each of the three APIs."""

import json
import re

import pytest

from tests.support.wire import until

pytestmark = [
    pytest.mark.timeout(900),
    pytest.mark.parametrize("api", ["openai", "openai-responses", "anthropic"]),
]
PATIENCE = 600
CHATTER = "The canteen serves soup on Monday, rice on Tuesday and noodles on Friday. "


class Group:
    def __init__(self, site, feishu):
        self.site, self.feishu = site, feishu

    async def say(self, text):
        await self.feishu.say(text, chat=self.feishu.GROUP, at=["main"])

    async def answer(self):
        """The latest request's answer, once the group shows it. This model may say nothing."""
        await until(self.has_ended, PATIENCE)
        state, result = self.site.rows("SELECT state, result FROM tasks ORDER BY id")[-1]
        assert state == "done", result
        await self.site.settled()
        print(f"Lead: {result}")
        return self.shown()[-1] if result else ""

    async def ask(self, text):
        await self.say(text)
        return await self.answer()

    def has_ended(self):
        return not self.site.rows("SELECT 1 FROM tasks WHERE ended_at IS NULL")

    def shown(self):
        return self.feishu.texts(self.feishu.GROUP)

    def errors(self):
        return [error for (error,) in self.site.rows("SELECT error FROM calls") if error]


@pytest.fixture
def start(site, feishu, llama, api):
    async def start(tools=(), streaming=False):
        url = llama.url if api == "anthropic" else f"{llama.url}/v1"
        lead = {"id": "lead", "name": "Lead", "model": "llama/smol", "temperature": 0}
        lead |= {"max_tokens": 100, "tools": {"allow": list(tools)}, "paths": {"shared": "read"}}
        account = feishu.account(groups=feishu.GROUP, allow_from=feishu.ANN, streaming=streaming)
        site.write("agents/lead/SOUL.md", "You are Lead, a helpful assistant.")
        provider = {"api": api, "base_url": url, "api_key": "made-up", "preview_first_answer": True}
        site.configure(
            [lead],
            providers={"llama": provider},
            channels={"feishu": {"main": account}},
        )
        await site.spawn()
        await until(lambda: feishu.apps["main"].pings)
        return Group(site, feishu)

    return start


async def test_an_answer_comes_from_a_tool_call(site, start):
    site.write("shared/code.txt", "The door code is 7319.\n")
    group = await start(tools=["read"])
    answer = await group.ask("Use the read tool on shared/code.txt and tell me the door code.")
    results = [
        json.loads(body) for (body,) in site.rows("SELECT body FROM journal WHERE kind = 'result'")
    ]
    assert "7319" in results[0]["text"]
    assert "7319" in answer
    assert not any("<tool_" in text for text in group.shown())
    assert all(
        given and made for given, made in site.rows("SELECT input_tokens, output_tokens FROM calls")
    )


async def test_a_chat_goes_on_past_the_servers_context(site, start):
    group = await start()
    for number in range(3):
        await group.ask(f"Week {number}. {CHATTER * 20}")
    assert any("context" in error for error in group.errors())
    assert site.rows("SELECT 1 FROM journal WHERE kind = 'summary'")
    await group.ask("What is the capital of France?")
    assert site.rows("SELECT DISTINCT state FROM tasks") == [("done",)]


async def test_an_answer_outlives_a_server_that_is_killed_while_it_writes(site, start, llama):
    await llama.kill()
    await llama.start("--ignore-eos")  # so that the answer is long, whatever the model makes of it
    group = await start(streaming=True)
    await group.say("What is the capital of France? Describe it in detail.")
    await until(lambda: len("".join(group.shown())) > 25 or group.has_ended(), PATIENCE)
    assert not group.has_ended()
    await llama.kill()
    await until(group.errors)
    await llama.start("--ignore-eos")
    await group.answer()
    [shown] = [text for text in group.shown() if "waiting for" not in text]
    [(answer,)] = site.rows("SELECT result FROM tasks")
    assert re.findall("[A-Za-z]+", answer)[-1] in shown
    assert site.rows("SELECT output_tokens FROM calls WHERE error IS NULL") == [(100,)]
