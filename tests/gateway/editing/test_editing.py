"""Editing the team through the API."""

import asyncio
import sys
from pathlib import Path

import pytest

from crewgate.files import YamlFile
from gateway.team.editing import with_values
from tests.simulators.model import call
from tests.support.wire import until

KEY = "sk-zebrafish-0123456789"
TEAM = """\
# Our team.
providers:
  fake: {base_url: "${MODEL_URL}", api_key: "${FAKE_KEY}"}
defaults: {model: fake/usual}   # cheap
agents:
  - id: lead
    talks_to: [dev, ops]   # not qa
    confirm: write
    shared_memory: plans

  # Writes the code.
  - id: dev
    name: Dev

  # Deploys.
  - id: ops
    env: {DEPLOY: "${FAKE_KEY}"}
runners:
  deploy: {env: {DEPLOY: "${FAKE_KEY}"}}

# Who is heard.
people:
  - {name: Ann, telegram: 501, admin: true}
  - {name: Bob, telegram: +8613800138000}
"""


class Admin:
    """Ann, with an API token of her own."""

    def __init__(self, site, token):
        self.site, self.headers = site, {"authorization": f"Bearer {token}"}

    async def get(self, path):
        answer = await self.site.http.get(f"/api/v1{path}", headers=self.headers)
        assert KEY not in answer.text
        return answer.raise_for_status().json()

    async def send(self, path, /, **body):
        answer = await self.site.http.post(f"/api/v1{path}", json=body, headers=self.headers)
        assert KEY not in answer.text
        return answer

    async def save(self, path, /, **body):
        answer = await self.send(path, **body)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    async def refused(self, status, path, /, **body):
        before = self.files()
        answer = await self.send(path, **body)
        assert (answer.status_code, self.files()) == (status, before), answer.text
        return answer.json()["detail"]

    def files(self):
        paths = [*self.site.path.glob("*"), *self.site.path.glob("[aw]*/**/*")]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    async def agent(self, name):
        return {"revision": (await self.get(f"/settings/agents/{name}"))["revision"]}


async def test_an_admin_edits_the_whole_team(site, model, set_constant):
    set_constant("gateway.reload.POLL_SECONDS", 3600)  # so only a save puts anything into effect
    site.write(".env", f"MODEL_URL={model.url}/v1\nFAKE_KEY={KEY}\n")
    config = site.write("crewgate.yaml", TEAM)
    await site.start()
    ann = Admin(site, (await site.api.post("/tokens", name="ann", person="Ann"))["token"])
    for part in (agents, bindings, workflows, notes_and_schedules, secrets, its_people):
        await part(site, ann)
    comments = [line[line.index("#") :] for line in TEAM.splitlines() if "#" in line]
    assert [each for each in comments if each not in config.read_text()] == []

    model.answer = lambda asked: "Done." if asked.results else call("write", path="a", content="b")
    await site.chat("Save it", agent="lead")
    await ann.save(
        f"/questions/{(await ann.get('/questions'))['items'][0]['id']}/answer", choice="REJECTED"
    )
    listed = (await ann.get("/changes?limit=200"))["items"]
    listed = [each for each in listed if each["action"] != "token.add"]
    assert {each["who"] for each in listed} == {"Ann"}
    assert (listed[0]["action"], listed[0]["request"]) == ("question.reject", site.last_request)
    assert [listed[-1][key] for key in ("action", "subject", "detail")] == [
        "agent.edit",
        "dev",
        "persona, model, tools.allow, paths, budget.daily_tokens",
    ]
    assert len(listed) == 22  # and no refused save


async def agents(site, ann):
    path, opened = "/settings/agents/dev", await ann.agent("dev")
    changes = {"model": "fake/big", "tools.allow": ["read"], "paths": {"shared/code": "write"}}
    changes["budget.daily_tokens"] = 900_000
    await ann.save(path, **opened, persona="Speak like a pirate.", settings=changes)
    assert "900000}\n\n  # Deploys.\n  - id: ops" in (site.path / "crewgate.yaml").read_text()
    await site.chat("hello", agent="dev")
    asked = site.model.asked[-1]
    assert (asked.agent, asked.tools[0]) == ("big", "read") and "pirate" in asked.system
    assert "write" not in asked.tools and "shared/code" in asked.system
    assert "Someone else" in await ann.refused(409, path, **opened, persona="Mine.")

    opened = await ann.agent("dev")
    site.write("agents/dev/SOUL.md", "Edited by hand.")
    await ann.refused(409, path, **opened, settings={"name": "Developer"})
    opened = await ann.agent("dev")
    for wrong, said in (
        ({"tools.allow": ["raed"]}, "Did you mean `read`?"),
        ({"name": "lead"}, "already names"),
        ({"model": "openrouter/unlisted", "budget.daily": 1}, "price"),
        ({"workspace": "."}, "cannot be set here"),
    ):
        detail = await ann.refused(400, path, **opened, persona="Lost.", settings=wrong)
        assert said in detail and str(site.path) not in detail
    both = (ann.send(path, **opened, settings={"name": name}) for name in ("One", "Two"))
    assert sorted(each.status_code for each in await asyncio.gather(*both)) == [200, 409]

    assert "Give the result" in (await ann.save("/settings/agents", id="qa"))["persona"]
    await ann.refused(400, "/settings/agents", id="../qa")
    await ann.save(f"{path}/remove", **await ann.agent("dev"))
    assert site.gateway.team.config.teammates == {"lead": ("ops",), "ops": (), "qa": ()}


async def bindings(site, ann):
    path = "/settings/bindings"
    first = found = await ann.get(path)
    for agent in ("qa", "ops"):
        settings = {"agent": agent, "match.contains": ["bug"]}
        found = await ann.save(path, revision=found["revision"], settings=settings)
    await ann.refused(409, f"{path}/1/remove", revision=first["revision"])
    assert "bindings[0]" in await ann.refused(
        400, "/settings/agents/qa/remove", **await ann.agent("qa")
    )
    found = await ann.save(f"{path}/2/move", revision=found["revision"], to=1)
    assert (await site.chat("a bug"))[0]["author"] == "ops"
    found = await ann.save(f"{path}/1/remove", revision=found["revision"])
    await ann.save(f"{path}/1/remove", revision=found["revision"])


async def workflows(site, ann):
    path, text = "/settings/workflows/check", "# Mine.\nsteps:\n  - {id: a, agent: %s, task: Go}\n"
    for operation, more in ((f"{path}/check", {}), (path, {"revision": ""})):
        detail = await ann.refused(400, operation, text=text % "qq", **more)
        assert detail.startswith("workflows/check.yaml:3: steps[0].agent: no agent")
    saved = await ann.save(path, revision="", text=text % "qa")
    assert [each["name"] for each in await ann.get("/workflows")] == ["check"]
    await ann.refused(409, path, revision="", text=text % "lead")
    await ann.refused(400, "/settings/workflows/.env", revision="", text=text % "lead")
    assert "break a workflow" in await ann.refused(
        400, "/settings/agents/qa/remove", **await ann.agent("qa")
    )
    await ann.save(f"{path}/remove", revision=saved["revision"])


async def notes_and_schedules(site, ann):
    room = {"space": "conversation:local::team"}
    await ann.save("/settings/notes", **room, text="We ship on Monday.")
    [note] = (await ann.get("/settings/notes"))["items"]
    await ann.save("/settings/notes", **room, key=note["key"], text="We ship on Friday.")
    await ann.refused(409, "/settings/notes/remove", **room, key=note["key"])
    notes = (await site.chat("/memory"))[0]["text"]
    assert "Friday" in notes and "Monday" not in notes

    path = "/settings/memories/plans"
    opened = await ann.get(path)
    await ann.save("/memory/plans/notes", text="Added meanwhile.")
    await ann.refused(409, path, revision=opened["revision"], text="Mine.")
    await ann.save(path, revision=(await ann.get(path))["revision"], text="Mine.")
    assert await ann.get("/memory/plans/notes") == "Mine."

    assert "past" in await ann.refused(400, "/schedules", text="Stand up", at="2020-01-01 09:00")
    made = await ann.save("/schedules", text="Stand up", cron="0 9 1 1 *")
    path, opened = f"/schedules/{made['id']}", {"revision": made["revision"]}
    await ann.save(path, **opened, text="Sit down", cron="0 8 1 1 *")
    await ann.refused(409, f"{path}/remove", **opened)
    listed = (await site.chat("/schedules"))[0]["text"]
    assert "Sit down" in listed and "0 8 1 1 *" in listed
    await site.execute("UPDATE chat_schedules SET due = 1")
    await ann.save("/schedules", text="Wakes the timer", cron="0 9 1 1 *")
    await until(
        lambda: site.rows(
            "SELECT 1 FROM messages WHERE text LIKE '%Sit down%' AND request != ?",
            site.last_request,
        )
    )


async def secrets(site, ann):
    path, opened = "/settings/agents/qa", await ann.agent("qa")
    for setting in ("description", "model", "talks_to", "prompt"):
        await ann.refused(400, path, **opened, settings={setting: "${FAKE_KEY}"})
    await ann.refused(400, "/settings/people", settings={"name": "${FAKE_KEY}"})
    await ann.refused(400, "/settings/agents", id="x", name="${FAKE_KEY}")
    commands = {"tools.allow": ["exec"]}
    ops = await ann.agent("ops")
    assert "secrets" in await ann.refused(400, "/settings/agents/ops", **ops, settings=commands)
    for step in ("run: env, runner: deploy", "agent: ops, task: Go, check: env"):
        text = f"steps: [{{id: a, {step}}}]"
        assert "secrets" in await ann.refused(400, "/settings/workflows/x", revision="", text=text)
    for place in (
        "agents/next",
        "workflows",
        ".",
        "*",
        "/",
        sys.prefix,
    ):  # to put a link to .env in
        detail = await ann.refused(400, path, **opened, settings={"paths": {place: "write"}})
        assert "could reach secrets" in detail
    for name in ("MODEL_URL", "CREWGATE_TOKEN", "HTTPS_PROXY", "A\nB_KEY"):
        await ann.refused(400, "/settings/secrets", name=name, value="x")
    (soul := site.path / "agents/ops/SOUL.md").parent.mkdir(exist_ok=True)
    soul.symlink_to(site.path / ".env")
    assert (await site.http.get("/api/v1/settings/agents/ops")).status_code == 400
    soul.unlink()

    assert [each["name"] for each in await ann.get("/settings/secrets")] == ["FAKE_KEY"]
    await ann.save("/settings/secrets", name="FAKE_KEY", value=f" {KEY}'${{MODEL_URL}}\n")
    await site.chat("hello", agent="qa")
    assert site.model.asked[-1].headers["Authorization"] == f"Bearer {KEY}'${{MODEL_URL}}"


async def its_people(site, ann):
    token = (await site.api.post("/tokens", name="bob", person="Bob"))["token"]
    bob, [_, opened] = Admin(site, token), await ann.get("/settings/people")
    assert opened.pop("settings")["telegram"] == "+8613800138000"
    await bob.refused(403, "/settings/people/change", **opened, settings={"admin": True})
    await ann.save("/settings/people/change", **opened, settings={"admin": True})
    await ann.refused(409, "/settings/people/remove", **opened)
    [_, opened] = await bob.get("/settings/people")
    await ann.save("/settings/people/remove", name="Bob", revision=opened["revision"])
    await ann.save("/settings/people", settings={"name": "Bob", "telegram": "007"})
    await bob.refused(401, "/settings/people")
    assert site.gateway.team.config.people[1].ids == {"telegram": ("007",)}


SHARED = """\
agents:
  - &base
    id: a
    tools: &tools {allow: [read]}
    name: A   # first
  - <<: *base
    id: b
  - id: c
    tools: *tools
    name: C

# The end.
budget: {daily: 1.50}
"""


@pytest.mark.parametrize("index", [0, 1, 2])
@pytest.mark.parametrize("what", ["tools", "name", "entry"])
def test_a_change_to_what_anchors_share_reaches_only_its_own_entry(index, what):
    def change(data):
        if what == "entry":
            del data["agents"][index]
        elif what == "name":
            del data["agents"][index]["name"]
        else:
            data["agents"][index]["tools"]["allow"].append("yes: 1.10 # x")

    edited = with_values(YamlFile(Path(), SHARED), change)  # refuses unless it reads as wanted
    assert edited.text != SHARED and edited.text.endswith("# The end.\nbudget: {daily: 1.50}\n")


BUGS = "  # Bugs.\n  - agent: dev  # knows them\n    match: {contains: bug}\n"
REST = "  # The rest.\n  - {agent: lead}  # for now\n"
LEAD = "  - id: lead  # leaves\n    name: Lead\n"
DEV = "  # Writes the code.\n  - id: dev  # stays\n    paths:\n      # Agreed.\n      docs: write\n"
LAST = "\n# Who is heard.\npeople:\n  - {name: Ann}\n  # Until May.\n  - {name: Bob}\n"


def test_comments_stay_with_their_entries():
    def change(data):
        del data["agents"][0]
        data["agents"][0]["name"] = "Dev"
        data["bindings"].reverse()

    typed = YamlFile(Path(), f"agents:\n{LEAD}{DEV}bindings:\n{BUGS}{REST}{LAST}")
    wanted = f"agents:\n{DEV}    name: Dev\nbindings:\n{REST}{BUGS}{LAST}"
    assert with_values(typed, change).text == wanted
