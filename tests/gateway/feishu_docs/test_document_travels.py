"""Work that can carry a document beyond its chat: shared files and notes, projects, programs."""

import shutil

from agents.config import AgentsConfig
from agents.memory.privacy import can_reach_others
from tests.gateway.templates.stage import Cast, bot, install
from tests.simulators.feishu_docs import BOT, FakeWorkspace
from tests.simulators.model import FakeModel, call
from tests.support.coding_agents import Coder
from tests.support.wire import need, until

ANN, GROUP = FakeWorkspace.ANN, FakeWorkspace.GROUP


def test_every_outlet_counts_also_behind_a_teammate():
    def reaches(last, **team):
        agents = [{"id": "a", "talks_to": "b"}, {"id": "b", "fallback_agent": "c"}]
        team |= {"defaults": {"model": "script/x"}, "agents": [*agents, {"id": "c"} | last]}
        return can_reach_others(AgentsConfig.model_validate(team), ["a"])

    assert not reaches({"paths": {"shared": "read"}, "talks_to": "*"})
    assert reaches({}, context={"writers": "c"})
    assert reaches({"repos": {"site": "write"}}, repos={"site": {"url": "site.git"}})
    for outlet in (
        {"paths": {"shared/prd": "write"}},
        {"memory": "agent"},
        {"shared_memory": "notes"},
        {"posts_to": {"all": {"channel": "local", "chat": "team"}}},
        {"tools": {"allow": "group:projects"}},
    ):
        assert reaches(outlet), outlet


async def test_dev_team_asks_before_a_brief_becomes_a_shared_file(office, site, model, feishu):
    need(shutil.which("git") and shutil.which("bwrap"), "git and bubblewrap")
    ours = {GROUP: "view", BOT: "view"}
    own, brief, listed = (
        feishu.add("DIARY", owner=ANN),
        feishu.add("count by seven", members=ours, title="Brief"),
        feishu.add("the handbook", members=ours),
    )
    text = "# Counter\n\n- It counts by seven."
    cast = Cast(
        model,
        lead=[
            *(call("feishu_read", url=own), "Not read."),
            *(call("project_create", name="counter", goal=brief, template="feature"), "Begun."),
        ],
        pm=[
            *(call("feishu_read", url=url) for url in (listed, brief, brief)),
            call("write", path="shared/prd/counter.md", content=text),
            call("feishu_write", title="Counter", markdown=text),
            lambda asked: asked.results[0].split()[0],
        ],
    )
    channels = bot(feishu, mode="webhook", allow_from="*", documents=listed)
    feishu.gateway_url = (await install(site, "dev-team", channels=channels).start()).url

    await office.say(f"sum up {own}")
    await feishu.press(await office.card("in your direct chat. This work can write"), "Refuse")
    await feishu.wait_for("Not read.")
    assert "DIARY" not in office.prompts

    # The whole group may read the brief, but shared/prd serves every chat.
    await office.say(f"@Lead build {brief}", chat=GROUP, at=["main"])
    card = await office.card("Brief")
    assert "the handbook" in cast.heard("pm") and "by seven" not in cast.heard("pm")
    await feishu.press(card, "Allow")
    await feishu.wait_for("the right requirements")
    cast.assert_played_once()
    first = model.asked_of("pm")[0]
    assert "the request came from Feishu" in first.everything and "feishu group" in first.last
    assert cast.heard("pm").count("count by seven") == 2
    token, made = feishu.documents.popitem()
    assert made.members == {ANN: "edit", GROUP: "view"}
    assert any(token in post.text for post in feishu.posts(GROUP))


async def test_a_coding_agent_waits_for_consent_and_then_reads(office, site, feishu):
    need(shutil.which("bwrap"), "bubblewrap")
    plan = feishu.add("THE PLAN", members={}, unlisted=(ANN,))
    async with FakeModel() as server:
        coder = Coder(site, server)
        config = {"channels": bot(feishu, mode="webhook", allow_from="*")}
        coder.configure(config=config, tools={"allow": "feishu_read"})
        feishu.gateway_url = (await site.start()).url
        coder.script(coder.ours("feishu_read", url=plan))
        await office.say(f"read {plan}")
        feishu.answer_card(await office.card("your consent"), ANN)
        await until(lambda: any("THE PLAN" in each for each in coder.heard))
        await site.settled()
    assert not [secret for secret in feishu.issued if secret in "".join(coder.heard)]
