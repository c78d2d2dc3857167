"""What a call that brings no answer costs, and how often it is made."""

import socket
import struct

import pytest
from aiohttp import web

from tests.simulators.model import call, failure
from tests.simulators.telegram import FakeTelegram
from tests.support.model_streams import delta, events
from tests.support.models import Screen, said
from tests.support.wire import LocalServer, free_port, until

PRICES = {"own/main": {"input": 1, "output": 1000}}
ERROR = {"error": {"message": "Upstream failed", "type": "upstream_error"}}


def own(site, url, budget, api="openai", **agent):
    providers = {"own": {"base_url": url, "api": api}}
    agents = [{"id": "main", "model": "own/main", "max_tokens": 100, **agent}]
    return site.configure(agents, providers=providers, prices=PRICES, budget=budget)


def charged(site):
    return site.rows("SELECT cost, input_tokens FROM calls WHERE model = 'own/main' ORDER BY id")


@pytest.mark.parametrize("budget", [{"daily": 5}, {}])
@pytest.mark.parametrize(
    ("sent", "billed"),
    [
        ([ERROR], False),
        ([delta(role="assistant", content=""), {"error": {"code": 502, "message": "x"}}], False),
        ([delta(content="half"), ERROR], True),
        ([delta(content="half"), {"error": {"code": 400, "message": "Content Risk"}}], True),
    ],
)
async def test_an_error_in_a_stream_is_free_until_the_first_token(
    site, model, budget, sent, billed
):
    model.answer = lambda asked: "spare" if asked.agent == "spare" else events(*sent)
    await own(site, f"{model.url}/v1", budget, fallbacks="fake/spare").start()
    assert await said(site, "hello") == ["spare"]
    [(cost, tokens)] = charged(site)
    assert (cost >= 0.001 and tokens > 0) if billed else (cost, tokens) == (0, 0)


async def test_an_error_in_the_body_of_a_200_is_free(site, model):
    model.answer = lambda _: "back" if model.asked[1:] else web.json_response(ERROR)
    await own(site, f"{model.url}/v1", {"daily": 5}).start()
    assert (await said(site, "hello"))[-1] == "back"
    assert site.rows("SELECT cost, error FROM calls")[0] == (0, "Upstream failed")


async def test_anthropics_error_before_the_first_token_is_free(site, claude):
    claude.answer = lambda _: [
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    ]
    await own(site, claude.url, {"daily": 5}, "anthropic", fallbacks="fake/spare").start()
    await site.chat("hello")
    assert charged(site) == [(0, 0)]


@pytest.mark.parametrize("kind", ["error", "response.failed"])
async def test_the_responses_apis_error_before_the_first_token_is_free(site, kind):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
    error = {"code": "server_error", "message": "Upstream failed"}
    failed = {"response": head | {"status": "failed", "error": error}}

    async def respond(request):
        created = {"type": "response.created", "response": head | {"status": "in_progress"}}
        return events(created, {"type": kind} | (error if kind == "error" else failed))

    server = LocalServer()
    server.app.router.add_post("/responses", respond)
    async with server:
        api = "openai-responses"
        await own(site, server.url, {"daily": 5}, api, fallbacks="fake/spare").start()
        await site.chat("hello")
    assert charged(site) == [(0, 0)]


async def test_a_provider_that_cannot_be_reached_is_free(site):
    nobody = f"http://127.0.0.1:{free_port()}"
    await own(site, nobody, {"daily": 5}, fallbacks="fake/spare").start()
    await site.chat("hello")
    assert charged(site) == [(0, 0)]


async def test_an_image_that_was_never_asked_for_is_free(site, model):
    model.answer = lambda asked: "ok" if asked.results else call("image_generate", prompt="a cat")
    providers = {"own": {"base_url": f"http://127.0.0.1:{free_port()}"}}
    services = {"image": {"model": "own/main", "price": 0.5}}
    agents = [{"id": "main", "tools": {"allow": ["*"]}}]
    await site.configure(agents, providers=providers, services=services).start()
    await site.chat("draw")
    assert charged(site) == [(0, 0)]


@pytest.fixture
async def dropping():
    """Reads each request whole, and then closes or resets the connection."""
    server = LocalServer()
    server.read, server.resets = 0, False

    async def drop(request):
        await request.read()
        server.read += 1
        if server.resets:
            wire = request.transport.get_extra_info("socket")
            wire.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        request.transport.abort()
        return web.Response()

    server.app.router.add_post("/{path:.*}", drop)
    async with server:
        yield server


@pytest.mark.parametrize(("api", "resets"), [("openai", True), ("anthropic", False)])
async def test_a_dropped_connection_is_charged(site, dropping, api, resets):
    dropping.resets = resets
    await own(site, dropping.url, {"daily": 5}, api, fallbacks="fake/spare").start()
    await site.chat("hello")
    [(cost, _)] = charged(site)
    assert cost > 0.1


async def test_a_billed_failure_is_retried_twice_until_a_person_asks_again(site, dropping):
    await own(site, dropping.url, {"daily": 5}).start()
    Screen(site)
    notice = (await said(site, "hello"))[-1]
    assert "could not finish" in notice and "dropped the connection" in notice
    assert dropping.read == 3
    assert [cost > 0.1 for cost, _ in charged(site)] == [True] * 3
    await site.api.post(f"/requests/{site.last_request}/retry")
    await until(lambda: dropping.read == 4)


async def test_the_notice_of_a_wait_says_that_billed_failures_end_it(site, dropping, set_constant):
    set_constant("orchestration.parking.NOTICE_SECONDS", 0)
    async with FakeTelegram() as telegram:
        providers = {"own": {"base_url": dropping.url, "api": "openai"}}
        channels = {"telegram": {"main": telegram.account(allow_from="*")}}
        agents = [{"id": "main", "model": "own/main"}]
        await site.configure(agents, providers=providers, prices=PRICES, channels=channels).start()
        await telegram.say("hello")
        await telegram.wait_for("It fails sooner if 3 calls in a row break off")
        await telegram.wait_for("could not finish")
    assert dropping.read == 3


async def test_waiting_for_a_fallback_does_not_bill_the_first_model_again(
    site, model, dropping, set_constant
):
    set_constant("agents.budget.billed_failures.MAX_TRIES", 1)
    model.answer = lambda _: "back" if model.asked[2:] else failure(503)
    await own(site, dropping.url, {}, fallbacks="fake/spare").start()
    assert (await said(site, "hello"))[-1] == "back"
    assert dropping.read == 1
