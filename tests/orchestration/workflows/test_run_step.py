"""`run`: a command with side effects, which is never repeated unasked."""

import re

import pytest

from tests.support.wire import ROOT, until
from tests.support.workflows import (
    answer,
    in_group,
    last_run,
    rested,
    run_flow,
    script,
    statuses,
    to_group,
    write_flow,
)

TEAM = [{"id": "ops", "sandbox": {"mode": "off"}}]
AFTER = {"id": "after", "message": "went on"}


@pytest.fixture
def log(site):
    return site.write("log", "")


def hangs_once(log):
    return {"id": "ship", "run": f"echo x >> {log}; [ $(wc -l < {log}) -gt 1 ] || exec sleep 5"}


async def test_it_runs_after_the_check_and_the_approval_and_passes_its_output_on(site, model, log):
    script(model)
    steps = [
        {"id": "a", "agent": "ops", "check": "true", "approve": "Go?", "run": f"echo a >> {log}"},
        {"id": "b", "run": "echo shipped ${input}"},
        {"id": "c", "message": "said: ${b}"},
    ]
    write_flow(site, steps)
    await site.configure(TEAM).start()
    refused = await answer(site, await run_flow(site), choice="REJECTED")
    run = await run_flow(site, input="$(id); 'v1'")
    assert (refused["state"], log.read_text()) == ("stopped", "")
    run = await answer(site, run, choice="APPROVED")
    assert (run["result"], log.read_text()) == ("said: shipped $(id); 'v1'", "a\n")


async def test_a_failure_is_not_tried_again_until_someone_asks(site, model, log):
    script(model)
    command = f"echo x >> {log}; echo conflict; [ $(wc -l < {log}) -gt 1 ]"
    write_flow(site, [{"id": "ship", "agent": "ops", "run": command, "retries": 3}])
    await site.configure(TEAM).start()
    run = await run_flow(site)
    assert run["result"].endswith("exit code 1. conflict") and log.read_text() == "x\n"
    run = await rested(site, await site.api.post(f"/runs/{run['id']}/retry"))
    assert (run["state"], log.read_text(), len(model.asked)) == ("done", "x\nx\n", 1)


async def test_after_a_kill_a_person_is_told_and_chooses(site, telegram, log):
    write_flow(site, [hangs_once(log), AFTER], deliver_to=to_group(telegram))
    await in_group(site, telegram, TEAM).spawn()
    await site.api.post("/workflows/flow/runs")
    await until(log.read_text)
    await site.kill()
    await site.start()
    question = await telegram.wait_for("may or may not have taken effect")
    assert statuses(await last_run(site, "waiting")) == {"ship": "waiting", "after": "pending"}
    await telegram.press(question, "SKIP")
    await telegram.wait_for("went on")
    assert log.read_text() == "x\n"


async def test_a_retry_asks_before_it_repeats_a_command_that_was_stopped(site, log):
    write_flow(site, [hangs_once(log), AFTER])
    await site.configure(TEAM).start()
    path = f"/runs/{(await site.api.post('/workflows/flow/runs'))['id']}"
    await until(log.read_text)
    await site.api.post(f"{path}/cancel")
    for choice, state, lines in (("REJECTED", "failed", "x\n"), ("APPROVED", "done", "x\nx\n")):
        run = await rested(site, await site.api.post(f"{path}/retry"))
        assert (run["state"], log.read_text()) == ("waiting", "x\n")
        assert ((await answer(site, run, choice=choice))["state"], log.read_text()) == (
            state,
            lines,
        )


def test_no_template_acts_through_a_check():
    """Each of these commands has been read, and changes nothing outside a scratch folder."""
    harmless = (
        "test -s ",
        "diff -r ",
        "sh scripts/build-branches.sh ",
        "sh scripts/tested.sh verify ",
    )
    files = (ROOT / "gateway" / "templates").glob("*/workflows/*")
    checks = [each for path in files for each in re.findall(r"\bcheck: (.*)", path.read_text())]
    commands = [each.strip() for check in checks for each in re.split("&&|[;|>]", check)]
    assert commands and [each for each in commands if not each.startswith(harmless)] == []


@pytest.mark.parametrize("key", ["check", "run"])
async def test_a_command_of_several_lines_fails_with_any_of_them(site, model, log, key):
    script(model)
    step = {"agent": "ops", "max_loop": 1}
    one_line = step | {"id": "a", key: "false; test -n ${input}"}
    write_flow(site, [one_line, step | {"id": "b", key: f"false\necho x >> {log}\n"}])
    await site.configure(TEAM).start()
    run = await run_flow(site, input="two\nlines")
    assert (statuses(run), log.read_text()) == ({"a": "completed", "b": "failed"}, "")
