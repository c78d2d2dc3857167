"""Steps, branches, loops and lists."""

import asyncio
import json
import shutil

import pytest

from gateway.app import open_gateway
from gateway.team.folder import Folder
from orchestration import questions
from orchestration.workflows import engine
from orchestration.workflows.state import Run, RunInput
from orchestration.workflows.triggers import start_workflow
from store import tasks
from tests.simulators.model import call, failure
from tests.support.wire import need, until
from tests.support.workflows import (
    TEAM,
    answer,
    in_group,
    last_run,
    order,
    rested,
    run_flow,
    script,
    statuses,
    to_group,
    write_flow,
)

STUDIO = [
    {"id": "plan", "agent": "lead", "task": "Plan ${input}", "output": "outline"},
    {
        "id": "draft",
        "agent": ["writer", "artist"],
        "task": "Do your part",
        "input": "${plan.outline}",
        "output": "parts",
    },
    {
        "id": "review",
        "agent": "reviewer",
        "input": "${draft.parts}",
        "next": {"APPROVED": "send", "REVISE": "draft"},
    },
    {"id": "send", "message": "Out: ${draft.parts.writer} + ${draft.parts.artist}"},
]


async def started(site, steps, agents=TEAM, **config):
    write_flow(site, steps)
    await site.configure(agents, **config).start()


async def test_revise_reruns_only_the_named_agent_with_the_reasons(site, model):
    script(
        model,
        lead=["outline ${input} $${x}"],
        writer=["text 1", "text 2"],
        reviewer=["**Revise** @Writer\ntoo long", "NOT APPROVED", "Approved."],
    )
    await started(site, STUDIO)
    run = await run_flow(site, input="a comic")
    assert (run["state"], run["result"]) == ("done", "Out: text 2 + artist did it")
    assert "Plan a comic" in model.asked[0].last
    first, second = model.asked_of("writer")
    assert "outline ${input} $${x}" in first.last
    assert "too long" in second.last
    assert "text 1" in second.everything
    assert len(model.asked_of("artist")) == 1
    assert "unclear" in model.asked_of("reviewer")[2].last
    assert {"source": "review", "target": "draft", "label": "REVISE", "loop": True} in run["edges"]


@pytest.mark.parametrize(
    ("decision", "state", "drafts"),
    [("approve", "done", 3), ("reject", "stopped", 3), ("REVISE: add a cat", "waiting", 4)],
)
async def test_after_three_rounds_a_person_decides(site, model, decision, state, drafts):
    script(model, reviewer=["REVISE\nno"])
    await started(site, STUDIO)
    run = await run_flow(site)
    assert (run["state"], statuses(run)["review"]) == ("waiting", "waiting")
    run = await answer(site, run, text=decision)
    assert (run["state"], len(model.asked_of("writer"))) == (state, drafts)
    assert ("add a cat" in model.asked_of("writer")[-1].last) == (drafts == 4)


async def test_a_verdict_that_stays_unclear_goes_to_a_person(site, model):
    script(model, reviewer=["hmm"])
    await started(site, STUDIO)
    run = await run_flow(site)
    assert len(model.asked_of("reviewer")) == 3
    await site.api.post(f"/runs/{run['id']}/cancel")
    run = await rested(site, await site.api.post(f"/runs/{run['id']}/retry"))
    assert statuses(run)["review"] == "waiting"  # a retry is no approval
    assert (await answer(site, run, choice="APPROVED"))["state"] == "done"


async def test_steps_without_a_task_get_the_input_and_what_came_before(site, model):
    script(model, lead=["the plan"], writer=["story"], reviewer=["REVISE: typo", "APPROVED"])
    pair = ["writer", "artist"]
    steps = [
        {"id": "assign", "agent": "lead", "next": "produce"},
        {"id": "produce", "agent": pair, "next": "verify"},
        {"id": "verify", "agent": "reviewer", "next": {"APPROVED": "complete", "REVISE": "fix"}},
        {"id": "fix", "agent": pair, "next": "verify"},
    ]
    await started(site, steps)
    run = await run_flow(site, input="night issue")
    assert run["state"] == "done"
    assert all("night issue" in asked.last for asked in model.asked)
    producing, fixing = model.asked_of("writer")
    assert "the plan" in producing.last
    assert "typo" in fixing.last
    assert "story" in fixing.last
    assert "story" in run["result"]


async def test_blocked_steps_run_side_by_side_and_join(site, model):
    both = asyncio.Barrier(2)

    async def reply(asked):
        if asked.agent in ("writer", "artist") and "Sent back" not in asked.last:
            await both.wait()
        if asked.agent == "reviewer":
            return "APPROVED" if "second" in asked.last else "REVISE"
        return "second" if "Sent back" in asked.last else f"by {asked.agent}"

    model.answer = reply
    steps = [
        {"id": "ship", "agent": "lead", "blocked_by": "qa"},
        {"id": "a", "agent": "writer", "blocked_by": []},
        {"id": "b", "agent": "artist", "blocked_by": []},
        {"id": "qa", "agent": "reviewer", "blocked_by": ["a", "b"], "next": {"REVISE": "a"}},
    ]
    await started(site, steps)
    assert (await run_flow(site))["result"] == "by lead"
    assert order(model)[2:] == ["reviewer", "writer", "reviewer", "lead"]
    assert "by artist" in model.asked_of("reviewer")[1].last


async def test_a_branch_not_taken_is_skipped(site, model):
    script(model, lead=["art"])
    steps = [
        {"id": "sort", "agent": "lead", "next": {"text": "write", "art": "draw"}},
        {"id": "write", "agent": "writer", "blocked_by": "sort"},
        {"id": "draw", "agent": "artist", "blocked_by": "sort"},
    ]
    await started(site, steps)
    assert statuses(await run_flow(site))["write"] == "skipped"
    assert order(model) == ["lead", "artist"]


async def test_a_wide_for_each_keeps_its_order_and_leaves_a_worker_for_the_chat(site, model):
    release, items = asyncio.Event(), [f"q{n}" for n in range(12)]

    async def reply(asked):
        if asked.agent == "writer":
            await release.wait()
            return asked.last.split()[-1].upper()
        return json.dumps({"questions": items}) if asked.agent == "lead" else "here"

    model.answer = reply
    schema = {"type": "object", "properties": {"questions": {"type": "array"}}}
    steps = [
        {"id": "plan", "agent": "lead", "schema": schema},
        {"id": "dig", "agent": "writer", "for_each": "${plan.questions}", "task": "See ${item}"},
        {"id": "out", "message": "${dig.output.0} ${dig.output[11]}"},
    ]
    await started(site, steps, limits={"concurrency": 4})
    run = await site.api.post("/workflows/flow/runs")
    await until(lambda: len(model.asked_of("writer")) == 3)
    assert [post["text"] for post in await site.chat("hi", agent="artist")] == ["here"]
    release.set()
    assert (await rested(site, run))["result"] == "Q0 Q11"
    assert all(len(asked.messages) == 2 for asked in model.asked_of("writer"))


async def test_a_large_output_travels_as_a_reference_but_is_sent_whole(site, model):
    script(model, lead=["word " * 4000])
    steps = [STUDIO[0], {"id": "read", "agent": "writer"}, {"id": "out", "message": "${plan}"}]
    await started(site, steps)
    assert len((await run_flow(site))["result"]) > 19_000
    assert "memory://" in model.asked[1].last
    assert len(model.asked[1].last) < 4000


async def test_a_failed_step_is_announced_and_a_retry_repeats_nothing(site, model, telegram):
    script(model, artist=[failure(400, "bad brush"), "a picture"], reviewer=["APPROVED"])
    write_flow(site, STUDIO, deliver_to=to_group(telegram))
    await in_group(site, telegram).start()
    run = await run_flow(site)
    assert (run["state"], statuses(run)["draft"]) == ("failed", "failed")
    notice = await telegram.wait_for("bad brush", telegram.GROUP)
    assert run["request"] in notice.text
    await telegram.say(f"/workflow retry {run['id']}", user=telegram.BOB)
    await telegram.wait_for("no run", telegram.BOB)
    await telegram.say(f"/workflow retry {run['id']}", chat=telegram.GROUP)
    await last_run(site, "done")
    assert sorted(order(model)) == ["artist", "artist", "lead", "reviewer", "writer"]


async def test_a_step_that_hangs_times_out_and_is_not_shown_as_running(site, model):
    model.answer = lambda _: asyncio.Event().wait()
    await started(site, [{"id": "slow", "agent": "writer", "timeout": "50ms", "retries": 0}])
    run = await run_flow(site)
    assert statuses(run) == {"slow": "failed"}
    assert "timed out" in run["result"]


async def test_stop_and_continue_reach_steps(site, model, telegram):
    hang = asyncio.Event()

    async def reply(asked):
        if asked.agent == "artist":
            await hang.wait()
        return "done" if asked.results else call("delegate", agent="writer", task="help")

    model.answer = lambda asked: "helped" if asked.agent == "writer" else reply(asked)
    agents = [{"id": "lead", "talks_to": "*"}, *TEAM[1:]]
    write_flow(site, [{"id": "one", "agent": "lead"}, {"id": "two", "agent": "artist"}])
    await in_group(site, telegram, agents, limits={"turns_per_request": 1}).start()
    await telegram.say("/workflow run flow go", chat=telegram.GROUP)
    await telegram.wait_for("/continue")
    await telegram.say("/continue", chat=telegram.GROUP)
    await until(lambda: model.asked_of("artist"))
    await telegram.say("/stop", chat=telegram.GROUP)
    run = await last_run(site, "stopped")
    assert statuses(run) == {"one": "completed", "two": "failed"}


async def test_a_run_keeps_the_definition_that_it_started_with(site, model):
    await started(site, [{"id": "ok", "approve": "Go?"}, {"id": "out", "message": "old"}])
    run = await run_flow(site)
    await site.stop()
    await started(site, [{"id": "out", "message": "new"}])
    assert (await answer(site, run, choice="APPROVED"))["result"] == "old"


async def test_a_missing_field_fails_the_step(site):
    await started(site, [{"id": "out", "message": "${trigger.n}"}])
    assert (await run_flow(site, trigger={"n": 21}))["result"] == "21"
    assert "${trigger.n} finds no `n`" in (await run_flow(site, trigger={}))["result"]


async def test_a_failed_check_returns_to_the_owner_and_blocks_after_the_limit(site, model):
    need(shutil.which("bwrap"), "bubblewrap")
    script(model, writer=["done!", call("write", path="built", content="x"), "really done"])
    check = "echo looking for ${input}; test -f ${input}"
    await started(site, [{"id": "a", "agent": "writer", "check": check}, STUDIO[0]])
    assert (await run_flow(site, input="built"))["state"] == "done"
    assert "looking for built" in model.asked[1].last

    model.asked.clear()
    run = await run_flow(site, input="x; true")
    assert (run["state"], order(model)) == ("failed", ["writer"] * 3)
    assert "check failed 3 time(s)" in run["result"]


async def test_a_check_of_its_own_sends_the_step_before_back(site, model):
    need(shutil.which("bwrap"), "bubblewrap")
    script(model, writer=["done!", call("write", path="built", content="x"), "really done"])
    await started(site, [{"id": "a", "agent": "writer"}, {"id": "build", "check": "cat built"}])
    assert (await run_flow(site))["result"] == "really done"
    assert "No such file" in model.asked[1].last


async def test_a_step_where_parallel_branches_meet_runs_once_with_both_outputs(site, model):
    script(model)
    steps = [
        {"id": "quick", "agent": "writer", "blocked_by": [], "next": "meet"},
        {"id": "slow", "agent": "artist", "approve": "Go?", "blocked_by": [], "next": "meet"},
        {"id": "meet", "agent": "lead"},
    ]
    await started(site, steps)
    assert (await answer(site, await run_flow(site), choice="APPROVED"))["state"] == "done"
    (met,) = model.asked_of("lead")
    assert "writer did it" in met.last
    assert "artist did it" in met.last


async def test_reviewers_who_choose_different_ways_leave_it_to_a_person(site, model):
    script(model, writer=["PASS"], artist=["FAIL"])
    steps = [
        {"id": "vote", "agent": ["writer", "artist"], "next": {"PASS": "ship", "FAIL": "complete"}},
        {"id": "ship", "message": "shipped"},
    ]
    await started(site, steps)
    assert statuses(await run_flow(site)) == {"vote": "waiting", "ship": "pending"}


async def test_a_retry_after_a_refusal_repeats_nothing_that_had_finished(site):
    steps = [
        {"id": "gate", "approve": "Go?", "blocked_by": []},
        {"id": "other", "approve": "And this?", "blocked_by": []},
        {"id": "pair", "agent": ["writer", "artist", "lead"], "blocked_by": []},
    ]
    write_flow(site, steps)

    def play(tx, crew):
        key = start_workflow(tx, crew, "flow", RunInput()).key

        def advance():
            engine.advance(tx, crew, Run.read(tx, key).task)
            return tasks.open_children(tx, Run.read(tx, key).task)

        gate, other, writer, artist, _ = advance()
        tasks.end(tx, writer, "done", "earlier")
        advance()
        tasks.end(tx, artist, "done", "at the same moment")
        questions.answer(tx, crew, other, questions.Answerer("Ann"), "APPROVED", "")
        questions.answer(tx, crew, gate, questions.Answerer("Ann"), "REJECTED", "")
        assert advance() == []
        engine.retry(tx, crew, key)
        return [each.agent or each.input for each in advance()]

    async with open_gateway(Folder(site.configure(TEAM).path)) as gateway:
        assert await gateway.store.run(play, gateway.team.crew) == ["**flow**: Go?", "lead"]


async def test_a_reviewer_may_refuse_where_next_names_only_approval(site, model):
    script(model, reviewer=["REJECTED: it is wrong"])
    review = {"id": "review", "agent": "reviewer", "next": {"approve": "out"}}
    await started(site, [review, {"id": "out", "message": "shipped"}])
    run = await run_flow(site)
    assert (run["state"], run["result"]) == ("stopped", "review: REJECTED: it is wrong")


async def test_an_approvals_buttons_follow_the_files_own_words(site):
    steps = [
        {"id": "ask", "approve": "Go?", "next": {"yes": "go", "no": "stay"}},
        {"id": "stay", "message": "stayed", "next": "complete"},
        {"id": "go", "message": "went"},
    ]
    await started(site, steps)
    for choice, result in (("APPROVED", "went"), ("REJECTED", "stayed")):
        assert (await answer(site, await run_flow(site), choice=choice))["result"] == result


async def test_a_person_who_judges_an_agents_step_is_shown_that_step_alone(site, model):
    script(model)
    draft = {"id": "draft", "agent": "writer", "approve": "Good?", "next": {"no": "complete"}}
    await started(site, [{"id": "plan", "agent": "lead"}, draft])
    assert (await run_flow(site))["questions"][0]["text"] == "**flow**: Good?\n\n> writer did it"
