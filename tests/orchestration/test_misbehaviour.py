"""Conversations go on through a provider that misbehaves at random, and through kills.

`MISBEHAVIOUR_SEEDS=20 pytest tests/orchestration/test_misbehaviour.py` tries more than one seed.
"""

import asyncio
import json
import os
import random
import re
import time
from collections import Counter

import pytest
from aiohttp import web

from tests.simulators.model import call, failure
from tests.support.wire import until

SEEDS = range(int(os.environ.get("MISBEHAVIOUR_SEEDS", "1")))
INPUT, OUTPUT = 1e-6, 1e-4  # the price of a token
CAPS = {"main": 50.0, "thrifty": 0.06}
MESSAGES, KILLS = 40, 2
TAG = re.compile(r"\btag\d+\b")
REFUSED, CRASHES = "forbidden words", "crashing words"
WAITING = re.compile("is waiting for its model|has not finished answering|^Warning:")


class Dropped(web.Response):
    """The request was read, and the connection ends without a word."""

    async def prepare(self, request):
        request.transport.abort()
        raise ConnectionResetError


class Provider:
    """Misbehaves as the seed says, and keeps its own books."""

    def __init__(self, model, seed):
        self.random, self.is_wild = random.Random(seed), True
        self.served = Counter()
        self._outage, self._outage_ends = 0, 0.0
        model.answer, model.usage = self.answer, self.bill

    def bill(self, asked, made=10):
        self.served[asked.agent] += asked.size // 4 * INPUT + made * OUTPUT
        return asked.size // 4, made

    async def answer(self, asked):
        if time.monotonic() < self._outage_ends:
            return failure(self._outage)
        if REFUSED in asked.everything:
            return failure(400, "Content Exists Risk")
        if CRASHES in asked.everything:
            return failure(500)
        if asked.size > 30_000:
            return failure(400, "Prompt 超长")
        said = [str(each["content"]) for each in asked.messages if each["role"] == "user"]
        tags = []
        for each in filter(TAG.search, reversed(said)):  # the corrections, then the turn's input
            tags += TAG.findall(each.rpartition("[Now, for you]")[2])
            if not each.startswith("[This came while you work"):
                break
        text = f"answered {' '.join(tags)}"
        if not self.is_wild or self.random.random() < 0.5:
            return text
        act = self.random.choice([self._decline, self._break_off, self._be_odd, self._be_odd])
        await asyncio.sleep(self.random.random() / 5)  # so that kills find calls in flight
        return act(asked, text)

    def _decline(self, asked, text):
        status = self.random.choice([400, 401, 402, 403, 429, 500, 503])
        if status != 400 and self.random.random() < 0.5:
            self._outage, self._outage_ends = status, time.monotonic() + self.random.random()
        return failure(status, retry_after=1) if status == 429 else failure(status)

    def _break_off(self, asked, text):
        head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": asked.agent}
        token = head | {"choices": [{"index": 0, "delta": {"content": "half"}}]}
        error = {"error": {"message": "Upstream failed"}}
        events = self.random.choice([[], [error], [token], [token, error]])
        if not events:
            self.bill(asked, 0)
            return Dropped()
        if token in events:
            self.bill(asked, 1)
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=body, content_type="text/event-stream")

    def _be_odd(self, asked, text):
        def raw(index, name, arguments):
            function = {"name": name, "arguments": arguments}
            return {"index": index, "id": "same", "type": "function", "function": function}

        markup = '<tool_call>{"name": "read", "arguments": {"path": "a"}}</tool_call>'
        return self.random.choice(
            [
                "",
                f"{text}\nNO_REPLY",
                markup,
                call("no_such_tool"),
                call("delegate", agent="helper", task="help"),
                {"content": text, "tool_calls": [call("read", path="a")]},
                {"tool_calls": [raw(0, "read", "{}"), raw(1, "read", "{}")]},
                {"tool_calls": [raw(0, "read", '{"path": ')]},
                {"tool_calls": [raw(0, "", "[]")]},
            ]
        )


def configure(site, telegram):
    agents = [
        {"id": "main", "talks_to": "helper", "fallbacks": "fake/helper"},
        {"id": "thrifty", "budget": {"daily": CAPS["thrifty"]}},
        {"id": "helper"},
    ]
    price = {"input": INPUT * 1e6, "output": OUTPUT * 1e6}
    return site.configure(
        agents,
        defaults={"max_tokens": 100},
        budget={"daily": CAPS["main"]},
        prices={f"fake/{agent['id']}": price for agent in agents},
        channels={"telegram": {"main": telegram.account(allow_from="*", groups="*")}},
        bindings=[{"agent": "thrifty", "match": {"channel": "telegram", "peer": telegram.EVE}}],
    )


def unanswered(site, telegram):
    """The messages that the chat has seen neither an answer to nor a last word on."""
    missing = []
    admitted = site.rows(
        "SELECT text, request, room FROM messages WHERE text LIKE '%tag%' AND role = 'person'"
    )
    assert len(admitted) > MESSAGES
    # Messages that share a turn share its notice.
    leaders = dict(
        site.rows(
            "SELECT t.request, leader.request FROM tasks t JOIN tasks leader "
            "ON leader.id = json_extract(t.attempt, '$.joined_to')"
        )
    )
    continued = "SELECT request, substr(result, -12) FROM tasks WHERE result LIKE 'continued in %'"
    later = dict(site.rows(continued))
    for text, request, room in admitted:
        while request in later:
            request = later[request]
        posts = [p.text for p in telegram.posted if p.chat in room and not WAITING.search(p.text)]
        seen = " ".join(posts)
        if request in leaders and "goes on without: a message from" in seen:
            continue  # the provider refused a correction, and the chat was told
        if leaders.get(request, request) not in seen and TAG.search(text)[0] not in TAG.findall(
            seen
        ):
            missing.append((request, text[:40]))
    return missing


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_message_is_dropped_and_no_money_is_miscounted(site, telegram, model, seed):
    provider, chance = Provider(model, seed), random.Random(-seed - 1)
    await configure(site, telegram).spawn()
    users = [telegram.ANN, telegram.BOB, telegram.EVE, "9001", "9002"]
    chats = [{"user": user} for user in users]
    chats += [{"user": user, "chat": telegram.GROUP, "at": ["main"]} for user in users[:2]]
    kills = chance.sample(range(5, MESSAGES), KILLS)
    for number in range(MESSAGES):
        words = chance.choices(["hello", REFUSED, CRASHES, "long " * 800], [14, 2, 1, 3])[0]
        await telegram.say(f"tag{number} {words}", **chance.choice(chats))
        if chance.random() < 0.1:
            await telegram.say(REFUSED, user=telegram.BOB, chat=telegram.GROUP)  # to nobody
        await asyncio.sleep(chance.random() / 8)
        if number in kills:
            await site.kill()
            await site.spawn()

    provider.is_wild = False
    await site.settled()
    for number, chat in enumerate(chats, MESSAGES):
        await telegram.say(f"tag{number} hello", **chat)
    await site.settled()

    assert site.rows("SELECT id, state FROM tasks WHERE ended_at IS NULL") == []
    assert unanswered(site, telegram) == []
    shown = " ".join(telegram.texts())
    for number, chat in enumerate(chats, MESSAGES):
        assert chat["user"] == telegram.EVE or f"tag{number}" in TAG.findall(shown), chat
    assert "NO_REPLY" not in shown
    assert "<tool_call>" not in shown

    await until(lambda: not site.rows("SELECT 1 FROM calls WHERE fence IS NOT NULL"))
    booked = dict(site.rows("SELECT substr(model, 6), sum(cost) FROM calls GROUP BY model"))
    for name, served in provider.served.items():
        assert booked[name] >= served - 1e-9, name
    assert booked.get("thrifty", 0) <= CAPS["thrifty"]
    assert sum(booked.values()) <= CAPS["main"]
