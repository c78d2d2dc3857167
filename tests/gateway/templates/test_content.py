"""Case 6: a daily schedule, a nightly job and a weekly one."""

import json

from tests.gateway.templates.stage import CUE, Cast, bot, deliver_to_group, install, run_on_schedule
from tests.simulators.model import call
from tests.support.wire import until

WRITERS = ("blogger", "social", "video")
SCORES = {"scores": [{"topic": "Notes", "score": 9}], "brief": "Write on meeting notes"}
ZONE = "Asia/Shanghai"


async def test_the_day_the_night_and_the_week(site, model, feishu, services):
    cast = Cast(
        model,
        scout=[call("web_search", query="notes"), "Eight topics"],
        editor=[json.dumps(SCORES)],
        blogger=[CUE, "A long article", "A short article"],
        social=[CUE, "Three posts"],
        video=[CUE, "One script"],
        analyst=[
            call("web_fetch", url=f"{services.url}/figures"),
            lambda asked: call("write", path="shared/figures/2027-01-04.md", content=asked.last),
            "Figures saved.",
            call("read", path="shared/figures/2027-01-04.md"),
            lambda asked: call("write", path="shared/reviews/latest.md", content=asked.last),
            "A good week.",
        ],
    )

    def allow_the_figures(config):
        config["agents"][-1]["hosts"] = [services.url.removeprefix("http://")]

    people = [{"name": "Ann", "feishu": feishu.ANN, "admin": True}]
    connected = {"channels": bot(feishu), "services": services.search, "people": people}
    install(site, "content", "zh", allow_the_figures, **connected)
    deliver_to_group(site, feishu, "daily", "figures", "weekly")
    await site.spawn()

    assert await run_on_schedule(site, "daily", ZONE, "%H:%M") == "06:00"
    await until(lambda: all(map(model.asked_of, WRITERS)))
    assert "All about notes" in cast.heard("scout") and "Eight topics" in cast.heard("editor")
    assert all(SCORES["brief"] in cast.heard(writer) for writer in WRITERS)
    cast.cue(*WRITERS)
    draft = await feishu.wait_for("A long article")
    await site.settled()
    assert sorted(set(feishu.texts()) - {draft.text}) == ["One script", "Three posts"]

    await feishu.say("修改：短一些", chat=feishu.GROUP, reply_to=draft)
    draft = await feishu.wait_for("A short article")
    await site.settled()
    assert "短一些" in cast.heard("blogger") and "A short article" not in feishu.texts()
    await feishu.press(draft, "批准")
    await until(lambda: "A short article" in feishu.texts())

    assert await run_on_schedule(site, "figures", ZONE, "%H:%M") == "23:00"
    await feishu.wait_for("Figures saved.")
    assert await run_on_schedule(site, "weekly", ZONE, "%u %H:%M") == "1 09:00"
    await feishu.wait_for("A good week.")
    await site.settled()
    cast.assert_played_once()
    assert "4321" in (site.path / "shared/reviews/latest.md").read_text()
    assert [run["state"] for run in (await site.api.get("/runs"))["items"]] == ["done"] * 3
    assert not any("放弃" in text for text in feishu.texts())
