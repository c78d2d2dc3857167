"""The long connection, the webhook and the token."""

import asyncio
import json
import sys
from contextlib import suppress

import pytest
from aiohttp import web

from crewgate.errors import InputError
from gateway.app import load_team
from gateway.team.folder import Folder
from tests.payloads import feishu as payloads
from tests.simulators.feishu import MENTION_ONLY, FakeFeishu
from tests.simulators.feishu_cards import Refusal
from tests.simulators.feishu_push import sealed, signed
from tests.support.wire import ROOT, LocalServer, sample, until

GROUP, ANN = FakeFeishu.GROUP, FakeFeishu.ANN

_SDK_CLIENT = """
import json, sys
import channels.feishu.channel

loaded = [name for name in sys.modules if "lark_" in name]
assert "lark_oapi.ws.pb.pbbp2_pb2" in loaded and "lark_oapi" not in loaded and len(loaded) < 60

import lark_oapi as lark
from lark_oapi.api.im.v1 import ReplyMessageRequest, ReplyMessageRequestBody

url, body, headers = sys.argv[1:]
client = lark.Client.builder().app_id("cli_main").app_secret("app-secret").domain(url).build()

def reply(data):
    message = data.event.message
    text = json.dumps({"text": f"{data.event.sender.sender_id.union_id} {message.content}"})
    body = ReplyMessageRequestBody.builder().msg_type("text").content(text).build()
    request = ReplyMessageRequest.builder().message_id(message.message_id).request_body(body)
    assert client.im.v1.message.reply(request.build()).data.message_id

def handler(*keys):
    builder = lark.EventDispatcherHandler.builder(*keys)
    return builder.register_p2_im_message_receive_v1(reply).build()

webhook = lark.RawRequest()
webhook.uri, webhook.body, webhook.headers = "/", body.encode(), json.loads(headers)
assert handler("encrypt-key", "verification-token").do(webhook).status_code == 200
lark.ws.Client("cli_main", "app-secret", event_handler=handler("", ""), domain=url).start()
"""


async def test_the_adapter_loads_little_of_lark_oapi_whose_own_client_still_works(feishu):
    feishu.account()
    feishu.pusher.frame_bytes, feishu.pusher.retry_seconds = 200, 30
    body, headers = sealed(*feishu.copies("text", {"text": "by webhook"})[1][0])
    arguments = (feishu.url, body.decode(), json.dumps(headers))
    sdk = await asyncio.create_subprocess_exec(
        sys.executable, "-c", _SDK_CLIENT, *arguments, cwd=ROOT
    )
    try:
        await until(lambda: feishu.apps["main"].pings or sdk.returncode is not None, 150)
        assert sdk.returncode is None
        await feishu.say("by socket")
    finally:
        with suppress(ProcessLookupError):
            sdk.kill()
        await sdk.wait()
    assert feishu.texts() == [f'{ANN} {{"text": "by {way}"}}' for way in ("webhook", "socket")]


async def test_an_event_split_over_frames_is_joined_and_acknowledged_once(feishu, join):
    feishu.pusher.frame_bytes, feishu.pusher.retry_seconds = 100, 60
    await join(feishu)
    await feishu.say("长消息" * 100)
    await feishu.wait_for("长消息" * 100)
    assert feishu.apps["main"].acks == [{"code": 200}]


async def test_the_acknowledgement_waits_for_the_commit(feishu, join, site):
    await join(feishu)
    await until(lambda: feishu.apps["main"].sockets)
    with site.database_locked():
        saying = asyncio.create_task(feishu.say("hello"))
        await asyncio.sleep(0.3)
        assert not feishu.apps["main"].acks
    await saying
    assert site.rows("SELECT 1 FROM messages WHERE text = 'hello'")


async def test_a_retry_after_a_restart_is_not_answered_again(feishu, join, site):
    await join(feishu)
    await feishu.say("once")
    await site.settled()
    await site.stop()
    await site.start()
    await feishu.redeliver()
    await site.settled()
    assert feishu.texts() == ["Lead\necho: once"]


async def test_unknown_and_broken_events_are_acknowledged_and_dropped(feishu, join):
    await join(feishu)
    app = feishu.apps["main"]
    unknown = feishu.envelope(app, "calendar.changed_v4", {})
    broken = feishu.envelope(app, "im.message.receive_v1", {"message": {"content": 1}})
    await feishu.deliver([(app, each) for each in (unknown, broken, [], {"header": None})])
    await app.sockets[0][0].send_bytes(b"\xff not a frame")
    await feishu.say("still there? \ud83d")
    await feishu.wait_for("still there?")
    assert (len(feishu.posted), app.connections) == (1, 1)


async def test_a_socket_that_stops_answering_pings_is_replaced_at_no_cost(feishu, join):
    feishu.pusher.ping_interval = 0.1
    line, app = await join(feishu), feishu.apps["main"]
    await until(lambda: app.pings > 2 and line.last_heard)
    app.deaf = True
    await until(lambda: line.error == "Feishu stopped answering pings")
    app.deaf, feishu.pusher.ping_interval, before = False, 120, app.connections
    await until(lambda: app.connections > before)
    assert feishu.calls == ["info"]
    await feishu.say("back?")
    await feishu.wait_for("back?")


async def test_one_broken_app_leaves_the_others_running(feishu, site):
    accounts = {name: feishu.account(name, allow_from=ANN) for name in "abcde"}
    accounts["a"]["app_secret"] = "not-the-secret"
    await site.configure(channels={"feishu": accounts}).start()
    await asyncio.gather(*(feishu.say(name, bot=name) for name in "bcde"))
    await until(lambda: len(feishu.posted) == 4)
    assert {(post.bot, post.text) for post in feishu.posted} == {(n, f"echo: {n}") for n in "bcde"}
    error = await until(lambda: site.gateway.accounts.lines["feishu", "a"].error)
    assert "app_secret is wrong" in error
    assert "not-the-secret" not in error


async def test_a_token_is_renewed_before_it_ends_and_when_it_is_refused(feishu, join):
    await join(feishu)
    await feishu.say("one")
    await feishu.wait_for("one")
    assert len(feishu.tokens) == 1
    feishu.tokens.clear()
    feishu.token_life = 1
    await feishu.say("two")
    await feishu.wait_for("two")
    await asyncio.sleep(1)
    feishu.token_life = 7200
    await feishu.say("three")
    await feishu.wait_for("three")
    assert feishu.refused == [99991663]


async def test_a_used_up_quota_does_not_keep_a_known_bot_from_listening(feishu, join, site):
    await join(feishu)
    await until(lambda: feishu.apps["main"].pings)
    await site.stop()
    feishu.refusals["info"].append(Refusal(99991403, "quota exceeded", 429))
    await site.start()
    await feishu.say("heard?", chat=GROUP, at=["main"])
    await feishu.wait_for("heard?")
    assert feishu.calls.count("info") == 2


async def test_calls_go_through_the_accounts_proxy(feishu, join):
    proxy, asked = LocalServer(), []

    async def answer(request):
        asked.append(request.raw_path)
        return web.json_response({"code": 99991543})

    proxy.app.router.add_route("*", "/{path:.*}", answer)
    origin = "http://feishu.test"
    async with proxy:
        await join(feishu, base_url=origin, proxy=proxy.url)
        await until(lambda: asked)
    assert asked[0] == f"{origin}/open-apis/auth/v3/tenant_access_token/internal"


def test_a_webhook_does_not_start_without_a_secret(site, feishu):
    account = feishu.account(mode="webhook", encrypt_key=None, verification_token=None)
    site.configure(channels={"feishu": {"main": account}})
    with pytest.raises(InputError, match="a webhook needs `verification_token`"):
        load_team(Folder(site.path))


@pytest.mark.parametrize("lacks", ["encrypt_key", "verification_token"])
async def test_either_secret_alone_guards_a_webhook(feishu, join, site, lacks):
    await join(feishu, mode="webhook", groups="*", **{lacks: None})
    app, event = feishu.apps["main"], payloads.group_text("Soup is ready", "another app's")
    path = "/channels/feishu/main"
    for forged in (event, event | {"header": {}}, {"encrypt": "AAAA"}):
        assert (await site.http.post(path, json=forged)).status_code == 401
    assert not site.rows("SELECT 1 FROM messages")
    event["header"]["token"] = app.verification_token
    body, headers = (json.dumps(event), {}) if lacks == "encrypt_key" else sealed(app, event)
    assert (await site.http.post(path, content=body, headers=headers)).status_code == 200
    assert site.rows("SELECT text FROM messages") == [("Soup is ready",)]


async def test_published_events_are_read(feishu, join, site):
    events = [sample(f"feishu/receive_v1.group_text{each}.json") for each in ("", "_mention")]
    await join(feishu, mode="webhook", groups="*", encrypt_key=None)
    for event in events:
        event["header"]["token"] = feishu.apps["main"].verification_token
        assert (await site.http.post("/channels/feishu/main", json=event)).status_code == 200
    heard = site.rows("SELECT text FROM messages ORDER BY id")
    assert heard == [("bot /say 12345",), ("@bot /say 34567",)]


async def test_a_webhook_is_verified_before_it_is_read(feishu, join, site, model):
    await join(feishu, mode="webhook", groups="*")
    app, event = feishu.apps["main"], payloads.group_text("Soup is ready", "another app's")

    async def post(body, headers=None):
        return await site.http.post("/channels/feishu/main", content=body, headers=headers)

    handshake = payloads.handshake("another app's")
    assert (await post(sealed(app, handshake)[0])).status_code == 401
    handshake["token"] = app.verification_token
    answer = await post(sealed(app, handshake)[0])
    assert answer.json() == {"challenge": handshake["challenge"]}

    assert (await post(*sealed(app, event))).status_code == 401
    event["header"]["token"] = app.verification_token
    body, headers = sealed(app, event)
    garbled = b'{"encrypt": "AAAA"}'
    forged = [await post(each) for each in (body, json.dumps(event).encode(), garbled)]
    forged.append(await post(body + b" ", headers))
    assert len({each.text for each in forged}) == 1
    assert {each.status_code for each in forged} == {401}
    for malformed in (b"{", b"[]", garbled, b'{"encrypt": 1}'):
        assert (await post(malformed, signed(app, malformed))).status_code == 400
    assert (await post(b" " * (2**20 + 1))).status_code == 413
    assert not site.rows("SELECT 1 FROM messages")

    assert (await post(body, headers)).status_code == 200
    del event["header"]["token"]  # the SDK takes a signed event without one
    assert (await post(*sealed(app, event))).status_code == 200
    assert site.rows("SELECT text FROM messages") == [("Soup is ready",)]


async def test_an_account_on_the_long_connection_takes_no_webhook(feishu, join, site):
    await join(feishu)
    assert (await site.http.post("/channels/feishu/main", json={})).status_code == 404


async def test_the_check_names_each_missing_scope_and_where_to_approve_it(feishu, join):
    scopes = MENTION_ONLY - {"im:message:send_as_bot", "cardkit:card:write"}
    line = await join(feishu, scopes=scopes)
    findings = await line.open().check()
    [failed] = [each.text for each in findings if not each.ok]
    assert f"`im:message:send_as_bot` approved at {feishu.url}/app/cli_main/auth" in failed
    assert any(each.ok and "cardkit:card:write" in each.text for each in findings)
    feishu.revoked.add("main")
    [finding] = await line.open().check()
    assert (finding.ok, "app_secret is wrong" in finding.text) == (False, True)
