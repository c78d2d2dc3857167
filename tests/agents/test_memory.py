"""Notes, key-values and what is shared on purpose."""

import re

import pytest

from agents.memory import notes
from agents.memory.search import search
from crewgate.errors import InputError
from gateway.app import load_team
from gateway.memory.capability import Memory
from gateway.team.folder import Folder
from tests.simulators.model import call


def reference_in(text):
    return re.search(r"memory://\S+", text)[0]


async def test_search_ranks_chinese_and_english_within_its_space(store):
    texts = [
        "我的猫叫咪咪",
        "张三对花生过敏",
        "明天在上海开会",
        "Deployed the Café API",
        "100% it's",
    ]

    def fill(tx):
        for text in texts * 2:
            notes.save(tx, "here", text)
        notes.save(tx, "elsewhere", "李四对花生过敏")

    await store.run(fill)
    for query, expected in {
        "猫叫什么名字": texts[:1],
        "谁花生过敏？": texts[1:2],
        "上海": texts[2:3],
        "deploying ＣＡＦＥ": texts[3:4],
        "'100%' OR \"": texts[4:],
        "zebra": [],
        "": texts[::-1],
    }.items():
        hits = await store.read(search, ("here",), {}, query)
        assert [hit.text for hit in hits] == expected, query


async def test_an_old_note_is_found_by_two_common_words(store, set_constant):
    set_constant("agents.memory.search.PER_TERM", 10)
    texts = ["red door", *(f"{word} {n}" for n in range(30) for word in ("red", "door"))]
    await store.run(lambda tx: [notes.save(tx, "here", text) for text in texts])
    assert (await store.read(search, ("here",), {}, "red door"))[0].text == "red door"


async def test_a_note_is_saved_found_replaced_and_dropped(site, use):
    await site.configure().start()
    first = reference_in(await use("memory_save", text="Ann lives in Leeds"))
    assert await use("memory_get", ref=first) == "Ann lives in Leeds"
    second = reference_in(await use("memory_save", text="Ann lives in York", replaces=first))
    found = await use("memory_search", query="where does Ann live")
    assert "York" in found and "Leeds" not in found
    await use("memory_save", text="", replaces=second)
    assert await use("memory_search", query="Ann") == "Nothing found."
    assert "at most 8000" in await use("memory_save", text="x" * 8001)


async def test_memory_agent_remembers_across_its_chats_but_tells_no_other_agent(site, use):
    await site.configure(
        [{"id": "main", "memory": "agent"}, {"id": "b", "memory": "agent"}]
    ).start()
    await use.all(call("memory_save", text="likes tea"), call("kv_set", key="k", value={"n": 1}))
    asks = call("memory_search", query="tea"), call("kv_get", key="k")
    found, value = await use.all(*asks, chat="bob")
    assert "likes tea" in found and value == '{"n": 1}'
    assert await use.all(*asks, agent="b") == ["Nothing found.", "Not set. Keys: none."]


async def test_a_shared_memory_is_a_file_for_those_who_name_it(site, use):
    sharing = [{"id": each, "shared_memory": "team-notes"} for each in ("main", "b")]
    await site.configure([*sharing, {"id": "c"}]).start()
    saves = (call("memory_save", text=f"fact {n % 5}", shared="team-notes") for n in range(6))
    await use.all(*saves, call("kv_set", key="day", value="Friday", shared="team-notes"))
    file = site.path / "memory" / "team-notes.md"
    assert sorted(file.read_text().splitlines()) == [f"- fact {n}" for n in range(5)]
    file.write_text("- 周五发布\n- other")
    assert await use("memory_search", query="发布", by="b", chat="bob") == (
        "memory://shared/team-notes\n- 周五发布"
    )
    assert await use("memory_get", ref="memory://shared/team-notes/day", by="b") == "Friday"
    outsider = await use.all(
        call("memory_get", ref="memory://shared/team-notes"),
        call("kv_get", key="day", shared="team-notes"),
        call("memory_save", text="x", shared="../crewgate"),
        call("memory_search", query="发布"),
        agent="c",
    )
    assert [each[:6] for each in outsider] == ["Error:"] * 3 + ["Nothin"]


async def test_a_memory_file_in_another_encoding_is_reported_and_left_alone(site, use):
    (file := site.write("memory/old.md", "")).write_bytes(original := "周五发布".encode("gbk"))
    await site.configure([{"id": "main", "shared_memory": "old"}]).start()
    assert "not UTF-8" in await use("memory_save", text="more", shared="old")
    assert file.read_bytes() == original
    assert "old.md: this is not UTF-8" in next(Memory.lint(site.gateway.team))


async def test_the_operators_notes_are_searchable_and_links_lead_nowhere(site, use):
    notes_file = site.write("agents/main/memory/2026/ops.md", "# Deploys\n\nUse the blue host.")
    (notes_file.parent / "link.md").symlink_to(site.write("closed.md", "blue secret"))
    await site.configure([{"id": "main"}, {"id": "b"}]).start()
    found = await use("memory_search", query="blue")
    assert found == "memory://workspace/2026/ops.md\n# Deploys\nUse the blue host."
    assert "nothing at" in await use("memory_get", ref="memory://workspace/../../../closed.md")
    assert await use("memory_search", query="blue", by="b") == "Nothing found."


async def test_all_read_the_context_and_only_writers_change_it(site, use, model):
    team = [{"id": "main"}, {"id": "b"}]
    await site.configure(team, context={"values": {"product": "Atlas"}, "writers": "main"}).start()
    change = {"key": "product", "shared": "context"}
    assert "only main" in await use("kv_set", value="Mine", by="b", **change)
    assert "Atlas" in model.asked[-1].system
    await use("kv_set", value="Borealis", **change)
    await site.chat("hi", "b", "other")
    assert "Borealis" in model.asked[-1].system and "Atlas" not in model.asked[-1].system
    await site.stop()
    await site.configure(team, context={"values": {"product": "Comet"}, "writers": "main"}).start()
    assert await use("kv_get", by="b", **change) == "Comet"


async def test_a_large_value_is_read_in_pages(site, use):
    await site.configure().start()
    await use("kv_set", key="k", value="a" * 12_000 + "the end")
    reference = reference_in(await use("kv_get", key="k"))
    assert await use("memory_get", ref=reference, offset=12_000) == "the end"


@pytest.mark.parametrize(
    ("agent", "team", "complaint"),
    [
        ({"shared_memory": "../x"}, {}, "letters, digits"),
        ({"shared_memory": "context"}, {}, "team context"),
        ({}, {"context": {"writers": "mian"}}, "Did you mean `main`"),
        ({"hosts": "http://wiki/"}, {}, "write a host"),
        ({}, {"mcp": {"git": {}}}, "either `command` or `url`"),
        ({}, {"services": {"search": {"provider": "searxng"}}}, "add `base_url`"),
    ],
)
def test_wrong_settings_name_their_line(site, agent, team, complaint):
    site.configure([{"id": "main"} | agent], **team)
    with pytest.raises(InputError, match=rf"crewgate.yaml:\d+: .*{complaint}"):
        load_team(Folder(site.path))


async def test_a_tag_is_no_heading_and_a_numbered_item_is_a_passage(site, use):
    site.write("agents/main/memory/a.md", "# Plan\n1. budget\n2. launch\n\n#urgent call Bob")
    await site.configure().start()
    assert (await use("memory_search", query="launch")).endswith("a.md\n# Plan\n2. launch")
    assert (await use("memory_search", query="Bob")).endswith("#urgent call Bob")
