"""Traces, lists, events, uploads and retries."""

import asyncio
import json

import pytest

from crewgate.errors import CrewgateError, InputError
from gateway.streaming.live_previews import LivePreviews
from gateway.web.rendering import ASSETS
from tests.gateway.web.scene import lose_a_reply
from tests.simulators.model import call, failure
from tests.support.capabilities import capability
from tests.support.handoffs import PRICES, TEAM, hand_off
from tests.support.nodes import Cluster
from tests.support.redis import Redis
from tests.support.wire import until


async def on_both(site, monkeypatch, database_url, **config):
    monkeypatch.setenv("CREWGATE_DATABASE_URL", database_url)
    return await site.configure(TEAM, prices=PRICES, **config).start()


async def test_a_trace_holds_who_why_tools_cost_and_what_each_call_was_given(
    site, model, monkeypatch, database_url
):
    model.answer, model.usage = hand_off, lambda asked: (100, 10)
    await on_both(site, monkeypatch, database_url)
    await site.chat("@Lead a login page")
    trace = await site.api.get(f"/requests/{site.last_request}")
    assert (trace["state"], trace["input_tokens"]) == ("done", 400)
    assert trace["cost"] == pytest.approx(0.48)
    assert [each["why"] for each in trace["decisions"]] == ["it mentions lead"]
    lead, pm = trace["tasks"]
    assert [(t["sender"], t["agent"], t["depth"]) for t in (lead, pm)] == [
        ("Operator", "lead", 0),
        ("lead", "pm", 1),
    ]
    (tool,) = pm["tools"]
    assert (tool["name"], json.loads(tool["arguments"])["key"]) == ("kv_set", "plan")

    given, sent = await site.api.get(f"/calls/{pm['calls'][1]['id']}"), model.asked_of("pm")[1]
    assert given["instructions"] == sent.system
    assert [each["name"] for each in given["tools"]] == sent.tools
    arguments = sent.messages[2]["tool_calls"][0]["function"]["arguments"]
    texts = [sent.messages[1]["content"], arguments, sent.results[0]]
    assert [part["text"] for part in given["messages"]] == texts
    assert tool["result"] == sent.results[0]
    for page in ("/", "/requests", "/team/pm", "/channels", "/costs", "/metrics"):
        assert (await site.http.get(page)).status_code == 200, page


async def test_lists_page_without_gaps_or_repeats_and_filter(
    site, model, monkeypatch, database_url
):
    model.answer = lambda a: failure(400, "no") if a.last.endswith("fail") else "ok"
    await on_both(site, monkeypatch, database_url)
    asked = []
    for text in ("@Lead @PM both", "@PM fail", "one", "two", "three"):
        await site.chat(text)
        asked.insert(0, site.last_request)

    async def listed(path, **query):
        found, before = [], 0
        while before is not None:
            page = await site.api.get(path, limit=2, before=before, **query)
            found, before = found + page["items"], page["next"]
        return found

    async def requests(**query):
        return [each["id"] for each in await listed("/requests", **query)]

    assert await requests() == asked
    assert await requests(agent="pm") == asked[3:]
    assert await requests(state="failed") == asked[3:4]
    assert await requests(state="open") == []
    assert [each["request"] for each in await listed("/decisions")] == asked
    assert len({each["id"] for each in await listed("/chat")}) == 11
    with pytest.raises(InputError, match="before"):
        await site.api.get("/requests", before=10**30)


async def test_an_ignored_message_is_listed_with_its_reason(site, telegram):
    account = telegram.account(groups=[telegram.GROUP])
    await site.configure(TEAM, channels={"telegram": {"main": account}}).start()
    await telegram.say("lunch, anyone?", chat=telegram.GROUP)

    async def ignored():
        return (await site.api.get("/decisions", ignored=True))["items"]

    (decision,) = await until(ignored)
    assert decision["text"] == "lunch, anyone?" and "addresses nobody" in decision["why"]
    assert "addresses nobody" in (await site.http.get(f"/requests/{decision['request']}")).text
    assert [each["up"] for each in await site.api.get("/channels")] == [True]


async def test_a_failed_request_is_retried_once_however_often_it_is_asked(site, model):
    model.answer = lambda asked: failure(400, "no")
    await site.configure(TEAM).start()
    await site.chat("hello")
    model.answer = lambda asked: "better"
    first, second = [await site.api.post(f"/requests/{site.last_request}/retry") for _ in "12"]
    assert first == second
    await site.settled()
    again = await site.api.get(f"/requests/{first['request']}")
    assert (again["text"], again["tasks"][0]["result"], len(model.asked)) == ("hello", "better", 3)
    with pytest.raises(CrewgateError, match="failed or was stopped"):
        await site.api.post(f"/requests/{first['request']}/retry")


async def test_a_reply_streams_only_while_somebody_watches(site, model, set_constant):
    set_constant("gateway.streaming.live_previews.LINGER_SECONDS", 0)
    await site.configure(TEAM).start()
    await site.chat("unwatched")
    watch = {"watch": ["draft:local::team", "room"]}
    async with site.http.stream("GET", "/api/v1/events", params=watch) as stream:
        lines = stream.aiter_lines()
        assert await anext(lines) == "event: ready"
        await site.chat("watched")
        async for line in lines:
            if line == "event: room":
                break
        assert json.loads((await anext(lines)).removeprefix("data: ")) == {"key": "local::team"}
    await until(lambda: not capability(site, LivePreviews).is_watched("local::team"))
    await site.chat("unwatched again")
    assert [bool(asked.body.get("stream")) for asked in model.asked] == [False, True, False]


async def test_an_upload_stays_in_its_folder_and_comes_back_as_a_download(site):
    await site.configure().start()
    stored = await site.http.post("/api/v1/uploads", params={"name": "../页.html"}, content=b"<b>")
    accepted = await site.api.post("/chat", files=[stored.json()["id"]])
    assert [path.name for path in site.path.glob(".crewgate/uploads/*/*")] == ["_页.html"]
    files = f"/api/v1/messages/{accepted['message']}/files"
    back = await site.http.get(f"{files}/0")
    assert (back.content, back.headers["content-type"]) == (b"<b>", "application/octet-stream")
    assert back.headers["content-disposition"].startswith("attachment")
    assert (await site.http.get(f"{files}/1")).status_code == 404
    with pytest.raises(InputError, match="no such upload"):
        await site.api.post("/chat", files=[".."])
    large = await site.http.post("/api/v1/uploads?name=a", content=bytes((20 << 20) + 1))
    assert (large.status_code, large.json()["detail"]) == (413, "a is larger than 20 MB.")

    async def of_untold_length():
        for _ in range(21):
            yield bytes(1 << 20)

    large = await site.http.post("/api/v1/uploads?name=a", content=of_untold_length())
    assert large.status_code == 413
    assert len(list(site.path.glob(".crewgate/uploads/*"))) == 1  # no part of it stays


async def test_a_profile_lists_the_tools_that_the_model_is_offered(site, model):
    tools = {"allow": ["group:fs", "group:sessions", "group:media"], "deny": "edit"}
    agent = {"id": "a", "tools": tools, "confirm": "write", "paths": {"shared": "read"}}
    await site.configure([agent]).start()
    await site.chat("hi")
    profile = await site.api.get("/agents/a")
    assert [tool["name"] for tool in profile["tools"]] == sorted(model.asked[0].tools)
    asking = [tool["name"] for tool in profile["tools"] if tool["needs_approval"]]
    assert asking == ["apply_patch", "write"]
    assert profile["paths"] == {"agents/a": "read", "shared": "read"}


async def test_trace_and_console_on_the_command_line(site, model):
    model.answer = hand_off
    await site.configure(TEAM, prices=PRICES).start()
    await site.chat("@Lead go")
    ran = await site.cli("trace", site.last_request)
    for part in ("it mentions lead", "    lead -> pm [done]", "tool kv_set", "USD", "result: done"):
        assert part in ran.out
    assert (await site.cli("trace", "nothing")).code == 2
    assert (await site.http.get((await site.cli("console")).out.strip())).status_code == 303


async def test_an_undelivered_post_is_listed_and_sent_again_or_dismissed(site, telegram):
    account = telegram.account(groups=[telegram.GROUP])
    await site.configure(channels={"telegram": {"main": account}}).start()
    await lose_a_reply(site, telegram)
    (post,) = (await site.api.get("/undelivered"))["items"]
    assert post["given_up"] and post["error"] and "What is new?" in post["text"]
    assert (await site.api.get(f"/requests/{post['request']}"))["undelivered"] == [post["error"]]
    assert "Undelivered" in (await site.http.get("/requests")).text
    telegram.removed.clear()
    await site.api.post(f"/undelivered/{post['id']}/retry")
    await telegram.wait_for("What is new?")
    with pytest.raises(InputError, match="given up"):
        await site.api.post(f"/undelivered/{post['id']}/retry")

    await site.settled()
    await lose_a_reply(site, telegram)
    (post,) = (await site.api.get("/undelivered"))["items"]
    assert f"/undelivered/{post['id']}/dismiss" in (await site.http.get("/channels")).text
    await site.api.post(f"/undelivered/{post['id']}/dismiss")
    assert (await site.api.get("/undelivered"))["items"] == []


@pytest.mark.parametrize("agent", [None, "lead"])
async def test_the_next_message_in_a_local_chat_answers_its_question(site, model, agent):
    steps = [call("ask_human", question="Hue?"), call("kv_set", key="a", value="b"), "Painted"]
    model.answer = lambda asked: steps.pop(0)
    await site.configure([{"id": "lead", "confirm": "kv_set"}]).start()
    await site.chat("paint it", agent)
    await site.chat("ultramarine", agent)
    assert "ultramarine" in model.asked[1].results[0]
    assert (await site.chat("yes", agent))[-1]["text"] == "Painted"


async def test_every_page_points_to_a_fault_in_the_teams_files(site, quick_reload):
    await site.configure().start()
    assert "badge fault" not in (await site.http.get("/")).text
    site.write("crewgate.yaml", "agents: [")
    await until(lambda: site.gateway.current.reload_error)
    assert "badge fault" in (await site.http.get("/")).text


async def test_a_paused_request_is_listed_and_continued(site, model):
    model.answer = hand_off
    await site.configure(TEAM, limits={"turns_per_request": 2}).start()
    await site.chat("@Lead go")
    (paused,) = await site.api.get("/paused")
    assert (paused["request"]["id"], paused["waits_for"]) == (site.last_request, "allowance")
    assert f"/requests/{site.last_request}/continue" in (await site.http.get("/waiting")).text
    await site.api.post(f"/requests/{site.last_request}/continue")
    await site.settled()
    assert (await site.api.get(f"/requests/{site.last_request}"))["state"] == "done"


async def test_a_watcher_sees_the_draft_of_a_worker_on_another_node(site, model, postgres):
    seen = asyncio.Event()

    async def slowly():
        yield "Half"
        await seen.wait()

    model.answer = lambda asked: {"content": slowly()}
    with Redis() as redis:
        async with Cluster(site.configure(), postgres.new_database(), redis.url) as cluster:
            ingress, worker = await cluster.start("ingress", "worker")
            await until(lambda: [count for _, count in subscribers(redis)] == [2])
            async with ingress.http.stream(
                "GET", "/api/v1/events?watch=draft:local::team"
            ) as stream:
                await until(lambda: capability(worker, LivePreviews).is_watched("local::team"))
                await ingress.api.post("/chat", text="go")
                line = await anext(each async for each in stream.aiter_lines() if "agent" in each)
            seen.set()
    assert json.loads(line.removeprefix("data: "))["text"] == "Half"


def subscribers(redis):
    return redis.client.pubsub_numsub(*redis.client.pubsub_channels())


async def test_bad_input_gets_an_answer_and_never_a_crash(site):
    await site.configure().start()
    broken = rb'"a\ud800\u0000"'
    posts = [
        ("/api/v1/chat", b'{"text": %s, "chat": %s}' % (broken, broken)),
        ("/api/v1/chat", b'{"text": "a", "agent": %s}' % broken),
        ("/api/v1/chat", b'{"text": "a", "files": [%s]}' % broken),
        ("/api/v1/chat", b"[" * 100_000),
        ("/api/v1/chat", b"\xff"),
        ("/api/v1/route", b'{"text": %s, %s: 1}' % (broken, broken)),
        ("/api/v1/pairing/approve", b'{"code": %s}' % broken),
        ("/api/v1/requests/%00/retry", b""),
        ("/api/v1/uploads?name=" + "长" * 900, b"a"),
        ("/api/v1/uploads?name=..", b"a"),
        ("/v1/chat/completions", b'{"model": %s, "messages": [{"role": "user"}]}' % broken),
        (
            "/v1/chat/completions",
            b'{"model":"main","messages":[{"role":"user","content":%s}]}' % broken,
        ),
    ]
    for path, body in posts:
        answer = await site.http.post(
            path, content=body, headers={"content-type": "application/json"}
        )
        assert answer.status_code < 500, (path, body[:80])
    huge = "9" * 30
    for path in (
        *(f"/calls/{huge}", f"/?before={huge}", f"/requests/a?skip={huge}", f"/team?skip={huge}"),
        *("/?agent=%00", "/?chat=%00:%ff", "/requests?show=x", "/team?kind=x", "/costs?days=0"),
        *("/runs/x", "/projects/%00", "/run-of?task=1", "/api/v1/events?watch=x", f"{ASSETS}/%00"),
    ):
        answer = await site.http.get(path, headers={"accept": "text/html"})
        assert answer.status_code < 500, path


async def test_a_refusal_names_its_cause(site):
    await site.configure().start()
    as_json, chat, value = "application/json", "POST /api/v1/chat", "PUT /api/v1/memory/a/value"
    for asked, kind, body, status, cause in [
        (chat, "text/plain", b'{"text": "a"}', 400, "Content-Type: application/json"),
        (chat, as_json, b'{"text": "a",}', 400, "not JSON: Expecting property name"),
        (chat, as_json, '{"text": "中"}'.encode("gbk"), 400, "not UTF-8"),
        (chat, as_json, b'{"text": "a", "agnet": "b"}', 400, "agnet: There is no such field"),
        (chat, as_json, bytes((32 << 20) + 1), 413, "32 MB"),
        (value, as_json, b'{"key": "a", "value": [NaN]}', 400, "finite"),
        (value, as_json, b'{"key": "a", "value": %s}' % (b"[" * 400 + b"]" * 400), 400, "depth"),
        ("POST /api/v1/uploads?name=a", "multipart/form-data", b"--", 400, "file itself"),
        ("GET /api/v1/requests/typo/progress?after=1", "", b"", 404, "no request `typo`"),
        ("GET /api/v1/chats", "", b"", 404, "nothing at `/api/v1/chats`"),
        ("GET /api/v1/events?watch=draft", "", b"", 400, "watch"),
        ("GET /v1/chat/completions", "", b"", 405, "does not take GET"),
        ("POST /v1/chat/completions", as_json, b"{", 400, "not JSON"),
    ]:
        answer = await site.http.request(
            *asked.split(), content=body, headers={"content-type": kind}
        )
        said = answer.json()["error"]["message"] if " /v1" in asked else answer.json()["detail"]
        assert answer.status_code == status and cause in said, (asked, said)


async def test_a_long_poll_is_answered_when_the_gateway_stops(site, model):
    model.answer = lambda asked: asyncio.Event().wait()
    await site.configure().start()
    request = (await site.api.post("/agents/main/runs", task="go"))["request"]
    polling = asyncio.create_task(site.api.get(f"/requests/{request}/progress", wait=60))
    await until(lambda: model.asked)
    site.gateway.changes.close()
    assert (await asyncio.wait_for(polling, 30))["state"] == "working"


async def test_a_page_gets_its_errors_in_its_own_language(site, set_constant):
    set_constant("gateway.attachments.uploads.LARGEST", 1 << 20)
    await site.configure(TEAM).start()
    request = (await site.api.post("/chat", text="hello"))["request"]
    for path, given, status in [
        (f"/requests/{request}/continue", {}, 409),
        ("/workflows/none/runs", {"json": {}}, 404),
        ("/uploads?name=1", {"content": bytes(2 << 20)}, 413),
        ("/chat", {"headers": {"origin": "https://other.example"}}, 403),
        ("/chat", {"headers": {"authorization": "Bearer old"}}, 401),
    ]:
        headers = given.pop("headers", {})
        for language in ("en", "zh"):
            headers["crewgate-language"] = language
            answer = await site.http.post(f"/api/v1{path}", headers=headers, **given)
            assert answer.status_code == status, answer.text
            assert answer.json()["detail"].isascii() == (language == "en"), answer.text
