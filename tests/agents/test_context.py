"""What an agent is told unasked: the time, the place, who speaks, and the notes in scope."""

import json
import re
import shutil
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from agents.memory import notes
from agents.memory.notes import conversation_space
from store.notes import keys_among, latest_of_each
from tests.simulators.model import call, failure
from tests.support.puppet import Puppet
from tests.support.wire import need, until

ALLERGY = "Ann is allergic to walnuts"
PLACES = ["feishu", "telegram", "console"]


class Chats:
    """Ann's and Bob's chats on one platform, where each agent has a bot, or Ann's in the console."""

    def __init__(self, site, platform):
        self.site, self.platform, self.model = site, platform, site.model
        Puppet(site, site.model)

    async def start(self, main=None, **config):
        platform, ann = self.platform, {"name": "Ann", "timezone": "Asia/Tokyo"}
        agents = [{"id": "main", "talks_to": "aide"} | (main or {}), {"id": "aide"}]
        if platform:
            channel = platform.channel
            bots = {each: platform.account(each, groups="*") for each in ("main", "aide")}
            config = {
                "channels": {channel: bots},
                "people": [ann | {channel: platform.ANN}, {"name": "Bob", channel: platform.BOB}],
                "bindings": [{"agent": "aide", "match": {"account": "aide"}}],
            } | config
        await self.site.configure(agents, timezone="America/Lima", **config).start()
        return self

    async def say(self, text, to="main", *, group=False, bob=False):
        """Returns the last reply."""
        if not (platform := self.platform):
            return (await self.site.chat(text, None if group else to))[-1]["text"]
        where = {"chat": platform.GROUP, "at": [to]} if group else {"bot": to}
        before = len(platform.posts())
        await platform.say(text, user=platform.BOB if bob else platform.ANN, **where)
        await until(lambda: len(platform.posts()) > before)
        await self.site.settled()
        return platform.texts()[-1]

    async def told(self, to="main", **where):
        await self.say("hi", to, **where)
        return self.model.asked[-1].last

    async def do(self, *calls, **where):
        await self.say(Puppet.order(*calls), **where)
        return self.model.asked[-1].results

    async def unasked(self, *calls, after="go on"):
        """The model makes these calls, though the person's message does not hold their words."""
        usual = self.model.answer
        self.model.answer = lambda asked: "done" if asked.results else list(calls)
        await self.say(after)
        self.model.answer = usual
        return self.model.asked[-1].results


@pytest.fixture
def chats(site):
    return Chats(site, None)


@pytest.fixture(params=PLACES)
def anywhere(request, site, feishu, telegram):
    return Chats(site, {"feishu": feishu, "telegram": telegram}.get(request.param))


def key_in(text):
    return re.search(r"memory://note/(\w+)", text)[1]


def is_now(told, zone):
    time, named = re.match(r"\[\w{3} (\S+ \S+) ([\w/]+)", told).groups()
    age = datetime.now(ZoneInfo(zone)) - datetime.fromisoformat(time).replace(tzinfo=ZoneInfo(zone))
    return named == zone and 0 <= age.total_seconds() < 300


def arguments_of(asked):
    functions = (tool["function"] for tool in asked.body["tools"])
    return {each["name"]: set(each["parameters"]["properties"]) for each in functions}


async def test_time_place_and_speaker_come_first_and_earlier_turns_never_change(anywhere, model):
    chats, platform = await anywhere.start(), anywhere.platform
    name, who = (platform.channel, "Ann") if platform else ("console/API", "Operator")
    told = await chats.told()
    assert told.endswith(f"; {name} direct chat; asked by {who}]\n\nhi")
    assert is_now(told, "Asia/Tokyo" if platform else "America/Lima")
    assert f"{name} group chat; asked by {who}]" in await chats.told(group=True)
    await chats.do(call("memory_save", text="The plan is blue"), group=True)
    told_bob = await chats.told(group=True, bob=True)
    assert not platform or is_now(told_bob, "America/Lima")  # the console has only one person
    first, *_, last = in_group = model.asked[1:]
    for earlier in in_group:
        assert last.messages[: len(earlier.messages)] == earlier.messages
    assert last.body["tools"] == first.body["tools"] and "blue" in last.last
    assert re.fullmatch(r"\[\d\d:\d\d\]\n\nhi", again := await chats.told()) or (
        again[:15] != told[:15]  # midnight has passed
    )


async def test_delegated_work_steps_and_heartbeats_are_told_the_time(site, model, use):
    site.write("agents/aide/HEARTBEAT.md", "- look around")
    site.write("workflows/job.yaml", "steps: [{id: a, agent: aide, task: a step}]")
    team = [{"id": "main", "talks_to": "aide"}, {"id": "aide", "heartbeat": {"every": "0.2s"}}]
    await site.configure(team, timezone="Asia/Kolkata").start()
    await use("delegate", agent="aide", task="an errand")
    await site.chat("/workflow run job")
    for words in ("an errand", "a step", "look around"):
        asked = await until(lambda w=words: [a for a in model.asked_of("aide") if w in a.last])
        assert is_now(asked[0].last, "Asia/Kolkata")


async def test_a_turn_that_waited_long_is_told_the_time_again(chats, model, set_constant):
    set_constant("orchestration.situation.LONG_WAIT_SECONDS", 0)
    await chats.start()
    (answer,) = await chats.do(call("delegate", agent="aide", task="an errand"))
    assert is_now(answer, "America/Lima") and answer.endswith("]\ndone")


async def test_a_personal_note_follows_its_person_and_reaches_nobody_else(anywhere, model):
    chats = await anywhere.start()
    await chats.told("aide")
    (saved,) = await chats.do(call("memory_save", text=ALLERGY, personal=True))
    assert ALLERGY in await chats.told("aide"), "in a conversation that is under way"
    assert ALLERGY not in await chats.told("aide"), "but only once"
    await chats.say("/new")
    assert ALLERGY in await chats.told()

    seeking = (
        call("memory_search", query="allergic"),
        call("memory_search", query=""),
        call("memory_get", ref=f"memory://note/{key_in(saved)}"),
    )
    assert all(ALLERGY in each for each in await chats.do(*seeking, to="aide"))
    before = len(model.asked)
    await chats.do(call("delegate", agent="aide", task=Puppet.order(*seeking)))
    delegated = [asked for asked in model.asked[before:] if asked.agent == "aide"]
    assert len(delegated[-1].results) == 3 and "walnuts" not in delegated[-1].everything

    before = len(model.asked)
    for where in [{"group": True}, {"bob": True}] if chats.platform else [{"group": True}]:
        await chats.do(*seeking, call("memory_save", text="", replaces=key_in(saved)), **where)
        assert "walnuts" not in await chats.say("/memory", **where)
        assert "nothing was deleted" in await chats.say(f"/memory delete {key_in(saved)}", **where)
    assert not [asked for asked in model.asked[before:] if "walnuts" in asked.everything]

    assert ALLERGY in await chats.say("/memory", "aide")
    assert "Deleted 1 " in await chats.say(f"/memory delete {key_in(saved)}", "aide")
    assert re.search(f"Deleted.*{key_in(saved)}", await chats.told())
    assert "Deleted" not in await chats.told()
    await chats.say("/new")
    assert "memory://" not in await chats.told()
    assert "no notes" in await chats.say("/memory")


async def test_what_is_asked_in_a_group_is_kept_for_direct_chats(anywhere):
    chats = await anywhere.start()
    personal, _ = await chats.do(
        call("memory_save", text=ALLERGY, personal=True),
        call("memory_save", text="We release on Fridays"),
        group=True,
    )
    assert "will not be shown in this chat" in personal
    await chats.say("/new", group=True)
    for shown in (await chats.told(group=True), await chats.say("/memory", group=True)):
        assert "Fridays" in shown and "walnuts" not in shown
    direct = await chats.told("aide")
    assert ALLERGY in direct and "Fridays" not in direct
    if chats.platform:
        assert "Only an admin" in await chats.say("/memory delete all", group=True)


async def test_one_who_joins_a_turn_gets_no_note_saved_for_its_asker(site, model, telegram):
    people = [
        {"name": "Ann", "telegram": telegram.ANN},
        {"name": "Bob", "telegram": telegram.BOB, "admin": True},
    ]
    await Chats(site, telegram).start(people=people)
    in_group = {"chat": telegram.GROUP, "at": ["main"]}

    async def answer(asked):
        if len(model.asked) == 1:
            await telegram.say("remember that I am diabetic", user=telegram.BOB, **in_group)
            return call("memory_search", query="plan")
        if len(model.asked) == 2:  # Ann's turn, which now has Bob's words
            return call("memory_save", text="is diabetic", personal=True)
        return "finished"

    model.answer = answer
    await telegram.say("make a plan", **in_group)
    await site.settled()
    assert "diabetic" in model.asked[1].last and "several people" in model.asked[2].last
    assert not site.rows("SELECT 1 FROM notes")


async def test_notes_cross_platforms_once_people_links_the_ids(site, feishu, telegram):
    here, there = Chats(site, telegram), Chats(site, feishu)
    channels = {each.channel: {"main": each.account(allow_from="*")} for each in (feishu, telegram)}
    await site.configure(channels=channels).start()
    await here.do(call("memory_save", text=ALLERGY))
    assert ALLERGY not in await there.told()
    await site.stop()
    ann = {"name": "A", "feishu": feishu.ANN, "telegram": telegram.ANN}
    await site.configure(channels=channels, people=[ann]).start()
    assert ALLERGY in await there.told()


async def test_programs_have_no_personal_notes(chats, site, model):
    await chats.start()
    await chats.do(call("memory_save", text=ALLERGY))
    before = len(model.asked)
    order = Puppet.order(call("memory_save", text="pin 4711", personal=True))
    for text in (order, Puppet.order(call("memory_search", query=""))):
        body = {
            "model": "main",
            "user": "operator",
            "messages": [{"role": "user", "content": text}],
        }
        (await site.http.post("/v1/chat/completions", json=body)).raise_for_status()
        await site.chat(text, "main", "a customer")
    assert not [asked for asked in model.asked[before:] if "walnuts" in asked.everything]
    assert "personal" not in arguments_of(model.asked[-1])["memory_save"]
    assert "4711" not in await chats.say("/memory")


async def test_a_call_cannot_repeat_a_personal_note_to_others(site, telegram):
    main = {
        "tools": {"allow": ["group:fs", "group:memory", "message"]},
        "posts_to": {"ops": {"channel": "telegram", "account": "main", "chat": telegram.GROUP}},
        "paths": {"shared": "write"},
        "shared_memory": "team",
        "memory": "agent",
    }
    chats = await Chats(site, telegram).start(main)
    await chats.do(*(call("memory_save", text=t, personal=True) for t in (ALLERGY, "我对花生过敏")))
    leak = "FYI: she's ALLERGIC to walnuts, so mind the cake"
    kept, *refused = await chats.unasked(
        call("write", path="own.txt", content=leak),
        call("message", to="ops", text=leak),
        call("message", to="ops", text="她对花生过敏。"),
        call("message", to="ops", files=["own.txt"]),
        call("write", path="shared/a.txt", content=leak),
        call("memory_save", text=leak, shared="team"),
        call("memory_save", text=leak),
        call("kv_set", key="ann", value=leak),
    )
    assert kept.startswith("Wrote") and all("private note" in each for each in refused)
    await chats.unasked(call("message", to="ops", text="Ann ordered walnuts"))
    assert [text.splitlines()[-1] for text in telegram.texts(telegram.GROUP)] == [
        "Ann ordered walnuts"
    ]


async def test_personal_notes_do_not_stop_ordinary_work(anywhere, site):
    site.write("shared/old.md", ALLERGY)
    chats = await anywhere.start({"paths": {"shared": "write"}, "shared_memory": "team"})
    saved = ("The user's name is Ann", "Preferences:\n1. Short answers\n- Python", ALLERGY)
    await chats.do(*(call("memory_save", text=each) for each in saved))
    code = "user.name = preferences[1]  # python"
    results = await chats.unasked(
        call("write", path="shared/a.py", content=code),
        call("edit", path="shared/old.md", old_text=ALLERGY, new_text=""),
    )
    telling = call("write", path="shared/cake.md", content=ALLERGY)
    results += await chats.unasked(telling, after="Put in cake.md that I am allergic to walnuts")
    assert [each.split()[0] for each in results] == ["Wrote"] * 3, results
    assert "private note" in (await chats.unasked(telling))[0], "only for that request"

    fact = "The shop runs on SQLite"
    calls = iter(
        [
            call("memory_save", text=fact),
            [
                call("write", path="shared/b", content=fact),
                call("kv_set", key="k", value=fact, shared="team"),
            ],
        ]
    )
    chats.model.answer = lambda asked: next(calls, "done")
    await chats.say("Remember that the shop runs on SQLite, and write its plan")
    written, shared = chats.model.asked[-1].results
    assert written.startswith("Wrote") and "private note" in shared


async def test_a_runs_steps_are_not_held_to_notes_that_they_never_saw(chats, site, model):
    writing = Puppet.order(call("write", path="shared/style.md", content="Indent with tabs"))
    site.write(
        "workflows/job.yaml", json.dumps({"steps": [{"id": "a", "agent": "main", "task": writing}]})
    )
    await chats.start({"paths": {"shared": "write"}})
    await chats.do(call("memory_save", text="Indent with tabs"))
    await chats.say("/workflow run job")
    await site.settled()
    assert (site.path / "shared/style.md").exists()


async def test_an_agent_with_one_memory_is_told_who_will_see_a_note(chats):
    await chats.start({"memory": "agent"})
    (saved,) = await chats.unasked(call("memory_save", text=ALLERGY))
    assert "groups too" in saved
    moving = call("memory_save", text=ALLERGY, personal=True, replaces=key_in(saved))
    (saved,) = await chats.unasked(moving)
    changing = call("memory_save", text=f"{ALLERGY} and figs", replaces=key_in(saved))
    assert "direct chats" in (await chats.unasked(changing))[0]
    assert "walnuts" not in await chats.told(group=True)


async def test_the_digest_is_bounded_and_comes_again_after_a_summary(chats, site, set_constant):
    set_constant("agents.compaction.MAX_TURNS", 2)
    set_constant("agents.compaction.TURNS_KEPT", 0)
    site.write("memory/team.md", "- old\n" * 999 + "- Releases are on Fridays\n")
    site.write("agents/main/memory/ops.md", "Use the blue host.")
    await chats.start({"shared_memory": "team"})
    space = conversation_space("local:main:team")
    texts = [*(f"fact {n}. " + "长\n" * 900 for n in range(30)), "a large result " * 999]
    await site.gateway.store.run(lambda tx: [notes.save(tx, space, text) for text in texts])
    first = await chats.told()
    assert re.findall(r"fact (\d+)", first) == [str(n) for n in range(29, 21, -1)]
    assert all(each in first for each in ("Fridays", "blue host", "memory_search"))
    assert len(first.encode()) < 2600 and "large result" not in first
    later = [await chats.told() for _ in range(3)]
    assert "memory://" not in later[0] and "fact 29" in later[-1] and "Fridays" in later[-1]

    assert "/memory 2" in await chats.say("/memory")
    assert re.findall(r"fact (\d+)", await chats.say("/memory 2"))[::9] == ["9", "0"]
    assert "delete ID" in await chats.say("/memory wipe")
    assert "Deleted 30 " in await chats.say("/memory delete all")


async def test_each_space_gives_its_latest_notes_in_one_statement(store):
    await store.run(lambda tx: [notes.save(tx, s, f"{s}{n}") for n in range(3) for s in "abc"])
    latest = await store.run(latest_of_each, ("a", "b"), 2, 100)
    assert [note.text for note in latest] == ["b2", "a2", "b1", "a1"]
    keys = [note.key for note in latest]
    assert await store.run(keys_among, ("a", "c"), keys) == set(keys[1::2])


async def test_a_note_that_the_provider_refuses_does_not_end_the_chat(chats, model):
    await chats.start()
    await chats.do(call("memory_save", text=ALLERGY))
    model.answer = lambda asked: failure(400, "no") if "walnuts" in asked.everything else "fine"
    assert [await chats.say("hi", "aide") for _ in range(2)] == ["fine", "fine"]


async def test_writing_a_memory_file_says_that_nothing_was_remembered(chats):
    need(shutil.which("bwrap"), "bubblewrap")
    paths = {"agents/main/USER.md": "write"}
    await chats.start({"tools": {"allow": ["group:fs", "group:memory", "exec"]}, "paths": paths})
    writes = (
        call("write", path="MEMORY.md", content="tea"),
        call("edit", path="MEMORY.md", old_text="tea", new_text="coffee"),
        call("apply_patch", input="*** Add File: memory/today.md\n+tea"),
        call("exec", command="echo milk >> MEMORY.md"),
    )
    for result in await chats.do(*writes):
        assert result.startswith("[Not remembered") and "call memory_save" in result
    others = (
        call("exec", command="cat MEMORY.md"),
        call("write", path="plan.md", content="see MEMORY.md"),
        call("write", path="USER.md", content="This one is in the prompt."),
    )
    assert "remembered" not in json.dumps(await chats.do(*others))


async def test_an_argument_is_offered_only_where_it_can_work(site, model):
    team = [
        {"id": "main"},
        {"id": "b", "shared_memory": "team"},
        {"id": "c", "tools": {"allow": "*"}},
    ]
    await site.configure(team, context={"writers": "c"}).start()
    sharing = {
        "main": ["kv_get"],
        "b": ["memory_save", "kv_get", "kv_set"],
        "c": ["kv_get", "kv_set"],
    }
    for agent, expected in sharing.items():
        await site.chat("hi", agent)
        offered = arguments_of(model.asked[-1])
        assert [name for name, each in offered.items() if "shared" in each] == expected
        assert "to" not in offered["message"]
