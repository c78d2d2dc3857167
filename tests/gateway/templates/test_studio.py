"""Case 7: plan, make, check, redo."""

import pytest

from tests.gateway.templates.stage import CUE, Cast, bot, crash, install, reached
from tests.simulators.model import call
from tests.support.wire import until

PROJECT, MAKERS = "/projects/fox", ("writer", "coder", "artist")


def parts(site):
    def send(_):
        return call("message", text="The card", files=[next(site.path.rglob("image*.png")).name])

    return {
        "director_in_chat": [
            call("project_create", name="fox", goal="A fox card", template="production"),
            "It has begun.",
        ],
        "director": [
            call("kv_set", key="style", value="woodcut", shared="context"),
            *("THE PLAN", CUE, send, "Here it is."),
        ],
        "writer": [
            *(CUE, call("kv_set", key="style", value="neon", shared="context"), "Text one"),
            *("A label", CUE, "Text two", CUE, "Text three"),
        ],
        "coder": [
            CUE,
            call("delegate", agent="artist", task="Along no edge"),
            call("delegate", agent="writer", task="A label, please"),
            "The page",
        ],
        "artist": [CUE, call("image_generate", prompt="A fox"), lambda asked: asked.last],
        "reviewer": [
            *(CUE, "REVISE @Writer\nToo long.", CUE, "REVISE @Writer\nToo short."),
            *(CUE, "REVISE\nStill dull."),
        ],
    }


def part_of(asked):
    """Director begins the plan while it is still answering in the chat."""
    in_chat = asked.agent == "director" and "[Project fox" not in asked.everything
    return "director_in_chat" if in_chat else asked.agent


@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed after every step"])
async def test_three_rounds_and_then_a_person_decides(site, model, telegram, services, killed):
    def connect(config):
        config["providers"]["openai"] = {"base_url": f"{services.url}/v1", "api_key": "fake"}

    cast = Cast(model, part_of, **parts(site))
    await install(site, "studio", change=connect, channels=bot(telegram)).spawn()

    async def after(step, status="completed", round=1):
        run = await reached(site, PROJECT, step, status, round)
        if killed:
            await crash(site)
        return run

    await telegram.say("Make a fox card", chat=telegram.GROUP, at=["main"])
    await telegram.wait_for("It has begun.")
    await after("plan")
    await until(lambda: all(map(model.asked_of, MAKERS)))
    cast.cue("writer", "artist")
    await until(lambda: cast.left["writer"][0] == "A label")
    cast.cue("coder")
    for round in (1, 2, 3):
        await after("make", round=round)
        cast.cue("reviewer")
        if round < 3:
            await after("make", "in_progress", round + 1)
            cast.cue("writer")
    await after("review", "waiting", 3)
    await telegram.press(await telegram.wait_for("sent the work back 3 time"), "Approve")
    await after("review", round=3)
    cast.cue("director")
    run = await after("deliver")
    await telegram.wait_for("fox is complete")
    await site.settled()

    cast.assert_played_once()
    assert services.pictures == 1
    assert {data for post in telegram.posts() for _, data in post.files} == {services.PICTURE}
    assert "Too long." in cast.heard("writer") and "Too short." in cast.heard("writer")
    assert all(each in model.asked_of("reviewer")[-1].last for each in ("Text three", "The page"))
    assert "Along no edge" not in cast.heard("artist") and "A label" in cast.heard("coder")
    last = {asked.agent: asked for asked in model.asked}
    assert all("woodcut" in each.everything for each in last.values())
    assert (await site.api.get("/memory/context/value", key="style"))["value"] == "woodcut"
    assert len({each.body["temperature"] for each in last.values()}) == len(last) == 5
    assert "kind of change" in last["coder"].system and "alt text" in last["artist"].system

    trace = await site.api.get(f"/requests/{run['request']}")
    [label] = [task for task in trace["tasks"] if task["result"] == "A label"]
    assert (label["sender"], label["agent"]) == ("coder", "writer")
    page = (await site.http.get(f"/requests/{run['request']}")).text
    assert all(text in page for text in ("THE PLAN", "A label, please", "Text two", "Too short."))
    number = [task for task in trace["tasks"] if task["agent"] == "reviewer"][-1]["calls"][-1]["id"]
    given = await site.api.get(f"/calls/{number}")
    assert given["instructions"] == last["reviewer"].system
    assert given["messages"][-1]["text"] == last["reviewer"].last
    assert "Text three" in (await site.http.get(f"/calls/{number}")).text
