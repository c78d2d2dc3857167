"""Changing a project as it runs, and asking later what was done and why."""

import asyncio
import re
import shutil
import time

import pytest

from store import retention
from tests.simulators.model import call, failure
from tests.support.boards import FILE, board, on_file, update, use
from tests.support.wire import need, until
from tests.support.workflows import TEAM, answer, in_group, order, script, statuses, write_flow

pytestmark = pytest.mark.usefixtures("quick_status_files")

STAGES = [
    {"id": "text", "owner": "writer", "task": "Store it in Postgres"},
    {"id": "review", "owner": "reviewer", "blocked_by": ["text"]},
]
CREATE = call("project_create", name="comic", goal="A shop on Postgres", stages=STAGES)
NEW_GOAL = call("project_update", name="comic", goal="A shop on SQLite", reason="Ops has no server")


def status(**keys):
    return call("project_status", name="comic", **keys)


class Chat:
    """Lead makes the call that it is asked for. The writer answers only once it is released."""

    def __init__(self, site, model, platform):
        self.site, self.platform, self.release = site, platform, asyncio.Event()
        self._call = self._result = None
        model.answer = self._reply

    async def _reply(self, asked):
        if asked.agent == "writer":
            await self.release.wait()
            return "I used SQLite" if "SQLite" in asked.everything else "I used Postgres"
        if asked.agent != "lead":
            return f"{asked.agent} did it"
        if self._call:
            wanted, self._call = self._call, None
            return wanted
        self._result = asked.results[-1]
        return "ok"

    async def say(self, text, **where):
        if self.platform is None:
            return await self.site.api.post("/chat", text=text, agent="lead")
        where = where or {"chat": self.platform.GROUP}
        if self.platform.channel == "feishu" and "chat" in where:
            where["at"] = ["main"]
        return await self.platform.say(text, **where)

    async def lead(self, tool, **where):
        self._call, self._result = tool, None
        await self.say("@Lead please", **where)
        result = await until(lambda: self._result)
        busy = "SELECT 1 FROM tasks WHERE agent = 'lead' AND ended_at IS NULL"
        await until(lambda: not self.site.rows(busy))
        return result

    async def heard(self, text):
        if self.platform:
            return (await self.platform.wait_for(text, self.platform.GROUP)).text
        query = "SELECT text FROM messages WHERE instr(text, ?)"
        return (await until(lambda: self.site.rows(query, text)))[0][0]


@pytest.fixture(params=["feishu", "telegram", "console"])
def platform(request):
    return None if request.param == "console" else request.getfixturevalue(request.param)


async def started(site, model, platform=None, **config):
    await (in_group(site, platform, **config) if platform else site.configure(TEAM)).start()
    chat = Chat(site, model, platform)
    await chat.lead(CREATE)
    await until(lambda: model.asked_of("writer"))
    return chat


async def test_a_change_reaches_the_worker_and_later_stages_and_is_explained_next_week(
    site, model, platform
):
    chat = await started(site, model, platform)
    await chat.say("/status")
    assert re.search("Project comic · .*text.* · Writer: working", await chat.heard("under way"))
    now = await chat.lead(status())
    assert re.search(r"- text \(Writer\): working since \d{4}-.* \(0 min ago\)", now)
    assert "Pending: review (Reviewer)" in now and len(now) < 400

    assert "are told" in await chat.lead(NEW_GOAL)
    await chat.lead(update("text", task="Store it in one file", reason="Backups are simpler"))
    chat.release.set()
    await board(site, "done")
    _, corrected = model.asked_of("writer")
    (review,) = model.asked_of("reviewer")
    for told in ("shop on SQLite", "Ops has no server", "in one file", "Backups are simpler"):
        assert corrected.everything.count(told) == review.everything.count(told) == 1
    assert "Postgres" not in review.everything

    await site.settled()
    await chat.say("/new")
    await site.settled()
    for step in retention.STEPS:
        await site.gateway.store.run(step, 0, time.time() + 7 * 86400)
    assert not site.rows("SELECT 1 FROM tasks WHERE input LIKE '%please%' AND id > 6")
    why = await chat.lead(status(find="sqlite"))
    assert "changed the goal. Reason: Ops has no server" in why and "Writer answered" in why
    assert "reviewer did it" not in why and "reviewer did it" in await chat.lead(status(history=1))
    assert "Before: Store it in Postgres" in await chat.lead(status(stage="text"))


async def test_a_change_and_what_a_person_told_the_worker_survive_a_kill(site, model, telegram):
    await in_group(site, telegram).spawn()
    chat = Chat(site, model, telegram)
    await chat.lead(CREATE)
    await until(lambda: model.asked_of("writer"))
    await chat.lead(NEW_GOAL)
    await chat.say("@Writer keep it under a megabyte")
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE input LIKE '%megabyte%'"))
    await site.kill()
    chat.release.set()
    await site.spawn()
    await board(site, "done")
    assert model.asked_of("writer")[-1].everything.count("Ops has no server") == 1
    assert "Ann: @Writer keep it under" in await chat.lead(status(find="megabyte"))


async def test_an_edit_of_the_file_is_told_with_its_reason_once(site, model):
    chat = await started(site, model)
    await until(lambda: on_file(site).get("text") == "in_progress")
    path = site.path / FILE
    text = path.read_text().replace("on Postgres", "on SQLite") + "reason: No server\n"
    path.write_text(text.replace('"Store it in Postgres"', "One file, reason: Backups"))
    await until(lambda: "reason" not in path.read_text())
    chat.release.set()
    await board(site, "done")
    for asked in (model.asked_of("writer")[-1], model.asked_of("reviewer")[0]):
        for told in ("on SQLite", "Reason: No server", "One file", "Reason: Backups"):
            assert asked.everything.count(told) == 1


async def test_work_that_waits_for_approval_is_done_again_to_the_new_goal(site, model):
    script(model)
    write_flow(site, [{"id": "spec", "agent": "writer", "approve": "Right?"}], name="ship")
    await site.configure(TEAM).start()
    await use(site, model, call("project_create", name="comic", template="ship", goal="Postgres"))
    old = await board(site, "waiting")
    assert re.search(
        "waiting since .* to answer question .*Right", await use(site, model, status())
    )
    await use(site, model, NEW_GOAL)
    new = await board(site, "waiting")
    assert new["questions"][0]["id"] != old["questions"][0]["id"]
    assert "Ops has no server" in model.asked_of("writer")[1].last

    await answer(site, new, choice="REJECTED", text="too vague")
    await use(site, model, update("spec", status="pending", reason="Add numbers"))
    await board(site, "waiting")
    assert all(each in model.asked_of("writer")[2].last for each in ("too vague", "Add numbers"))
    assert re.search("REJECTED by .*too vague", await use(site, model, status(stage="spec")))


async def test_a_stage_that_is_sent_back_reset_or_retried_gets_the_reason(site, model):
    script(model, artist=[failure(400, "no paint"), "drawn"], reviewer=["REVISE dull", "APPROVED"])
    steps = [
        {"id": "text", "agent": "writer"},
        {"id": "art", "agent": "artist"},
        {"id": "review", "agent": "reviewer", "next": {"REVISE": "text"}},
    ]
    write_flow(site, steps, name="ship")
    await site.configure(TEAM).start()
    await use(site, model, call("project_create", name="comic", template="ship"))
    await site.chat(f"/workflow retry {(await board(site, 'failed'))['id']} paint has come")
    await board(site, "done")
    *_, retried, after_review = model.asked_of("artist")
    assert "paint has come" in retried.last
    assert "dull" in after_review.last and "dull" in model.asked_of("writer")[1].last

    assert "not done again" in await use(site, model, NEW_GOAL)
    assert (await board(site))["state"] == "done"
    await use(site, model, update("art", status="pending", reason="Use blue"))
    run = await board(site, "done")
    for agent in ("artist", "reviewer"):
        assert model.asked_of(agent)[-1].last.count("Use blue") == 1
    assert "[Output of text]" in model.asked_of("artist")[-1].last
    await site.api.post(f"/runs/{run['id']}/retry", step="review", reason="Look again")
    await board(site, "done")
    assert "Look again" in model.asked_of("reviewer")[-1].last
    history = await use(site, model, status(history=True))
    assert re.search("REVISE dull.*APPROVED.*Use blue.*Look again", history, re.DOTALL)


async def test_a_stage_with_nothing_to_do_says_so(site, model, platform):
    chat = await started(site, model, platform)
    lead = model.answer
    model.answer = lambda a: "**NOTHING_TO_DO**: no text" if a.agent == "reviewer" else lead(a)
    chat.release.set()
    assert statuses(await board(site, "done")) == {"text": "completed", "review": "skipped"}
    assert "NOTHING_TO_DO" in model.asked_of("reviewer")[0].last
    assert "no text" in await chat.heard("Nothing to do in")
    assert "Skipped: review (Reviewer, nothing to do)" in await chat.lead(status())


@pytest.mark.parametrize(
    ("gate", "state"),
    [
        ({"check": "false", "max_loop": 1}, "failed"),
        ({"check": "false", "optional": True}, "done"),
        ({"check": "false", "optional": True, "approve": "Right?"}, "waiting"),
        ({"next": {"APPROVED": "b"}}, "waiting"),
    ],
)
async def test_nothing_to_do_passes_only_a_check_that_the_template_excuses(
    site, model, gate, state
):
    need(shutil.which("bwrap"), "bubblewrap")
    script(model, writer=["NOTHING_TO_DO"])
    write_flow(
        site, [{"id": "a", "agent": "writer"} | gate, {"id": "b", "agent": "artist"}], "ship"
    )
    await site.configure(TEAM).start()
    await use(site, model, call("project_create", name="comic", template="ship"))
    await board(site, state)
    assert ("artist" in order(model)) == (state == "done")


async def test_a_project_is_shown_only_where_it_may_be_seen(site, model, telegram):
    await in_group(site, telegram).start()
    chat, bob, ann = Chat(site, model, telegram), {"user": telegram.BOB}, {"user": telegram.ANN}
    await chat.lead(CREATE, **bob)
    for where in (bob, ann):
        assert "Postgres" in await chat.lead(status(history=True), **where)
    for tool in (status(history=True), NEW_GOAL, call("project_status")):  # Ann, in the group
        assert "that this chat may see" in await chat.lead(tool)
    assert "comic" not in await chat.lead(call("project_status", name="comix"))
    await chat.lead(call("project_create", name="raise", goal="Pay", stages=STAGES), **ann)
    listed = await chat.lead(call("project_status"), **bob)
    assert "comic" in listed and "raise" not in listed

    site.write("projects/filed/STATUS.yaml", "stages: {a: {approve: Go on}}")
    await until(lambda: site.rows("SELECT 1 FROM runs WHERE name = 'filed'"))
    assert "filed" in await chat.lead(call("project_status"))
    assert "filed" not in await chat.lead(call("project_status"), chat=telegram.GROUP, **bob)


async def test_a_change_that_cannot_be_made_says_why(site, model):
    script(model)
    await site.configure([TEAM[0], TEAM[1] | {"tools": TEAM[0]["tools"]}, *TEAM[2:]]).start()
    await use(site, model, CREATE)
    attempts = {
        "give the `reason`": call("project_update", name="comic", goal="x"),
        "name the `stage`": call("project_update", name="comic", task="x", reason="y"),
        "no such stage": status(stage="txet"),
    }
    for refusal, attempt in attempts.items():
        assert refusal in await use(site, model, attempt)
    assert "only the project's creator" in await use(site, model, NEW_GOAL, "writer")
    assert (await board(site))["input"] == "A shop on Postgres"


async def test_reports_stay_short_and_find_reaches_into_long_answers(site, model):
    script(model, writer=["filler " * 2000 + "SQLite needs no server. " + "filler " * 2000])
    later = "".join(f"  s{n}: {{owner: artist, blocked_by: gate}}\n" for n in range(200))
    site.write(
        FILE, f"stages:\n  a: {{owner: writer}}\n  gate: {{approve: Go, blocked_by: a}}\n{later}"
    )
    await site.configure(TEAM).start()
    await board(site, "waiting")
    assert len(await use(site, model, status())) < 700
    assert len(await use(site, model, status(history=True))) < 13_000
    assert "SQLite needs no server" in await use(site, model, status(find="sqlite"))
