"""A team with some of everything behind it, for the page tests and the benchmark."""

import json

from tests.simulators.model import call, failure
from tests.support.wire import until

AGENTS = [
    {"id": "lead", "name": "Lead", "talks_to": ["pm", "dev", "qa"], "budget": {"daily": 2}},
    {"id": "pm", "name": "PM", "talks_to": "lead"},
    {"id": "dev", "name": "Dev", "talks_to": "qa", "confirm": "write", "paths": {"shared": "read"}},
    {"id": "qa", "name": "QA", "budget": {"daily": 0.5}},
]
ABOUT = {
    "lead": "Splits a request, hands out the parts and sums up.",
    "pm": "Turns a wish into requirements.",
    "dev": "Designs and writes the code.",
    "qa": "Tries the result, and says what breaks.",
}
RELEASE = {
    "name": "Release notes",
    "description": "Drafts the notes, has them reviewed, and asks before publishing.",
    "trigger": {"cron": "0 8 1 1 *"},
    "steps": [
        {"id": "collect", "agent": "pm", "task": "List what changed"},
        {"id": "draft", "agent": "lead", "task": "Draft the notes"},
        {
            "id": "review",
            "agent": "qa",
            "task": "Review them",
            "next": {"APPROVED": "confirm", "REVISE": "draft"},
            "max_loop": 3,
        },
        {"id": "confirm", "approve": "Publish the notes for **2.4**?"},
        {"id": "announce", "agent": "lead", "task": "Announce it"},
    ],
}
BOARD = """
stages:
  requirements: {owner: pm}
  design: {owner: dev, blocked_by: requirements}
  sign-off: {approve: "Is the design good to build?", blocked_by: design}
  build: {owner: dev, blocked_by: sign-off}
  test: {owner: qa, blocked_by: build}
"""
REQUIREMENTS = (
    "Three things must hold:\n\n1. People sign in with **e-mail and a password**.\n"
    "2. Five wrong tries lock the account for ten minutes.\n3. A reset link works once."
)
DESIGN = "One `sessions` table, Argon2 for passwords, and a rate limit in front of `POST /login`."


def answer(asked):
    if "the weather" in asked.last.splitlines()[-1]:
        return failure(400, "the prompt was refused")
    if asked.agent == "lead":
        if "[Answers to what you asked]" in asked.last:
            return "The requirements and the design agree. Dev can start once you say so."
        if "login" in asked.last.splitlines()[-1] and "Operator" in asked.last:
            return "On it. @PM please write the requirements, and @Dev please sketch a design."
        return "Version 2.4 adds sign-in, and exports are twice as fast."
    if asked.agent == "pm":
        return REQUIREMENTS if asked.results else call("kv_set", key="scope", value="e-mail only")
    if asked.agent == "dev" and asked.last.endswith("save it"):
        return call("write", path="design.md", content="# Login")
    return {"dev": "Saved." if asked.results else DESIGN, "qa": "APPROVED"}[asked.agent]


async def lose_a_reply(site, telegram):
    """The bot is removed from the group while it writes."""
    usual, asked_there = site.model.answer, "What is new?"

    def answer_too_late(asked):
        if asked_there in asked.last:
            telegram.removed.add(("main", telegram.GROUP))
        return usual(asked)

    site.model.answer = answer_too_late
    await telegram.say(asked_there, chat=telegram.GROUP, at=["main"])
    await until(lambda: site.rows("SELECT 1 FROM outbox WHERE state = 'failed'"))
    site.model.answer = usual


async def play(site, telegram):
    """Returns the address of every page."""
    site.model.answer = answer
    site.write("workflows/release.yaml", json.dumps(RELEASE))
    site.write("projects/login/STATUS.yaml", BOARD)
    await site.configure(
        [agent | {"description": ABOUT[agent["id"]]} for agent in AGENTS],
        prices={f"fake/{agent}": {"input": 3, "output": 15} for agent in ABOUT},
        budget={"daily": 5, "per_request": 1},
        channels={"telegram": {"main": telegram.account(groups=[telegram.GROUP])}},
    ).start()
    await telegram.say("Lunch at twelve, anyone?", chat=telegram.GROUP)
    await telegram.say("Hello? Can I use this bot?", user="909")
    await lose_a_reply(site, telegram)
    await site.chat("What is the weather in Lisbon?", agent="qa")
    failed = site.last_request
    await site.chat("The design is fine, save it", agent="dev")
    run = await site.api.post("/workflows/release/runs", input="2.4")
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE kind = 'question'")[2:])
    await site.settled()  # or the next message, or its hand-offs, would join a step or a stage
    await site.chat("@Lead build a login system")
    await site.settled()
    await site.api.post("/agents/qa/stop")
    traced = site.last_request
    await site.chat("Try the new build", agent="qa")
    trace = await site.api.get(f"/requests/{traced}")
    return {
        "chat": "/",
        "direct chat": "/?agent=dev",
        "search": "/search",
        "hits": "/search?q=login",
        "whole chat": "/messages?chat=local::team",
        "access": "/access",
        "waiting": "/waiting",
        "requests": "/requests",
        "failures": "/requests?show=failed",
        "open": "/requests?show=open",
        "ignored": "/requests?show=ignored",
        "messages": "/requests?show=messages",
        "trace": f"/requests/{trace['id']}",
        "failed trace": f"/requests/{failed}",
        "run's trace": f"/requests/{run['request']}",
        "call": f"/calls/{trace['tasks'][1]['calls'][-1]['id']}",
        "team": "/team?text=@PM+hello",
        "agent": "/team/dev",
        "projects": "/projects",
        "board": "/projects/login",
        "runs": "/runs",
        "run": f"/runs/{run['id']}",
        "costs": "/costs",
        "channels": "/channels",
        "reference": "/docs",
    }
