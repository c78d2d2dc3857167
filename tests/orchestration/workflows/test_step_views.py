"""What a run says of its steps, and which choices a person is given."""

from tests.simulators.model import failure
from tests.support.workflows import answer, run_flow, write_flow

TEAM = [{"id": "ops", "sandbox": {"mode": "off"}}]
WAYS = [{"id": "left", "message": "left", "next": "complete"}, {"id": "right", "message": "right"}]
NAMED = {"LEFT": "left", "RIGHT": "right"}


def reply(asked):
    if "Do 55." in asked.last:
        return failure(400)
    return "REVISE\nNot yet" if "Judge" in asked.last else "Done"


async def test_named_choices_failed_commands_and_wide_steps(site, model):
    model.answer = reply
    work, gate = {"id": "work", "agent": "ops"}, {"id": "gate", "approve": "Where?"}
    review = {"id": "review", "agent": "ops", "task": "Judge", "max_loop": 1}
    gates = {
        "own": [work | gate | {"next": NAMED}, *WAYS],
        "blocking": [gate | {"next": NAMED}, *(way | {"blocked_by": "gate"} for way in WAYS)],
        "onward": [gate | {"next": NAMED}, work | {"next": "complete"}, *WAYS],
        "weary": [work, review | {"next": NAMED | {"REVISE": "work"}}, *WAYS],
    }
    second_time = "test -f ${input} || { touch ${input}; echo no luck; false; }"
    commands = [
        work,
        {"id": "test", "check": second_time},
        {"id": "ship", "run": "echo no; exit 3"},
    ]
    wide = work | {"for_each": list(range(1, 56)), "task": "Do ${item}."}
    for name, steps in (gates | {"commands": commands, "wide": [wide]}).items():
        write_flow(site, steps, name)
    await site.configure(TEAM).start()

    runs = {name: await run_flow(site, name) for name in gates}
    assert {name: run["questions"][0]["choices"] for name, run in runs.items()} == {
        "own": ["LEFT", "RIGHT", "REJECTED", "REVISE"],
        "blocking": ["LEFT", "RIGHT", "REJECTED"],
        "onward": ["APPROVED", "REJECTED", "LEFT", "RIGHT"],  # Approve has a way of its own
        "weary": ["LEFT", "RIGHT", "REJECTED", "REVISE"],
    }
    cards = site.rows("SELECT text FROM messages WHERE text LIKE '%/answer%LEFT, RIGHT%'")
    assert len(cards) == 3 and not any("/approve" in text for (text,) in cards)
    for run in runs.values():
        *_, left, right = (run := await answer(site, run, text="right"))["steps"]
        assert (left["status"], right["status"]) == ("skipped", "completed")
        assert run["done"] == run["total"]

    _, test, ship = (await run_flow(site, "commands", input=str(site.path / "tried")))["steps"]
    assert (test["round"], test["output"], test["failed_command"]) == (2, "", None)
    failed = ship["failed_command"]
    assert (failed["command"], failed["exit_code"], failed["output"]) == (
        "echo no; exit 3",
        3,
        "no",
    )

    run = await run_flow(site, "wide")
    parts = run["steps"][0]["parts"]
    assert [part["number"] for part in parts] == [*range(1, 21), 55]
    assert (parts[-1]["item"], parts[-1]["status"]) == ("55", "failed")
    rest = await site.api.get(f"/runs/{run['id']}/steps/work", skip=50)
    assert [part["number"] for part in rest["parts"]] == [51, 52, 53, 54, 55]
    assert 'href="?skip=50"' in (await site.http.get(f"/runs/{run['id']}/steps/work")).text

    both = {"trigger": 1, "trigger_json": "1"}
    for body in ({"trigger_json": "{"}, {"trigger_json": "[NaN]"}, both):
        refused = await site.http.post("/api/v1/workflows/wide/runs", json=body)
        assert refused.status_code == 400 and "trigger_json" in refused.text
