"""A fault in a workflow's file puts that workflow out, and nothing else."""

import asyncio
import json

from tests.simulators.model import call
from tests.support.webhooks import HOOK, send_event
from tests.support.wire import until
from tests.support.workflows import TEAM, in_group, run_flow, write_flow

FAULTY = [{"id": "a", "agent": "writr"}]
SOUND = [{"id": "a", "message": "fine"}]
WHY = "Did you mean `writer`"


async def test_the_rest_starts_and_every_list_says_which_is_out_and_why(site, model, telegram):
    write_flow(site, FAULTY, name="bad")
    write_flow(site, SOUND, trigger={"webhook": "missing"})
    await in_group(site, telegram).start()
    assert (await run_flow(site))["state"] == "done"
    errors = {each["name"]: each["error"] for each in await site.api.get("/workflows")}
    assert errors["flow"] is None and errors["bad"].startswith("workflows/bad.yaml:")
    refusal = await site.http.post("/api/v1/workflows/bad/runs")
    check, listed = await asyncio.gather(site.cli("check"), site.cli("workflow", "list"))
    assert (refusal.status_code, listed.code) == (409, 0) and check.code
    assert "waits for `missing`" in check.out
    model.answer = lambda a: (
        a.results[0] if a.results else call("project_create", name="p", template="bad")
    )
    said = [
        (await site.chat(text))[-1]["text"] for text in ("/workflow", "/workflow run bad", "go")
    ]
    page = (await site.http.get("/runs", headers={"accept": "text/html"})).text
    for text in (refusal.text, check.err, listed.out, page, *said):
        assert "is out" in text and "workflows/bad.yaml:" in text and WHY in text
    await telegram.wait_for("is out", telegram.ANN)
    await site.stop()
    await site.start()
    await telegram.say("/workflow run flow")
    await telegram.wait_for("fine")
    assert sum("is out" in text for text in telegram.texts()) == 1


async def test_other_files_changes_are_taken_up_beside_a_fault(site, telegram, quick_reload):
    async def usable():
        return [each["name"] for each in await site.api.get("/workflows") if not each["error"]]

    for name in ("bad", "deleted"):
        write_flow(site, SOUND, name=name, trigger={"cron": "0 8 * * *"})
    await in_group(site, telegram).start()
    schedules = "SELECT name FROM schedules"
    await until(lambda: site.rows(schedules))
    write_flow(site, FAULTY, name="bad")
    assert WHY in (await telegram.wait_for("is out", telegram.ANN)).text
    (site.path / "workflows/deleted.yaml").unlink()
    site.write("workflows/new.yaml", json.dumps({"steps": SOUND}))
    in_group(site, telegram, [*TEAM, {"id": "extra"}])
    await until(lambda: "extra" in site.gateway.team.config.by_id and not site.rows(schedules))
    assert await usable() == ["new"]
    in_group(site, telegram, [*TEAM, {"id": "writr"}])
    await until(lambda: "writr" in site.gateway.team.config.by_id)
    assert await usable() == ["bad", "new"]


async def test_an_event_waits_for_its_faulty_workflow_and_wakes_no_other_agent(
    site, model, quick_reload
):
    steps = [{"id": "a", "message": "${trigger.n}"}]
    trigger = {"webhook": "alerts", "filter": {"page": True}}

    def runs():
        return sorted(
            site.rows(
                "SELECT name, result FROM runs JOIN tasks ON tasks.id = task WHERE state = 'done'"
            )
        )

    async def send(number, page=True):
        (await send_event(site, json.dumps({"n": number, "page": page}))).raise_for_status()
        await site.settled()

    write_flow(site, steps, name="garbled", trigger=trigger)
    write_flow(site, steps, name="sound", trigger=trigger | {"filter": {"n": 1}})
    await site.configure(channels=HOOK).start()
    await until(lambda: site.rows("SELECT 1 FROM kv WHERE name = 'garbled'"))
    await site.stop()
    site.write("workflows/garbled.yaml", "steps: [")
    write_flow(site, FAULTY, name="deleted", trigger=trigger | {"filter": {"n": 3}})
    await site.start()
    await send(1)
    await send(2)
    await send(3, page=False)
    assert (runs(), model.asked) == ([("sound", "1")], [])
    await send(4, page=False)
    assert len(model.asked) == 1  # no workflow wants that one
    assert "held for the faulty workflow garbled" in str(await site.api.get("/decisions"))

    await site.stop()
    await site.start()
    write_flow(site, steps, name="garbled", trigger=trigger)
    await until(lambda: len(runs()) == 3)
    assert runs() == [("garbled", "1"), ("garbled", "2"), ("sound", "1")] and len(model.asked) == 1
    (site.path / "workflows/deleted.yaml").unlink()
    await until(lambda: len(model.asked) == 2)
    assert '"n": 3' in model.asked[1].last


async def test_an_event_that_is_held_too_long_is_dropped(site, model, set_constant):
    set_constant("gateway.workflows.faults.EXPIRY_CHECK_SECONDS", 0.05)
    write_flow(site, FAULTY, trigger={"webhook": "webhook"})
    await site.configure(channels=HOOK).start()
    for number in (1, 2):
        (await send_event(site, json.dumps({"n": number}))).raise_for_status()
    await site.settled()
    await site.execute("UPDATE tasks SET created_at = created_at - 8 * 86400 WHERE id = 1")
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE state = 'failed'"))
    fresh, old = (await site.api.get("/requests"))["items"]
    assert (fresh["waits_for"], old["state"], model.asked) == ("workflow", "failed", [])
    assert "held for 7 days" in site.rows("SELECT result FROM tasks WHERE id = 1")[0][0]
    assert (await site.api.post("/route", channel="webhook"))["tier"] == "workflow"
