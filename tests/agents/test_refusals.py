"""A provider that refuses some requests, in words that the gateway does not know."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from tests.simulators.model import call, failure
from tests.support.models import PROBES, Probes, is_summary, rebuilt_texts, said, sent_texts
from tests.support.wire import until

BANNED = "forbidden phrase"
NOTICE = "The model's provider refused a request, so main goes on without: {}."


def censor(answer=lambda asked: "ok", banned=BANNED):
    return lambda a: failure(400, "Content Exists Risk") if banned in a.everything else answer(a)


def overflows(most):
    def answer(asked):
        if asked.size > most:
            return failure(400, "Prompt 超长")
        return "notes" if is_summary(asked) else "ok"

    return answer


@pytest.fixture
def group(site, telegram):
    class Group:
        async def start(self, **agent):
            account = telegram.account(allow_from="*", groups="*")
            config = {"channels": {"telegram": {"main": account}}}
            await site.configure([{"id": "main"} | agent], **config).start()

        async def remark(self, text):
            await telegram.say(text, chat=telegram.GROUP, user=telegram.BOB)

        async def ask(self, text):
            before = len(telegram.posted)
            await telegram.say(text, chat=telegram.GROUP, at=["main"])
            await site.settled()
            return telegram.texts()[before:]

    return Group()


@pytest.mark.parametrize("how", ["400", "filtered answer", "empty answer"])
async def test_a_refused_remark_alone_is_left_out_and_the_chat_is_told_once(
    site, model, group, how
):
    filtered = "" if how == "empty answer" else {"content": "", "finish_reason": "content_filter"}
    model.answer = (
        censor() if how == "400" else lambda a: filtered if BANNED in a.everything else "ok"
    )
    await group.start()
    await group.ask("my name is Ann")
    for text in ("lunch is at one", f"a {BANNED}", "in room five"):
        await group.remark(text)
    notice, answer = await group.ask("where?")
    assert ("goes on without: a message from" in notice, answer) == (True, "ok")
    assert "Bob" in notice
    assert BANNED not in notice
    calls = len(model.asked)
    assert await group.ask("and when?") == ["ok"]
    assert len(model.asked) == calls + 1
    for kept in ("my name is Ann", "lunch is at one", "in room five", "where?"):
        assert kept in model.asked[-1].everything
    assert await rebuilt_texts(site) == sent_texts(model)


async def test_a_refused_message_fails_alone_and_reaches_no_summary(site, model, set_constant):
    set_constant("agents.compaction.MAX_TURNS", 10)
    model.answer = censor(lambda asked: "notes" if is_summary(asked) else "ok")
    await site.configure().start()
    await site.chat("my name is Ann")
    (line,) = await said(site, BANNED)
    assert "this message was refused, and is left out from now on" in line
    calls = len(model.asked)
    for number in range(12):
        assert await said(site, f"harmless {number}") == ["ok"]
    assert "my name is Ann" in next(filter(is_summary, model.asked)).everything
    assert not any(BANNED in asked.everything for asked in model.asked[calls:])


async def test_a_refused_tool_result_is_left_out_and_no_tool_runs_twice(site, model):
    def answer(asked):
        return "done" if asked.results else [call("deploy", what="v2"), call("look")]

    model.answer = censor(answer, "secret pass phrase")
    await site.configure([{"id": "main", **PROBES}]).start()
    probes = Probes(site)
    assert await said(site, "ship it") == [NOTICE.format("a tool's result"), "done"]
    refused, seen = model.asked[-1].results
    assert (refused.startswith("[Left out"), seen) == (True, "seen ")
    assert probes.deployed == ["v2"]
    assert await rebuilt_texts(site) == sent_texts(model)


async def test_a_refused_call_is_left_out_but_its_result_stays(site, model):
    model.answer = censor(
        lambda a: "done" if "deployed" in a.everything else call("deploy", what=BANNED)
    )
    await site.configure([{"id": "main", **PROBES}]).start()
    probes = Probes(site)
    assert await said(site, "ship it") == [NOTICE.format("one of its own responses"), "done"]
    assert probes.deployed == [BANNED]


async def test_a_teammates_refused_answer_is_left_out_and_anothers_stays(site, model):
    def answer(asked):
        if asked.agent != "main":
            return BANNED if asked.agent == "dev" else "tests pass"
        return "thanks" if "[Answers" in asked.last else "@dev @qa report"

    model.answer = lambda a: censor(answer)(a) if a.agent == "main" else answer(a)
    team = [{"id": "main", "talks_to": ["dev", "qa"]}, {"id": "dev"}, {"id": "qa"}]
    await site.configure(team).start()
    assert (await said(site, "go"))[-2:] == [NOTICE.format("an answer from `dev`"), "thanks"]
    assert "qa: tests pass" in model.asked[-1].last


async def test_only_the_refused_line_of_an_excerpt_is_left_out(site, model, set_constant):
    model.answer = lambda _: "ok"
    await site.configure().start()
    for text in ("my name is Ann", BANNED, *"abcdefghij"):
        await site.chat(text)
    set_constant("agents.compaction.MAX_TURNS", 12)
    model.answer = censor()
    assert await said(site, "hello") == [NOTICE.format("a line of its summary"), "ok"]
    assert await said(site, "again") == ["ok"]
    assert "[You were told]" in model.asked[-1].everything
    assert "my name is Ann" in model.asked[-1].everything
    assert await rebuilt_texts(site) == sent_texts(model)


async def test_an_overflow_in_unknown_words_is_met_with_a_summary(site, model):
    model.answer = overflows(16_000)
    await site.configure([{"id": "main", **PROBES}]).start()
    posts = [post for n in range(8) for post in await said(site, f"{n} " + "word " * 500)]
    assert [post for post in posts if post != "ok"] == [
        NOTICE.format("the full text of its history")
    ]
    assert posts.count("ok") == 8
    assert "notes" in model.asked[-1].messages[1]["content"]
    assert await rebuilt_texts(site) == sent_texts(model)


async def test_stored_calls_with_one_id_are_replayed_with_two(site, model):
    def answer(asked):
        ids = [each["id"] for m in asked.messages for each in m.get("tool_calls") or ()]
        if len(set(ids)) < len(ids):
            return failure(400, "Duplicate value for 'tool_call_id'")
        return [call("look"), call("look", size=2)] if asked.last.endswith("look") else "ok"

    model.answer = answer
    await site.configure([{"id": "main", **PROBES}]).start()
    Probes(site)
    await site.chat("look")
    (row, body), _ = site.rows("SELECT id, body FROM journal WHERE kind = 'response' ORDER BY id")
    body = json.loads(body)
    body["parts"] = [part | {"tool_call_id": "same"} for part in body["parts"]]
    with closing(sqlite3.connect(site.path / ".crewgate" / "crewgate.db")) as database, database:
        database.execute("UPDATE journal SET body = ? WHERE id = ?", (json.dumps(body), row))
        database.execute("UPDATE journal SET body = json_remove(body, '$.spans')")
    assert await said(site, "hello") == ["ok"]
    assert "seen seen" in model.asked[-1].everything


async def test_a_model_that_refuses_everything_costs_few_calls_and_no_history(
    site, model, set_constant
):
    await site.configure().start()
    for text in ("my name is Ann", *"abcdefghij"):
        await site.chat(text)
    set_constant("agents.compaction.MAX_TURNS", 12)
    model.answer, calls = lambda _: failure(400, "unknown parameter"), len(model.asked)
    for text in ("one", "two"):
        (line,) = await said(site, text)
        assert line.startswith("main could not finish: fake/main: HTTP 400, unknown parameter")
    assert len(model.asked) - calls <= 6
    assert not site.rows("SELECT 1 FROM journal WHERE kind IN ('summary', 'omission')")


async def test_a_refusal_that_does_not_recur_loses_nothing(site, model):
    model.answer = lambda _: failure(400) if len(model.asked) == 2 else "ok"
    await site.configure().start()
    assert await said(site, "my name is Ann") + await said(site, "hello") == ["ok", "ok"]
    assert model.asked[-1].messages == model.asked[1].messages


async def test_a_search_goes_on_where_an_outage_broke_it_off(site, model):
    model.answer = lambda _: "ok"
    await site.configure().start()
    for text in ("my name is Ann", BANNED):
        await site.chat(text)
    model.answer = lambda a: failure(503) if len(model.asked) == 7 else censor()(a)
    await site.chat("hello")
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE id = 3 AND state = 'done'"))
    assert "my name is Ann" in model.asked[-1].everything
    assert sum(asked.is_greeting for asked in model.asked) == 1


@pytest.mark.parametrize("window", [{"context_window": 8000}, {}], ids=["known", "unknown"])
async def test_a_short_question_after_many_long_remarks_is_answered(model, group, window):
    model.answer = overflows(24_000)
    await group.start(**window, **PROBES)
    for number in range(45):
        await group.remark(f"remark {number}: " + "长" * 3000)
    posts = await group.ask("well?")
    assert posts[-1] == "ok"
    assert "remark 44" in model.asked[-1].last
    assert (len(posts), len(model.asked) == 1) == ((1, True) if window else (2, False))
    assert await group.ask("thanks") == ["ok"]


@pytest.fixture
def joined(site, model, telegram):
    """Send messages that join one turn, which `answer` answers. Returns their requests."""

    async def send(texts, answer, team=({"id": "main"},)):
        release = asyncio.Event()

        async def first(_):
            await release.wait()
            return "first"

        model.answer = lambda asked: first(asked) if len(model.asked) == 1 else answer(asked)
        channels = {"telegram": {"main": telegram.account(allow_from="*")}}
        await site.configure(team, channels=channels).start()
        await telegram.say("wait")
        await until(lambda: model.asked)
        for text in texts:
            await telegram.say(text)
        release.set()
        await until(lambda: model.asked[1:])
        return [request for (request,) in site.rows("SELECT request FROM tasks ORDER BY id")[1:]]

    return send


def states(site):
    return [state for (state,) in site.rows("SELECT state FROM tasks ORDER BY id")[1:]]


@pytest.mark.parametrize("retried", [0, 1], ids=["the first", "a later one"])
async def test_joined_messages_fail_together_and_retry_asks_them_all(site, model, joined, retried):
    requests = await joined(["one", "two", "three"], lambda _: failure(404, "no such model"))
    await site.settled()
    assert states(site) == ["failed"] * 3
    model.answer = lambda _: "all three"
    again = [await site.api.post(f"/requests/{requests[n]}/retry") for n in (retried, 2)]
    await site.settled()
    assert again[0] == again[1]
    assert model.asked[-1].said == "one\n\ntwo\n\nthree"
    assert site.rows("SELECT state, result FROM tasks WHERE id > 4") == [("done", "all three")] * 3


async def test_a_joined_message_is_at_work_until_its_turn_ends_and_stops_with_it(
    site, telegram, joined
):
    requests = await joined(["one", "two", "three"], lambda _: asyncio.Event().wait())
    progress = await site.api.get(f"/requests/{requests[1]}/progress")
    assert (progress["state"], progress["ending"]) == ("working", None)
    await telegram.say(f"/stop {requests[1]}")
    await site.settled()
    assert states(site) == ["stopped"] * 3


@pytest.mark.parametrize("place", [0, 1])
async def test_one_refused_message_among_joined_ones_fails_alone(site, model, joined, place):
    texts, endings = ["one", "two", "three"], ["done"] * 3
    texts[place], endings[place] = BANNED, "failed"
    await joined(texts, censor(lambda asked: f"re {asked.last.split()[-1]}"))
    await site.settled()
    assert states(site) == endings
    assert model.asked[-1].said == "three"
    assert model.asked[-1].everything.count("three") == 1


async def test_a_stand_in_is_given_every_joined_message(site, model, joined):
    team = [{"id": "main", "fallback_agent": "spare"}, {"id": "spare"}]
    await joined(["one", "two"], lambda a: "both" if a.agent == "spare" else failure(404), team)
    await site.settled()
    assert model.asked[-1].last.endswith("one\n\ntwo")
    assert site.rows("SELECT state, result FROM tasks WHERE id > 1") == [("done", "both")] * 2
