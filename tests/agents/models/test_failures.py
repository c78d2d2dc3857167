"""Fallbacks, outages, stand-ins and crashes."""

import asyncio
import time

import pytest
from aiohttp import web

from tests.simulators.model import call, failure
from tests.support.models import PROBES, Probes, forever, said
from tests.support.wire import free_port, until

KEY = "sk-very-secret-key"
FAULTS = {
    "server error": lambda _: failure(500),
    "rate limit": lambda _: failure(429, retry_after=60),
    "bad key": lambda _: failure(401),
    "not JSON": lambda _: web.Response(text="<html>Gateway</html>", content_type="text/html"),
    "empty": lambda _: "",
    "hang": forever,
}


def with_provider(site, agent, **provider):
    own = {"base_url": f"{site.model.url}/v1", "api_key": KEY} | provider
    return site.configure([{"id": "main", "model": "own/main"} | agent], providers={"own": own})


@pytest.mark.parametrize("fault", [*FAULTS, "no server"])
async def test_a_failing_model_gives_way_to_its_fallback(site, model, fault):
    model.answer = lambda asked: "spare here" if asked.agent == "spare" else FAULTS[fault](asked)
    where = {"base_url": f"http://127.0.0.1:{free_port()}"} if fault == "no server" else {}
    await with_provider(site, {"fallbacks": "fake/spare"}, fallback_after=0.3, **where).start()
    assert await said(site, "hello") == ["spare here"]
    assert site.rows("SELECT attempts FROM tasks") == [(0,)]


async def test_a_model_that_was_away_is_not_waited_for_again(site, model):
    model.answer = lambda asked: "spare here" if asked.agent == "spare" else failure(503)
    await with_provider(site, {"fallbacks": "fake/spare"}).start()
    await site.chat("one")
    await site.chat("two")
    assert [asked.agent for asked in model.asked] == ["main", "spare", "spare"]


async def test_a_slow_answer_that_has_begun_is_not_a_hang(site, model):
    async def slowly():
        yield "slow "
        await asyncio.sleep(1.2)
        yield "and steady"

    model.answer = lambda _: {"content": slowly()}
    await with_provider(site, {"fallbacks": "fake/spare"}, fallback_after=1).start()
    assert await said(site, "hello") == ["slow and steady"]


async def test_a_stream_that_stalls_gives_way_to_the_fallback(site, model):
    async def stalling():
        yield "so far "
        await forever()

    model.answer = lambda asked: "spare here" if asked.agent == "spare" else {"content": stalling()}
    await with_provider(site, {"fallbacks": "fake/spare"}, fallback_after=0.2).start()
    assert await said(site, "hello") == ["spare here"]


@pytest.mark.parametrize(
    ("words", "next_time"),
    [
        ("Range of max_tokens should be [1, 3000]", [2048]),
        (
            "maximum context length is 4096 tokens; you asked {} in the completion",
            [8192, 4096, 2048],
        ),
    ],
)
async def test_the_default_max_tokens_shrinks_to_what_a_server_accepts(
    site, model, words, next_time
):
    model.answer = lambda asked: (
        failure(400, words.format(most)) if (most := asked.body["max_tokens"]) > 3000 else "ok"
    )
    await site.configure([{"id": "main"}, {"id": "set", "max_tokens": 4000}]).start()
    assert await said(site, "one") + await said(site, "two") == ["ok", "ok"]
    assert [asked.body["max_tokens"] for asked in model.asked] == [8192, 4096, 2048, *next_time]
    assert "HTTP 400" in (await said(site, "hello", agent="set", chat="b"))[0]


async def test_the_default_max_tokens_leaves_room_in_a_small_window(site, model):
    await site.configure(defaults={"context_window": 8000}).start()
    await site.chat("hello")
    assert model.asked[0].body["max_tokens"] == 2000


async def test_retry_after_is_obeyed_even_while_a_fallback_is_retried(site, model):
    times = []

    def answer(asked):
        if asked.agent == "spare":
            return failure(500)
        times.append(time.monotonic())
        return "back" if times[1:] else failure(429, retry_after=1)

    model.answer = answer
    await with_provider(site, {"fallbacks": "fake/spare"}).start()
    assert await said(site, "hello") == ["back"]
    assert times[1] - times[0] >= 1


async def test_an_outage_is_ridden_out_and_one_without_end_is_reported(site, model, set_constant):
    set_constant("orchestration.parking.LONGEST_PROBE_PAUSE", 0.01)
    model.answer = lambda _: "back" if len(model.asked) >= 12 else failure(502, "bad gateway")
    await site.configure().start()
    assert await said(site, "hello") == ["back"]
    set_constant("orchestration.parking.CALLER_SECONDS", 0.1)
    model.answer = lambda _: failure(502, "bad gateway")
    assert await said(site, "again") == [
        f"main could not finish: fake/main: HTTP 502, bad gateway (request {site.last_request})"
    ]


@pytest.mark.parametrize(
    ("status", "words", "shown"),
    [
        (401, f"Incorrect API key: {KEY[:9]}***", "refused the API key"),
        (400, f"bad\nrequest from {KEY}", "HTTP 400, bad request from ***"),
        (402, "Insufficient Balance", "Insufficient Balance"),
        (404, "no such model", "no such model"),
    ],
)
async def test_a_permanent_error_fails_at_once_in_one_line_without_the_key(
    site, model, status, words, shown
):
    model.answer = lambda _: failure(status, words)
    await with_provider(site, {}).start()
    (line,) = await said(site, "hello")
    assert shown in line
    assert "\n" not in line
    assert KEY[:9] not in line + str(site.rows("SELECT error FROM calls"))
    assert len(model.asked) == (
        1 if status in (401, 402) else 2
    )  # a refusal is tried with a greeting


async def test_a_400_does_not_rest_the_model(site, model):
    model.answer = lambda asked: failure(400) if len(model.asked) == 1 else asked.agent
    await with_provider(site, {"fallbacks": "fake/spare"}).start()
    assert await said(site, "one") + await said(site, "two") == ["spare", "main"]


async def test_a_stand_in_is_told_what_was_done_before_the_timeout(site, model):
    def answer(asked):
        if asked.agent == "spare":
            return "I took over"
        return call("hang") if asked.results else call("deploy", what="v2")

    model.answer = answer
    main = {"id": "main", "timeout": 2, "fallback_agent": "spare", **PROBES}
    await site.configure([main, {"id": "spare", **PROBES}]).start()
    probes = Probes(site)
    assert await said(site, "ship it") == ["I took over"]
    told = model.asked_of("spare")[0].last
    assert "ship it" in told
    assert 'deploy {"what": "v2"}: done' in told
    assert "hang {}: cut off" in told
    assert "pass phrase" not in told
    assert probes.deployed == ["v2"]


async def test_stand_ins_for_each_other_end_with_one_notice(site, model):
    model.answer = forever
    pair = [{"id": "a", "fallback_agent": "b"}, {"id": "b", "fallback_agent": "a"}]
    await site.configure(pair, defaults={"timeout": 0.2}).start()
    (line,) = await said(site, "hello")
    assert line.startswith("b could not finish: it timed out after 0.2 s")


async def test_a_turn_resumes_after_a_kill_without_repeating_a_call_or_a_tool(site, model):
    def answer(asked):
        if asked.agent == "dev":
            return "built"
        return forever() if asked.results else call("delegate", agent="dev", task="build")

    model.answer = answer
    await site.configure([{"id": "lead", "talks_to": "dev"}, {"id": "dev"}]).spawn()
    await site.api.post("/chat", text="go")
    await until(lambda: len(model.asked) == 3)
    await site.kill()
    model.answer = lambda asked: f"dev says {asked.results}"
    await site.start()
    await site.settled()
    assert [asked.agent for asked in model.asked] == ["lead", "dev", "lead", "lead"]
    assert model.asked[3].messages == model.asked[2].messages
    assert site.rows("SELECT text FROM messages WHERE role = 'agent'") == [("dev says ['built']",)]
