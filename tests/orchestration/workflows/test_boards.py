"""Project boards: the tools, the guarantees, STATUS.yaml and heartbeats."""

import asyncio
import os
import re
import shutil
import time
from contextlib import nullcontext

import pytest

from agents.files import disk
from crewgate.schema import Invalid
from gateway.app import open_gateway
from gateway.team.folder import Folder
from gateway.workflows.status_files import StatusFileSync
from orchestration.workflows import boards
from orchestration.workflows.definition import Workflow
from orchestration.workflows.state import Run, RunInput
from orchestration.workflows.triggers import TEAM_ROOM
from store.tasks import Origin
from tests.simulators.model import call, failure
from tests.support.boards import FILE, board, on_file, update, use
from tests.support.wire import need, until
from tests.support.workflows import (
    TEAM,
    answer,
    in_group,
    order,
    rested,
    script,
    statuses,
    to_group,
    write_flow,
)

pytestmark = pytest.mark.usefixtures("quick_status_files")

STAGES = [
    {"id": "plan", "owner": "lead", "task": "Plan for ${HOME}"},
    {"id": "text", "owner": "Writer", "blocked_by": ["plan"]},
    {"id": "art", "owner": "artist", "blocked_by": "plan"},
    {"id": "review", "owner": "reviewer", "blocked_by": ["text", "art"]},
]
TEMPLATE = [
    {"id": "spec", "agent": "writer", "approve": "Is this right?"},
    {"id": "build", "agent": "artist", "check": "test -f built"},
    {"id": "release", "approve": "Release?"},
    {"id": "deploy", "agent": "reviewer"},
]
CHAIN = """\
# mine
stages:
  a: {owner: lead, status: completed}
  b: {owner: writer, status: pending, blocked_by: [a]}
  c: {owner: artist, status: pending, blocked_by: [b]}
"""


async def test_a_board_runs_itself_with_mentions_one_card_and_a_file(site, model, telegram):
    create = call("project_create", name="comic", goal="a comic on tides", stages=STAGES)
    model.answer = lambda a: (
        f"{a.agent} is done, @Lead" if "[Project" in a.last else "started" if a.results else create
    )
    await in_group(site, telegram).start()
    await telegram.say("@Lead make a comic", chat=telegram.GROUP)
    await telegram.wait_for("comic is complete")
    await until(lambda: set(on_file(site).values()) == {"completed"})
    await site.settled()
    (card,) = [post for post in telegram.posts() if "Project comic" in post.text]
    assert "4 of 4" in card.text
    assert any("@Writer @Artist please start" in text for text in telegram.texts())
    assert any("artist is done" in text for text in telegram.texts())
    assert len(model.asked) == 2 + 4
    review = model.asked_of("reviewer")[0].last
    assert all(part in review for part in ("on tides", "writer is done", "artist is done"))
    assert any("Plan for ${HOME}" in asked.last for asked in model.asked_of("lead"))


async def test_no_agent_can_remove_or_pass_a_templates_checks_and_approvals(site, model):
    script(model)
    write_flow(site, TEMPLATE, name="ship")
    agents = [TEAM[0], TEAM[1] | {"tools": TEAM[0]["tools"]}, *TEAM[2:]]
    await site.configure(agents).start()
    await use(site, model, call("project_create", name="comic", template="ship"))
    before = await board(site, "waiting")
    attempts = {
        "only a person can remove": update("release", remove=True),
        "its check or approval": update("build", check=""),
        "must come after": update("deploy", blocked_by=[]),
        "has not started": update("release", status="completed"),
        "stages before it": update("deploy", status="failed"),
        "already waiting": update("spec", status="completed"),
        "who does it": update("build", owner="lead"),
        "may run yourself": update("extra", owner="writer", check="true"),
        "cycle": update("spec", blocked_by=["spec"]),
        "already a project": call("project_create", name="comic", template="ship"),
        "cannot name a project": call("project_create", name="../x", template="ship"),
        "already has": call("project_create", name="x", template="ship", stages=[{"id": "spec"}]),
    }
    for refusal, attempt in attempts.items():
        assert refusal in await use(site, model, attempt)
    assert "neither yours" in await use(site, model, update("build", status="failed"), "writer")
    assert "cannot own" in await use(site, model, update("x", owner="artist"), "writer")
    assert (await board(site))["steps"] == before["steps"]

    await use(site, model, update("notes", owner="writer", blocked_by=["spec"]))
    assert "Error" not in await use(site, model, update("deploy", blocked_by=["release", "notes"]))


async def test_writing_completed_runs_the_check_and_changes_nothing_else(site, model):
    need(shutil.which("bwrap"), "bubblewrap")
    claim = "stages: {build: {status: completed}, release: {status: completed}}"
    script(
        model,
        artist=[
            call("write", path=FILE, content=claim),
            "done",
            call("write", path="built", content="x"),
            "done now",
        ],
    )
    write_flow(site, TEMPLATE[1:], name="ship")
    await site.configure(TEAM).start()
    await use(site, model, call("project_create", name="comic", template="ship"))
    run = await board(site, "waiting")
    _, noted, sent_back, _ = model.asked_of("artist")
    assert "its check runs" in noted.results[0]
    assert "the check failed" in sent_back.last
    expected = {"build": "completed", "release": "waiting", "deploy": "pending"}
    await until(lambda: on_file(site) == expected)
    assert (await answer(site, run, choice="APPROVED"))["state"] == "done"


async def test_a_check_that_an_agent_wrote_has_only_that_agents_rights(site, model):
    need(shutil.which("bwrap"), "bubblewrap")
    script(model)
    site.write("shared/private/plan.txt", "the secret")
    lead = TEAM[0] | {"tools": {"allow": ["group:projects", "exec"]}}
    await site.configure([lead, TEAM[1] | {"paths": {"shared": "read"}}]).start()
    stage = {"id": "a", "owner": "writer", "check": "cat shared/private/plan.txt"}
    await use(site, model, call("project_create", name="comic", stages=[stage]))
    assert "No such file" in (await board(site, "failed"))["result"]


async def test_stages_that_add_stages_run_out(site, model):
    def reply(asked):
        return "ok" if asked.results else update(f"s{len(model.asked)}", owner="lead")

    model.answer = reply
    site.write(FILE, "stages: {first: {owner: lead}}")
    await site.configure(TEAM, limits={"turns_per_request": 3}).start()
    assert (await board(site, "done"))["total"] == 4


async def test_a_new_file_starts_a_board_and_a_stale_edit_undoes_nothing(site, model):
    release = asyncio.Event()

    async def reply(asked):
        await release.wait()
        return "ok"

    model.answer = reply
    await site.configure(TEAM).start()
    path = site.write(FILE, CHAIN)
    await until(lambda: on_file(site).get("b") == "in_progress")
    opened_in_an_editor = path.read_text()
    release.set()
    await until(lambda: on_file(site).get("c") == "completed")
    path.write_text(opened_in_an_editor + "  d: {owner: reviewer, blocked_by: [c]}\n")
    await until(lambda: on_file(site).get("d") == "completed")
    assert order(model) == ["writer", "artist", "reviewer"]
    assert "# mine" in path.read_text()


async def test_a_person_completes_retries_and_reassigns_stages_in_the_file(site, model):
    script(model, writer=[failure(400, "no ink")], artist=[failure(400, "no paint"), "ok"])
    path = site.write(FILE, CHAIN)
    await site.configure(TEAM).start()

    async def edit(stage, old, new):
        await until(lambda: re.search(rf"  {stage}: .*{old}", path.read_text()))
        path.write_text(re.sub(rf"(  {stage}: .*?){old}", rf"\1{new}", path.read_text()))

    await edit("b", "status: failed", "status: completed")
    await edit("c", "status: failed", "status: pending")
    await until(lambda: on_file(site).get("c") == "completed")
    await site.stop()
    await edit("b", "writer, status: completed", "reviewer, status: pending")
    await site.start()
    await until(lambda: len(order(model)) == 5)
    assert order(model) == ["writer", "artist", "artist", "reviewer", "artist"]


async def test_a_broken_file_is_reported_once_and_left_as_it_is(site, model, telegram):
    script(model)
    text = "deliver_to: {channel: telegram, chat: -100777}\nstages:\n  a: {approve: Go on}\n"
    path = site.write(FILE, text + "  b: {owner: writer, blocked_by: a}\n")
    await in_group(site, telegram).start()
    await until(lambda: on_file(site).get("a") == "waiting")
    broken = path.read_text().replace("owner: writer", "owner: writr")
    path.write_text(broken)
    notice = await telegram.wait_for("writr", telegram.GROUP)
    assert "STATUS.yaml:6" in notice.text
    assert (await answer(site, await board(site), choice="APPROVED"))["state"] == "done"
    await site.stop()
    assert path.read_text() == broken
    await site.start()
    path.write_text(broken.replace("writr", "writer"))
    await until(lambda: on_file(site) == {"a": "completed", "b": "completed"})
    assert sum("writr" in text for text in telegram.texts()) == 1


async def test_a_stopped_board_shows_as_stopped_and_can_go_on(site, model):
    model.answer = lambda _: asyncio.Event().wait()
    site.write(FILE, CHAIN)
    await site.configure(TEAM).start()
    await until(lambda: model.asked)
    await site.chat("/stop")
    await until(lambda: on_file(site).get("b") == "failed")
    script(model)
    run = await site.api.post(f"/runs/{(await board(site, 'stopped'))['id']}/retry")
    assert set(statuses(await rested(site, run)).values()) == {"completed"}


async def test_saving_ones_first_file_again_repeats_no_stage(site, model):
    script(model)
    await site.configure(TEAM).start()
    site.write(FILE, CHAIN)
    await until(lambda: on_file(site).get("c") == "completed")
    site.write(FILE, f"goal: Tides\n{CHAIN}  d: {{owner: reviewer, blocked_by: [c]}}\n")
    await until(lambda: on_file(site).get("d") == "completed")
    assert order(model) == ["writer", "artist", "reviewer"]
    assert "Tides" in model.asked[-1].last


async def test_comments_and_notes_stay_with_their_stages(site, model):
    script(model)
    text = """\
stages:
  a: {owner: lead, task: "see #1"}  # Ann's idea
  # slow
  b:
    owner: writer  # for now
    blocked_by: a
    note: soon
"""
    path = site.write(FILE, text)
    await site.configure(TEAM).start()
    await until(lambda: on_file(site).get("b") == "completed")
    assert path.read_text().splitlines()[-3:] == [
        """  a: {owner: lead, status: completed, task: "see #1"}  # Ann's idea""",
        "  # slow",
        "  b: {owner: writer, status: completed, blocked_by: [a], note: soon}  # for now",
    ]


async def test_a_stage_that_a_person_completed_ahead_of_its_turn_stays_done(site, model):
    script(model)
    later = [{"id": "build", "agent": "artist"}, TEMPLATE[3]]
    write_flow(site, [TEMPLATE[0], *later], name="ship")
    await site.configure(TEAM).start()
    await use(site, model, call("project_create", name="comic", template="ship"))
    await until(lambda: on_file(site).get("spec") == "waiting")
    text = (site.path / FILE).read_text()
    site.write(FILE, text.replace("artist, status: pending", "artist, status: completed"))
    await until(
        lambda: site.rows("SELECT 1 FROM kv WHERE value LIKE '%artist, status: completed%'")
    )
    assert (await answer(site, await board(site), choice="APPROVED"))["state"] == "done"
    assert order(model).count("reviewer") == 1
    assert not model.asked_of("artist")
    assert site.rows("SELECT count(*) FROM messages WHERE text = 'writer did it'") == [(0,)]


async def test_an_owner_who_gives_up_is_announced(site, model, telegram):
    script(model, lead=[update("a", status="failed")])
    site.write(FILE, "stages: {a: {owner: lead}}")
    await in_group(site, telegram).start()
    assert await telegram.wait_for("marked as failed by Lead", telegram.ANN)


async def test_stages_are_read_as_models_write_them_and_no_argument_is_ignored(site, model):
    script(model)
    await site.configure(TEAM).start()
    stages = (
        '{"b": {"agent": "artist", "depends_on": "a", "check": null, "status": "pending"},'
        ' "a": {"owner": "writer", "description": "Rhyme"}}'
    )
    await use(site, model, call("project_create", name="comic", stages=stages))
    await board(site, "done")
    assert "writer did it" in model.asked_of("artist")[0].last
    assert "not after" in await use(site, model, update("c", owner="writer", after=["b"]))


async def test_deliver_to_in_the_file_moves_approvals_and_stays_there(site, telegram):
    path = site.write(FILE, "stages:\n  a: {approve: One}\n  b: {approve: Two, blocked_by: a}\n")
    await in_group(site, telegram).start()
    await until(lambda: on_file(site).get("a") == "waiting")
    text = path.read_text().replace("status: waiting", "status: skipped")
    path.write_text(f"{text}deliver_to: {{channel: feishu, chat: oc_x}}\n")
    assert "STATUS.yaml:6" in (await telegram.wait_for("no feishu bot", telegram.ANN)).text
    path.write_text(f"{text}deliver_to: {{channel: telegram, chat: {telegram.GROUP}}}\n")
    await telegram.wait_for("Two", telegram.GROUP)
    await until(lambda: on_file(site) == {"a": "completed", "b": "waiting"})
    assert f'account: main, chat: "{telegram.GROUP}"}}' in path.read_text()


async def test_a_copy_too_old_to_compare_changes_nothing(site, model, telegram, set_constant):
    set_constant("gateway.workflows.status_files.REVISIONS_KEPT", 1)
    path = site.write(FILE, "stages:\n  a: {approve: One}\n  b: {owner: writer, blocked_by: a}\n")
    await in_group(site, telegram).start()
    await until(lambda: on_file(site).get("a") == "waiting")
    old = re.sub(r"revision: (\d+)", r'"revision" : "\1"', path.read_text())
    await answer(site, await board(site), choice="APPROVED")
    await until(lambda: on_file(site).get("b") == "completed")
    path.write_text(old)
    await telegram.wait_for("too old", telegram.ANN)
    path.write_text("")
    await until(lambda: on_file(site) == {"a": "completed", "b": "completed"})
    assert len(model.asked) == 1


async def test_a_save_that_stalls_halfway_removes_no_stage(site, model, set_constant):
    script(model, artist=[failure(400, "no paint")])
    path = site.write(FILE, CHAIN)
    await site.configure(TEAM).start()
    await until(lambda: on_file(site).get("c") == "failed")
    await site.stop()
    path.write_text(path.read_text().rpartition("  c:")[0])
    async with open_gateway(Folder(site.path)) as gateway:
        set_constant("gateway.workflows.status_files.SETTLED", 100)
        os.utime(path, (time.time() - 200,) * 2)
        files = StatusFileSync(gateway.store, gateway.current, gateway.changes)
        assert not await files._sync("comic")

    set_constant("gateway.workflows.status_files.SETTLED", 0.02)
    await site.start()  # left so, it is an edit: with the stage that failed gone, all is done
    assert (await board(site, "done"))["total"] == 2


@pytest.mark.parametrize(
    ("theirs", "leaves"),
    [
        ("", lambda old, new: old + new[len(old) :]),
        ("\ufeff", lambda old, new: new[:80] + old[80:] + new[len(old) :]),
        ("\n" * 150, lambda old, new: new + old[len(new) :]),
    ],
    ids=["grown", "half overwritten", "not yet cut"],
)
async def test_a_file_torn_by_a_kill_is_mended_and_not_taken_for_an_edit(
    site, model, monkeypatch, theirs, leaves
):
    class Killed(BaseException):
        pass

    def tear(path, new):
        path.write_bytes(leaves(path.read_bytes(), new))
        raise Killed

    script(model)
    os.utime(site.write(FILE, theirs + CHAIN), (1, 1))
    async with open_gateway(Folder(site.configure(TEAM).path)) as gateway:
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(disk, "save", tear)
            await StatusFileSync(gateway.store, gateway.current, gateway.changes).run()
    await site.start()
    await board(site, "done")
    await until(lambda: (site.path / FILE).read_text().count("completed") == 3)
    assert set(on_file(site)) == {"a", "b", "c"} and order(model) == ["writer", "artist"]
    assert (site.path / FILE).read_text().count("# mine\n") == 1


def test_an_edit_is_not_taken_for_a_torn_file():
    old, new = b"revision: 1\na: pending\n", b"revision: 2\na: completed\n"
    for edited in (old, new, old + b"#\n", new[:12], new.replace(b"a:", b"b:"), b""):
        assert not disk.is_half_saved(edited, old, new)
        assert not disk.is_half_saved(edited, new, old)


def beats(site):
    return site.rows("SELECT last_beat FROM schedules WHERE kind = 'heartbeat' AND name = 'writer'")


async def some_beats(site, count=3):
    for _ in range(count):
        before = beats(site)
        await until(lambda: beats(site) != before)  # noqa: B023


def beating(telegram):
    heartbeat = {"every": "100ms", "deliver_to": to_group(telegram)}
    return [agent | {"heartbeat": heartbeat} for agent in TEAM]


async def test_an_idle_team_with_heartbeats_and_boards_calls_no_model_and_no_platform(
    site, model, feishu
):
    site.write("agents/writer/HEARTBEAT.md", "# Checklist\n\n<!-- nothing\nyet -->\n- [ ]\n")
    site.write(FILE, "stages:\n  a: {approve: Go on}\n  b: {owner: writer, blocked_by: a}\n")
    write_flow(site, [{"id": "a", "agent": "writer"}], trigger={"cron": "0 8 29 2 *"})
    await in_group(site, feishu, beating(feishu)).start()
    question = await feishu.wait_for("Go on", feishu.GROUP)
    await until(lambda: on_file(site).get("a") == "waiting")
    await site.settled()
    await some_beats(site)
    metered = list(feishu.calls)
    await some_beats(site, 5)
    assert (model.asked, feishu.calls) == ([], metered)

    await feishu.press(question, "Approve")
    await feishu.wait_for("2 of 2")
    assert sum("Project comic" in text for text in feishu.texts()) == 1


async def test_a_heartbeat_claims_a_stage_that_is_ready_but_unclaimed(site, model, telegram):
    site.write(FILE, "stages:\n  a: {approve: Go on}\n  b: {owner: writer, blocked_by: a}\n")
    await in_group(site, telegram, beating(telegram)).start()
    key = (await board(site, "waiting"))["id"]

    def complete_without_moving_on(tx):
        run = Run.held(tx, key)
        run.steps["a"].status = "completed"
        run.save(tx)

    await site.gateway.store.run(complete_without_moving_on)
    await board(site, "done")
    assert order(model) == ["writer"]


async def test_a_checklist_runs_in_a_fresh_conversation_and_ok_posts_nothing(site, model, telegram):
    script(
        model, writer=["HEARTBEAT_OK", "All fine. **HEARTBEAT_OK**", "Disk full", "HEARTBEAT_OK"]
    )
    site.write("agents/writer/heartbeat.md", "# List\n- look at the disk")
    await in_group(site, telegram, beating(telegram)).start()
    await until(lambda: len(model.asked) >= 4 and telegram.posts())
    assert [text.endswith("Disk full") for text in telegram.texts()] == [True]
    assert {len(asked.messages) for asked in model.asked} == {2}


async def test_a_heartbeat_reports_a_stalled_stage_once(site, model, telegram):
    await in_group(site, telegram, beating(telegram)).start()
    await site.api.post("/agents/writer/stop")
    site.write(FILE, CHAIN)
    await telegram.wait_for("is stalled")
    await some_beats(site)
    assert sum("is stalled" in text for text in telegram.texts()) == 1
    assert not model.asked


async def test_removing_a_templates_running_stage_hands_on_to_the_next(site, model):
    script(model)
    write_flow(site, [{"id": "spec", "agent": "writer"}, *TEMPLATE[2:]], name="ship")
    await site.configure(TEAM).start()
    await use(site, model, call("project_create", name="comic", template="ship"))
    await until(lambda: on_file(site).get("release") == "waiting")
    site.write(FILE, re.sub(r"  release:.*\n", "", (site.path / FILE).read_text()))
    assert statuses(await board(site, "done")) == {"spec": "completed", "deploy": "completed"}
    assert "writer did it" in model.asked_of("reviewer")[0].last


@pytest.mark.parametrize(
    ("stage", "blockers", "fault"),
    [
        ("review", ["text", "ship"], "APPROVED"),
        ("review", [], "REVISE"),
        ("tell", ["ship", "drop"], "tell"),
        ("ship", ["review", "text"], None),
    ],
)
async def test_a_new_order_may_not_upset_a_templates_verdicts(site, stage, blockers, fault):
    branches = {"APPROVED": "ship", "REVISE": "text", "REJECTED": "drop"}
    steps = [
        {"id": "text", "agent": "writer"},
        {"id": "review", "agent": "reviewer", "next": branches},
        {"id": "drop", "message": "no", "next": "tell"},
        {"id": "ship", "message": "yes"},
        {"id": "tell", "message": "over"},
    ]

    def edit(tx, crew):
        template, origin = Workflow.model_validate({"steps": steps}), Origin(TEAM_ROOM, "board")
        run = boards.create(tx, crew, "comic", {}, origin, RunInput(), template)
        boards.change(tx, crew, run, {stage: boards.Stage(blocked_by=blockers)}, author=None)
        return run.graph.steps[stage].blocked_by

    async with open_gateway(Folder(site.configure(TEAM).path)) as gateway:
        with pytest.raises(Invalid, match=fault) if fault else nullcontext():
            assert await gateway.store.run(edit, gateway.team.crew) == tuple(blockers)


async def test_a_stage_added_after_a_templates_end_is_not_skipped(site, model):
    script(model, reviewer=["APPROVED"])
    review = {"id": "review", "agent": "reviewer", "next": {"APPROVED": "complete", "REVISE": "a"}}
    write_flow(site, [{"id": "a", "agent": "writer"}, review], name="ship")
    await site.configure(TEAM).start()
    stages = [{"id": "art", "owner": "artist", "blocked_by": "review"}]
    await use(site, model, call("project_create", name="comic", template="ship", stages=stages))
    assert statuses(await board(site, "done"))["art"] == "completed"
