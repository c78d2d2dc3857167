"""Case 4: one gateway, separate lives."""

import json

from tests.gateway.templates.stage import Cast, deliver_to_group, install, run_on_schedule
from tests.simulators.model import call

FAMILY, WORK, ELSEWHERE = "oc_family", "oc_work", "oc_team"
ITEMS = [{"title": title, "why": "It matters", "link": "x"} for title in ("Sun", "Wind", "Tide")]


async def test_each_chat_has_its_own_agent_and_the_digest_comes_at_eight(
    site, model, feishu, services
):
    cast = Cast(
        model,
        home=[call("memory_save", text="Dentist on Friday", shared="family"), "Noted for Friday."],
        reviewer=["The loop is wrong.", "RAW: off by one", "By keyword.", "By the router."],
        assistant=[
            call("delegate", agent="reviewer", task="Check this loop"),
            "It needs one small fix.",
            call("memory_search", query="dentist"),
            "You see the dentist.",
        ],
        helper=["reviewer", "helper", "I cannot reach the assistant."],
        news=[call("web_search", query="energy"), "Ten items"],
        editor=[json.dumps({"items": ITEMS}), "Good morning: Sun, Wind, Tide"],
    )

    def connect(config):
        config["people"][0]["feishu"] = feishu.ANN

    account = feishu.account(groups=[FAMILY, WORK, ELSEWHERE], require_mention=False)
    channels = {"feishu": {"main": account}}
    install(site, "assistants", "zh", connect, channels=channels, services=services.search)
    deliver_to_group(site, feishu, "digest")
    await site.spawn()

    boss = feishu.direct_chat(feishu.ANN)
    for chat, user, text, answer in (
        (FAMILY, feishu.BOB, "Review this: dentist on Friday", "Noted for Friday."),
        (WORK, feishu.BOB, "Any news on this loop?", "The loop is wrong."),
        (boss, feishu.ANN, "Please review my PRIVATE loop", "It needs one small fix."),
        (boss, feishu.ANN, "What is on this week?", "You see the dentist."),
        (ELSEWHERE, feishu.EVE, "帮我看看代码", "By keyword."),
        (ELSEWHERE, feishu.EVE, "Why does it crash?", "By the router."),
        (ELSEWHERE, feishu.EVE, "@Assistant what is the boss doing?", "I cannot reach"),
    ):
        await feishu.say(text, user=user, chat=chat)
        await feishu.wait_for(answer, chat)
    assert "RAW" in cast.heard("assistant") and "RAW" not in "".join(feishu.texts())
    assert "Dentist on Friday" in cast.heard("assistant")
    assert "Dentist on Friday" in (site.path / "memory/family.md").read_text()
    assert all(
        "PRIVATE" not in each.everything for each in model.asked if each.agent != "assistant"
    )

    assert await run_on_schedule(site, "digest", "Asia/Shanghai", "%H:%M") == "08:00"
    await feishu.wait_for("Good morning", ELSEWHERE)
    await site.settled()
    cast.assert_played_once()
    assert "All about energy" in cast.heard("news")
    assert all(each in model.asked_of("editor")[1].last for each in ("Sun", "Wind", "Tide"))


async def test_each_agent_has_a_daily_cap_and_so_has_the_whole(site, model):
    caps = {"home": 1, "editor": 1, "news": 2, "reviewer": 3, "assistant": 3, "helper": 1}
    await install(site, "assistants", prices={f"fake/{id}": {"per_call": 1} for id in caps}).start()
    for agent, cap in caps.items():
        for _ in range(cap + 1):
            await site.chat("Hello", agent, agent)
    answered = {agent: len(model.asked_of(agent)) for agent in caps}
    assert answered == caps | {"assistant": 1, "helper": 0}  # by then the team has spent its 8
