"""`sandbox.network` with hosts. Every server here is one that the test starts."""

import shutil
import socket

import pytest
from aiohttp import web

from agents.web import guard
from tests.simulators.model import call
from tests.simulators.proxy import FakeProxy
from tests.support.repos import make_remote, start_team
from tests.support.tool_calls import EVERYTHING, passed, sh, start
from tests.support.wire import need, until
from tests.support.workflows import last_run, write_flow


@pytest.fixture
async def servers():
    """Two ports, and the ports and paths that were asked for."""
    need(shutil.which("curl"), "curl")
    asked = []

    async def serve(request):
        asked.append((request.transport.get_extra_info("sockname")[1], request.path))
        return web.Response(text=f"served {request.path} {len(await request.read())}\n")

    await (runner := web.ServerRunner(web.Server(serve))).setup()
    for _ in range(2):
        await web.SockSite(runner, socket.create_server(("127.0.0.1", 0))).start()
    yield *(address[1] for address in runner.addresses), asked
    await runner.cleanup()


async def test_only_listed_hosts_are_reached(site, servers, monkeypatch):
    listed, other, asked = servers
    names = []

    async def look_up(host, port):
        names.append(host)
        return ["127.0.0.1"]

    monkeypatch.setattr(guard, "look_up", look_up)
    await start(site, sandbox={"network": [f"127.0.0.1:{listed}", "*.wild.test", "named.test"]})
    seen = await sh(
        site,
        f"""curl -s 127.0.0.1:{listed}/plain; curl -sp 127.0.0.1:{listed}/tunnel
        curl -s --noproxy '*' 127.0.0.1:{listed}/direct
        head -c 300000 /dev/zero | curl -sT - named.test:{listed}/upload
        curl -s 127.0.0.1:{other}; curl -sp localhost:{other}; curl -s --noproxy '*' 127.0.0.1:{other}
        curl -s a.wild.test:{other}; curl -s unlisted.test:{other}""",
    )
    assert all(f"served /{each}" in seen for each in ("plain", "tunnel", "direct", "upload 300000"))
    assert other not in {port for port, _ in asked} and "unlisted.test" not in names
    for host in ("127.0.0.1", "localhost", "a.wild.test", "unlisted.test"):
        assert f"[The sandbox refused {host}:{other}: it is not in `sandbox.network`." in seen


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_behind_the_gateways_own_proxy(site, servers, monkeypatch, tmp_path, scheme):
    async def look_up(host, port):
        raise socket.gaierror

    monkeypatch.setattr(guard, "look_up", look_up)
    async with FakeProxy(tmp_path) as proxy:
        proxy.ports = {"a.packages.test": servers[0], "other.test": servers[1]}
        proxy.certify("a.packages.test")
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, proxy.url(scheme))
        await start(site, sandbox={"network": "*.packages.test"})
        seen = await sh(
            site, "env; curl -sk a.packages.test/1 other.test/2 https://a.packages.test/3"
        )
    assert "served /1" in seen and "served /3" in seen and "refused other.test:" in seen
    assert set(proxy.asked) == {"a.packages.test"} and "hunter2" not in seen


async def card(site):
    query = "SELECT id, input FROM tasks WHERE kind = 'question' AND state = 'waiting'"
    await until(lambda: site.rows(query))
    ((number, text),) = site.rows(query)
    return number, text


async def test_an_admin_allows_a_host_once_or_for_good(site, model, servers):
    port, other, asked = servers
    agents = [{"id": "dev", "tools": EVERYTHING}, {"id": "qa"}]
    await site.configure(agents, defaults={"sandbox": {"network": []}}).start()
    fetch = f"curl -sf 127.0.0.1:{port}/package"
    assert "An admin has been asked to allow it." in await sh(site, f"{fetch}; {fetch}")
    number, text = await card(site)
    assert f"127.0.0.1:{port}" in text and not asked

    await site.chat(f"/answer {number} #0")  # the agent is woken, and runs its command again
    await until(lambda: len(asked) == 2)
    await site.settled()
    assert not passed(await sh(site, fetch))

    await site.chat(f"/answer {(await card(site))[0]} #1")
    await until(lambda: site.gateway.team.config.by_id["dev"].sandbox.network)
    await site.settled()
    assert (
        passed(await sh(site, fetch)) and site.gateway.team.config.by_id["qa"].sandbox.hosts == ()
    )

    await sh(site, f"curl 127.0.0.1:{other}")
    await site.chat(f"/reject {(await card(site))[0]}")
    await site.settled()
    assert "An admin has declined" in await sh(site, f"curl 127.0.0.1:{other}")
    assert other not in {port for port, _ in asked}


async def test_delegated_work_waits_for_the_admin(site, model, servers):
    await start(site, {"id": "lead", "talks_to": "*", "default": True}, sandbox={"network": []})
    fetch = call("exec", command=f"curl -sf 127.0.0.1:{servers[0]}/package")

    def answer(asked):
        if not asked.results:
            return [
                fetch if asked.agent == "dev" else call("delegate", agent="dev", task="install")
            ]
        return [fetch] if "has allowed" in asked.results[-1] else asked.results[-1]

    model.answer = answer
    await site.chat("go")
    await site.chat(f"/answer {(await card(site))[0]} #0")
    await site.settled()
    assert "served /package" in model.asked_of("lead")[-1].results[-1]


@pytest.mark.parametrize("asked_of", ["dev", "lead"])
async def test_setup_and_check_ask_for_their_hosts(site, model, servers, asked_of):
    """Asked by a person, the agent is woken after each answer. As a delegate, it waits."""
    repo = {
        "url": str(remote := make_remote(site)),
        "setup": f"curl -sfo package 127.0.0.1:{servers[0]}",
        "check": f"curl -sf 127.0.0.1:{servers[1]}",
    }
    lead = {"id": "lead", "talks_to": "*", "tools": {}}
    await start_team(site, repo, lead, defaults={"sandbox": {"network": []}})
    commit = "test -f package && git switch -qc feature/a && git commit -qm A --allow-empty"
    steps = [
        call("exec", command=commit, cwd="repos/shop"),
        call("pull_request", repo="shop", title="A"),
    ]

    def answer(asked):
        last = asked.results[-1] if asked.results else ""
        if asked.agent == "lead":
            return last or [call("delegate", agent="dev", task="change it")]
        if passed(last):
            del steps[0]
        return steps[:1] if not last or passed(last) or "has allowed" in last else last

    model.answer = answer
    await site.chat(f"@{asked_of} go")
    for port, choice in ((servers[0], "#1"), (servers[1], "#0")):  # for good, and once
        number, text = await card(site)
        assert f":{port}`" in text and not (remote / "refs/heads/feature").exists()
        await site.chat(f"/answer {number} {choice}")
    await until((remote / "refs/heads/feature/a").exists)
    await site.settled()
    assert "feature/a" in model.asked_of(asked_of)[-1].results[-1]


async def test_a_steps_check_waits_for_the_admin_and_its_command_is_never_repeated_unasked(
    site, model, servers
):
    check, run = (f"curl -sf 127.0.0.1:{port}" for port in servers[:2])
    steps = [{"id": "build", "agent": "dev", "task": "Go", "check": check}]
    write_flow(site, [*steps, {"id": "deploy", "runner": "deploy", "run": run}])
    offline = {"sandbox": {"network": []}}
    runners = {"deploy": offline, "other": offline}
    await site.configure([{"id": "dev"} | offline], runners=runners).start()
    await site.api.post("/workflows/flow/runs")
    await site.chat(f"/answer {(await card(site))[0]} #0")
    failed = await last_run(site, "failed")
    assert f"refused 127.0.0.1:{servers[1]}" in failed["result"] and len(model.asked) == 1

    await site.chat(f"/answer {(await card(site))[0]} #1")
    await until(lambda: site.gateway.team.config.runners["deploy"].sandbox.hosts)
    await site.settled()
    config = site.gateway.team.config
    assert config.runners["deploy"].sandbox.hosts == (f"127.0.0.1:{servers[1]}",)
    assert config.runners["other"].sandbox.hosts == config.by_id["dev"].sandbox.hosts == ()
    assert [port for port, _ in servers[2]] == [servers[0]]
    await site.chat(f"/workflow retry {failed['id']}")
    await last_run(site, "done")
    assert [port for port, _ in servers[2]] == list(servers[:2])
