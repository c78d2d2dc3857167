"""Case 5: fan out, join, review; as a workflow, and from the template's script."""

import asyncio
import json
import os
import re
import sys

from tests.gateway.templates.stage import Cast, bot, install
from tests.simulators.model import call
from tests.support.wire import ROOT, until

QUESTIONS = [f"Question {number}?" for number in range(1, 7)]
LARGE = "In short: cheaper. " + "Evidence. " * 500 + "THE-MIDDLE " + "Evidence. " * 500


def play(model, plan):
    """No researcher answers until all have begun, and the last one never does."""
    model.asked.clear()
    cast = Cast(
        model,
        coordinator=[plan],
        analyst=[
            lambda asked: call("memory_get", ref=re.search(r"memory://[\w/-]+", asked.last)[0]),
            "Prices fall.",
        ],
        writer=["First report", "Second report"],
        reviewer=[
            call("write", path="report.md", content="Mine"),
            "REVISE\nGive a source.",
            "**APPROVED**",
        ],
    )
    scripted = model.answer

    async def answer(asked):
        if asked.agent not in ("researcher", "backup"):
            return await scripted(asked)
        number = re.search(r"Question (\d)", asked.everything)[1]
        if asked.agent == "researcher":
            await until(lambda: len(model.asked_of("researcher")) >= len(QUESTIONS))
            if number == "6":
                await asyncio.Event().wait()
        return LARGE if number == "1" else f"{asked.agent} on {number}"

    model.answer = answer
    return cast


def assert_researched(cast, model, site):
    cast.assert_played_once()
    assert len(model.asked_of("researcher")) == len(QUESTIONS)
    given, fetched = (each.last for each in model.asked_of("analyst"))
    assert "In short: cheaper" in given and "THE-MIDDLE" not in given and "THE-MIDDLE" in fetched
    assert all(f" on {number}" in given for number in "2345") and "backup on 6" in given
    assert "Prices fall." in cast.heard("writer") and "Give a source." in cast.heard("writer")
    assert sorted(model.asked_of("reviewer")[0].tools) == ["memory_get", "read"]
    assert not list(site.path.rglob("report.md"))


async def test_a_topic_is_researched_from_a_chat_and_from_a_script(site, model, telegram):
    def hurry(config):
        next(each for each in config["agents"] if each["id"] == "researcher")["timeout"] = "2s"

    await install(site, "research", change=hurry, channels=bot(telegram)).spawn()
    cast = play(model, json.dumps({"questions": QUESTIONS}))
    await telegram.say("/workflow run research home batteries", chat=telegram.GROUP)
    await telegram.wait_for("Second report")
    await site.settled()
    assert_researched(cast, model, site)
    assert "home batteries" in cast.heard("coordinator")

    cast = play(model, "\n".join(QUESTIONS))
    script = await asyncio.create_subprocess_exec(
        *(sys.executable, site.path / "research.py", "home batteries"),
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=asyncio.subprocess.PIPE,
    )
    assert ((await script.communicate())[0], script.returncode) == (b"Second report\n", 0)
    assert_researched(cast, model, site)
    assert await site.api.get("/memory/research/values") == {}
