"""A team on Telegram whose members have chats of their own, and the ways to sign one in."""

import json
import re
from contextlib import asynccontextmanager

import httpx

from tests.simulators.model import call, failure
from tests.simulators.telegram import FakeTelegram
from tests.support.wire import until

ANN, BOB, EVE, GROUP = FakeTelegram.ANN, FakeTelegram.BOB, FakeTelegram.EVE, FakeTelegram.GROUP
OTHER_GROUP = f"{GROUP}8"  # its key starts with that of Bob's group
PEOPLE = [
    {"name": "Ann", "telegram": ANN, "admin": True},
    {"name": "Bob", "telegram": BOB},
    {"name": "Eve", "telegram": EVE},
]
SECRET = "zebrafish"  # in everything that Bob may not read
AGENTS = [
    {"id": "lead", "name": "Lead", "talks_to": "dev", "confirm": "write", "description": SECRET},
    {"id": "dev", "name": "Dev"},
]
FLOW = {
    "steps": [
        {"id": "draft", "agent": "dev", "task": f"Draft {SECRET}"},
        {"id": "confirm", "approve": "Publish {{input}}?"},
    ]
}


def answer(asked):
    said = asked.last.splitlines()[-1]
    if asked.agent == "dev":
        return "Drafted."
    if asked.results:
        return "Noted."
    if "remember" in said:
        return call("kv_set", key="plan", value=SECRET)
    if "ask me" in said:
        return call("ask_human", question=f"Which one? {said}")
    if "save" in said:
        return call("write", path="plan.md", content=said)
    if "break" in said:
        return failure(400, "the prompt was refused")
    return f"Heard: {said}"


def configure(site, telegram, people=PEOPLE, **config):
    site.model.answer = answer
    site.write("workflows/publish.yaml", json.dumps(FLOW))
    return site.configure(
        AGENTS,
        people=people,
        prices={"fake/lead": {"input": 3, "output": 15}},
        channels={"telegram": {"main": telegram.account(groups=[GROUP, OTHER_GROUP])}},
        **config,
    )


async def say(site, telegram, user, text, chat=None):
    """Returns its request, once the work has ended or waits."""
    await telegram.say(text, user=user, chat=chat, at=["main"] if chat and text[0] != "/" else ())
    await site.settled()
    return site.rows("SELECT request FROM messages WHERE author = ? ORDER BY id", user)[-1][0]


async def link_for(telegram, user):
    before = len(telegram.posted)
    await telegram.say("/console", user=user)
    await until(lambda: telegram.posted[before:])
    return re.search(r"http\S+", telegram.posted[before].text)[0]


def visitor(site, **headers):
    return httpx.AsyncClient(
        base_url=site.url, headers={"origin": site.url} | headers, verify=False, trust_env=False
    )


@asynccontextmanager
async def signed_in(site, telegram, user):
    async with visitor(site) as http:
        assert (await http.post(await link_for(telegram, user))).status_code == 303
        yield http
