"""Every outgoing call, through a proxy that alone can reach the made-up names under .test."""

import asyncio
import os
import shutil
from contextlib import AsyncExitStack
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import uvicorn
from aiohttp import web
from mcp.server.transport_security import TransportSecuritySettings

from crewgate.client import AgentPool
from crewgate.errors import CrewgateError, InputError
from gateway.cli.connection import connect
from gateway.main import own_gateway
from gateway.setup.bots import NewBot
from gateway.setup.feishu import register
from gateway.team.folder import Folder
from tests.agents.mcp_server import server as calculator
from tests.simulators.discord import FakeDiscord
from tests.simulators.feishu import FakeFeishu
from tests.simulators.model import call
from tests.simulators.proxy import FakeProxy
from tests.simulators.slack import FakeSlack
from tests.simulators.telegram import FakeTelegram
from tests.simulators.whatsapp import FakeWhatsApp
from tests.support.gateways import TOKEN
from tests.support.web_pages import ALLOW, Pages, redirect
from tests.support.wire import free_port, need, until

ELSEWHERE = "233.252.0.1"  # kept for documentation, and multicast, so no TCP can leave for it
either_kind = pytest.mark.parametrize("scheme", ["socks", "http"])


@pytest.fixture
async def proxy(tmp_path):
    async with FakeProxy(tmp_path) as made:
        yield made


@pytest.fixture
async def pages(monkeypatch):
    async def look_up(host, port):
        if host in ("far.test", "near.test"):
            return [ELSEWHERE if host == "far.test" else "127.0.0.1"]
        raise OSError

    monkeypatch.setattr("agents.web.guard.look_up", look_up)
    async with Pages() as server:
        server.pages["/"] = lambda request: f"<title>at {request.host}</title>"
        yield server


def chosen(url, own=None):
    from crewgate.network.proxies import ProxyRule

    return str(ProxyRule(own).for_url(url) or "direct")


def test_the_rule(monkeypatch):
    monkeypatch.setenv("all_proxy", "SOCKS://all.test/")
    assert chosen("https://a.test") == "socks5h://all.test:1080"
    monkeypatch.setenv("HTTPS_PROXY", " upper.test:1 ")
    assert chosen("wss://a.test") == "http://upper.test:1"
    monkeypatch.setenv("https_proxy", "socks5://[::1]:2")
    assert chosen("https://a.test") == "socks5h://[::1]:2"
    assert chosen("ws://a.test") == "socks5h://all.test:1080"

    monkeypatch.setenv(
        "NO_PROXY", "A.test, .b.test,*.c.test,d.test:81,10.0.0.0/8,fd00::/8,[fe::1]:80"
    )
    excepted = "a.test x.a.test. b.test x.c.test d.test:81 10.2.3.4 [fd00::5] [fe::1]"
    loopback = "localhost x.localhost 127.0.0.2 [::1] [::ffff:127.0.0.1] 0.0.0.0"
    for host in (*excepted.split(), *loopback.split()):
        assert chosen(f"http://{host}") == "direct", host
        own = chosen(f"http://{host}", own="socks5h://own.test")
        assert own == ("direct" if host in loopback.split() else "socks5h://own.test:1080")
    for host in ("xa.test", "d.test", "11.0.0.1", "localhost.test", "[fe::1]:81"):
        assert chosen(f"http://{host}") != "direct", host


@pytest.mark.parametrize(
    "value",
    [
        "ftp://ann:hunter2@p.test",
        "socks5://ann:hunter2@p.test:port",
        "http://ann:1/hunter2@p.test",
        "http://ann:hunter2@[p.test",
        "http://ann:hunter2@",
        "hunter2 x",
    ],
)
async def test_a_malformed_proxy_is_named_and_not_shown(site, monkeypatch, value):
    monkeypatch.setenv("all_proxy", value)
    with pytest.raises(InputError, match=r"^all_proxy: write a proxy as") as raised:
        await site.configure().start()
    assert "hunter2" not in str(raised.value)


async def test_loopback_is_direct(site, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", proxy.url("socks"))
    monkeypatch.setenv("http_proxy", proxy.url("http"))
    await site.configure().start()
    assert await AgentPool(site.url, token=TOKEN).run("main", "hi")
    assert not proxy.asked


@either_kind
async def test_every_channel_and_the_model(site, model, proxy, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", proxy.url(scheme))
    proxy.hide(model, "http://model.test")
    platforms = [FakeDiscord(), FakeFeishu(), FakeSlack(), FakeTelegram(), FakeWhatsApp()]
    async with AsyncExitStack() as stack:
        for each in platforms:
            proxy.hide(await stack.enter_async_context(each), f"http://{each.channel}.test")
        stack.push_async_callback(site.kill)
        channels = {each.channel: {"main": each.account()} for each in platforms}
        ann = {"name": "Ann"} | {each.channel: each.ANN for each in platforms}
        await site.configure(channels=channels, people=[ann]).start()
        for each in platforms:
            each.gateway_url = site.url
            (line := site.gateway.accounts.lines[each.channel, "main"]).open()
            await until(lambda line=line: line.up)
            await each.say("ping")
        for each in platforms:
            await each.wait_for("ping")
    assert set(proxy.asked) == set(proxy.ports)


async def test_the_real_server_speaks_tls_through_both_kinds(site, model, feishu, proxy):
    proxy.certify("model.test", "feishu.test")
    proxy.hide(model, "https://model.test")
    proxy.hide(feishu, "https://feishu.test")
    site.shortcuts = False  # aiohttp reads the certificates when it is imported
    site.env = {"https_proxy": proxy.url("http"), "SSL_CERT_FILE": str(proxy.authority)}
    channels = {"feishu": {"main": feishu.account(proxy=proxy.url("socks5"))}}
    await site.configure(channels=channels, people={"name": "Ann", "feishu": feishu.ANN}).spawn()
    await feishu.say("ping")
    await feishu.wait_for("echo:")
    assert "Proxy-Authorization" not in model.asked[0].headers
    assert "hunter2" not in site.log_file.read_text()


@either_kind
async def test_search_mcp_and_telemetry(site, use, proxy, pages, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", proxy.url(scheme))
    pages.pages["/search"] = web.json_response({"results": [{"url": "http://found.test"}]})
    pages.pages["/v1/traces"] = lambda _: web.Response()
    proxy.hide(pages, "http://services.test")
    site.write(".env", f"OTEL_EXPORTER_OTLP_ENDPOINT={pages.url}")
    proxy.ports["mcp.test"] = port = free_port()
    any_host = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = calculator.streamable_http_app(transport_security=any_host)
    http = uvicorn.Server(uvicorn.Config(app, port=port, log_config=None, ws="none"))
    running = asyncio.create_task(http.serve())
    await until(lambda: http.started)
    await site.configure(
        [{"id": "main", "tools": ALLOW, "mcp": "calc"}],
        services={"search": {"provider": "searxng", "base_url": pages.url}},
        mcp={"calc": {"url": "http://mcp.test/mcp"}},
    ).start()
    found, total = await use.all(call("web_search", query="q"), call("calc__add", a=2, b=3))
    await site.stop()
    http.should_exit = True
    await running
    assert ("found.test" in found, total) == (True, "5")
    assert "/v1/traces" in [request.path for request in pages.seen]


@either_kind
async def test_a_proxy_gets_only_vetted_addresses_and_listed_names(
    site, use, proxy, pages, monkeypatch, scheme
):
    monkeypatch.setenv("ALL_PROXY", proxy.url(scheme))
    port = int(pages.host.partition(":")[2])
    proxy.ports = dict.fromkeys([ELSEWHERE, "wiki.test", "near.test", "unknown.test"], port)
    pages.pages["/in"] = redirect(f"http://near.test:{port}/")
    pages.pages["/on"] = redirect("/")
    await site.configure(
        [{"id": "main", "tools": ALLOW, "hosts": [ELSEWHERE, "wiki.test"]}]
    ).start()
    urls = ("far.test/on", "wiki.test", "far.test/in", "unknown.test")
    far, listed, near, unknown = await use.all(
        *(call("web_fetch", url=f"http://{u}") for u in urls)
    )
    assert "http://far.test/" in far and "at far.test" in far and "at wiki.test" in listed
    assert "private address" in near and "could not be resolved" in unknown
    proxy.certify("far.test")
    assert "CERTIFICATE_VERIFY_FAILED" in await use("web_fetch", url="https://far.test")
    assert (set(proxy.asked), proxy.greeted) == ({ELSEWHERE, "wiki.test"}, ["far.test"])
    proxy.ports.clear()
    assert f"{proxy.address} failed" in await use("web_fetch", url="http://far.test")


async def test_the_browser_too(site, use, proxy, pages, monkeypatch):
    need(shutil.which("chromium") and find_spec("playwright"), "Chromium and Playwright")
    monkeypatch.setenv("ALL_PROXY", proxy.url("socks5h"))
    proxy.hide(pages, f"http://{ELSEWHERE}")
    await site.configure([{"id": "main", "tools": ALLOW, "hosts": ELSEWHERE}]).start()
    assert "at far.test" in await use("browser", action="open", url="http://far.test")
    near = f"http://near.test:{proxy.ports[ELSEWHERE]}"
    assert "private address" in await use("browser", action="open", url=near)
    assert set(proxy.asked) == {ELSEWHERE}


@either_kind
async def test_commands_and_the_python_client(site, feishu, proxy, monkeypatch, scheme):
    await site.configure().start()
    proxy.hide(SimpleNamespace(url=site.url), "http://gateway.test")
    proxy.hide(feishu, "http://feishu.test")
    monkeypatch.setenv("ALL_PROXY", proxy.url(scheme))
    monkeypatch.setenv("CREWGATE_URL", "http://gateway.test")
    assert await AgentPool(dir=site.path).agents() == ["main"]
    async with connect(Folder(site.path), own_gateway) as connection:
        assert await connection.get("/agents")
    feishu.scan()
    assert (await register(NewBot("feishu", "main", "Bot"), feishu.url, print)).id == "cli_main"
    assert os.environ["ALL_PROXY"] == proxy.url(scheme)


@either_kind
async def test_a_proxy_that_refuses_is_named_and_costs_nothing(site, proxy, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", proxy.url(scheme, password="hunter2"))
    far = {"far": {"base_url": "https://model.test/v1"}}
    await site.configure([{"id": "main", "model": "far/m"}], providers=far).start()
    with pytest.raises(CrewgateError, match=f"the proxy .*{proxy.address} failed") as raised:
        await AgentPool("https://gateway.test", token=TOKEN).agents()
    await site.api.post("/chat", text="hi")
    [(error, tokens), *_] = await until(
        lambda: site.rows("SELECT error, input_tokens FROM calls WHERE error != ''")
    )
    assert "cannot connect" in error and proxy.address in error and not tokens
    assert "hunter2" not in f"{raised.value} {error}"
