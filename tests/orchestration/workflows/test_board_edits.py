"""An edit to a board does what it says, and sets nothing else going."""

import re

import pytest

from tests.simulators.model import call
from tests.support.boards import (
    FILE,
    board,
    on_file,
    update,
    use,
)
from tests.support.wire import until
from tests.support.workflows import TEAM, answer, order, rested, script, statuses, write_flow

pytestmark = pytest.mark.usefixtures("quick_status_files")

IN_ORDER = [
    {"id": "spec", "approve": "Is this right?"},
    {"id": "review", "agent": "reviewer"},
    {"id": "deploy", "agent": "artist"},
]
BLOCKED = [
    IN_ORDER[0],
    IN_ORDER[1] | {"blocked_by": "spec"},
    IN_ORDER[2] | {"blocked_by": "review"},
]


async def from_template(site, model, steps):
    script(model)
    write_flow(site, steps, name="ship")
    await site.configure(TEAM).start()
    return await use(site, model, call("project_create", name="comic", template="ship"))


async def edit(site, stage, old, new):
    """Returns the board once the edit has been taken up."""
    path, pattern = site.path / FILE, rf"(?m)^(  {stage}: .*){old}"
    await until(lambda: path.exists() and re.search(pattern, path.read_text()))
    path.write_text(text := re.sub(pattern, rf"\1{new}", path.read_text()))
    await until(lambda: site.rows("SELECT 1 FROM kv WHERE value = ?", text))
    return await rested(site, await board(site))


@pytest.mark.parametrize(("steps", "word"), [(IN_ORDER, "completed"), (BLOCKED, "skipped")])
async def test_what_follows_a_skipped_stage_waits_for_those_before_it(site, model, steps, word):
    await from_template(site, model, steps)
    run = await edit(site, "review", "pending", word)
    assert statuses(run) == {"spec": "waiting", "review": word, "deploy": "pending"}
    run = await answer(site, run, choice="APPROVED")
    assert (run["state"], order(model)[2:]) == ("done", ["artist"])


async def test_a_skip_in_a_new_file_waits_too_and_can_be_taken_back(site, model):
    script(model)
    stages = "a: {approve: Go}", "b: {owner: writer, status: skipped, blocked_by: a}"
    site.write(FILE, "\n  ".join(("stages:", *stages, "c: {owner: artist, blocked_by: b}")))
    await site.configure(TEAM).start()
    await until(lambda: on_file(site) == {"a": "waiting", "b": "skipped", "c": "pending"})
    await answer(site, await edit(site, "b", "skipped", "pending"), choice="APPROVED")
    assert order(model) == ["writer", "artist"]


async def test_only_a_change_to_what_was_refused_restarts_a_project(site, model):
    await from_template(
        site, model, [*BLOCKED, {"id": "aside", "approve": "Too?", "blocked_by": []}]
    )
    await answer(site, await board(site, "waiting"), choice="REJECTED")
    await until(lambda: on_file(site).get("spec") == "failed")
    for stage, old, new in [
        ("spec", "failed", "failed, note: not this year"),
        ("deploy", "pending", "pending, task: Later"),
        ("review", "pending", "skipped"),
    ]:
        assert (await edit(site, stage, old, new))["state"] == "stopped"
    assert "comic: stopped" in await use(site, model, update("deploy", status="pending"))
    assert (await edit(site, "spec", "failed", "pending"))["state"] == "waiting"


async def test_references_that_an_agent_copies_keep_their_meaning(site, model):
    write = {"id": "write", "agent": "writer", "task": "Put ${input} in ${project}.md"}
    await from_template(site, model, [IN_ORDER[0], write])
    look = call("project_status", name="comic", stage="write")
    assert "Put ${input} in comic.md" in await use(site, model, look)
    await use(site, model, update("write", task=f"{write['task']}, not in ${{HOME}}"))
    await answer(site, await board(site, "waiting"), choice="APPROVED")
    assert "Put use the tool in comic.md, not in ${HOME}" in model.asked_of("writer")[0].last


async def test_no_agent_can_move_a_run_to_another_sandbox(site, model):
    await from_template(
        site, model, [*IN_ORDER, {"id": "ship", "run": "true", "blocked_by": "deploy"}]
    )
    for change in (update("ship", owner="lead"), update("deploy", owner="lead")):
        assert "only a person can" in await use(site, model, change)
