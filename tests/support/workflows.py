"""What the tests of workflows and boards share."""

import json

from tests.simulators.model import failure
from tests.support.wire import until

TEAM = [
    {"id": "lead", "name": "Lead", "talks_to": "*", "tools": {"allow": ["group:projects"]}},
    {"id": "writer", "name": "Writer"},
    {"id": "artist", "name": "Artist"},
    {"id": "reviewer", "name": "Reviewer"},
]


def write_flow(site, steps, name="flow", **more):
    site.write(f"workflows/{name}.yaml", json.dumps({"steps": steps} | more, indent=1))


def in_group(site, platform, agents=TEAM, channels=None, **config):
    """Ann is an admin, Bob a member of `people`, and Eve just someone in the admitted group."""
    people = [
        {"name": "Ann", platform.channel: platform.ANN, "admin": True},
        {"name": "Bob", platform.channel: platform.BOB, "github": "bob-gh"},
    ]
    bots = {platform.channel: {"main": platform.account(groups=[platform.GROUP])}}
    return site.configure(agents, channels=bots | (channels or {}), people=people, **config)


def to_group(platform):
    return {"channel": platform.channel, "chat": platform.GROUP}


async def run_flow(site, name="flow", **body):
    """The run, once it has ended or waits for a person."""
    return await rested(site, await site.api.post(f"/workflows/{name}/runs", **body))


async def rested(site, run):
    return await site.api.get(f"/runs/{run['id']}", wait=60)


async def answer(site, run, **body):
    await site.api.post(f"/questions/{run['questions'][0]['id']}/answer", **body)
    return await rested(site, run)


async def last_run(site, state):
    async def found():
        runs = (await site.api.get("/runs"))["items"]
        return runs and runs[0]["state"] == state and runs[0]

    return await rested(site, await until(found))


def statuses(run):
    return {step["id"]: step["status"] for step in run["steps"]}


def order(model):
    return [asked.agent for asked in model.asked if not asked.is_greeting]


def script(model, **replies):
    """Each agent gives its replies in turn and repeats the last; others say "<agent> did it"."""
    left = {agent: list(each) for agent, each in replies.items()}

    def reply(asked):
        if asked.is_greeting:  # a scripted refusal stands, and uses up one reply
            return failure(400)
        queue = left.get(asked.agent, [f"{asked.agent} did it"])
        return queue.pop(0) if len(queue) > 1 else queue[0]

    model.answer = reply
