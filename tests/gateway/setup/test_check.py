"""`check --online` tries the outside services, here all on loopback."""

import json

import pytest
from aiohttp import web

from gateway.app import load_team
from gateway.startup.online_check import probe
from gateway.team.folder import Folder
from tests.simulators.model import FakeModel, call, echo, failure
from tests.support.wire import MCP_SERVER, LocalServer


async def answer(request):
    if request.path.startswith("/locked"):
        return web.json_response({"error": {"message": "no"}}, status=401)
    return web.json_response({"results": [], "data": []})


async def test_check_online_tries_services_and_mcp_servers(site):
    outside = LocalServer()
    outside.app.router.add_get("/{path:.*}", answer)
    async with outside:
        site.configure(
            [{"id": "main", "mcp": ["calc", "gone"], "tools": {"allow": ["group:web", "browser"]}}],
            mcp={"calc": {"command": MCP_SERVER}, "gone": {"command": str(site.path / "gone")}},
            providers={
                name: {"base_url": f"{outside.url}/{name}", "api_key": "sk-secret"}
                for name in ("open", "locked")
            },
            services={
                "search": {"provider": "searxng", "base_url": outside.url},
                "browser": {"executable": str(site.path / "gone")},
                "image": {"model": "open/draw", "price": 0},
                "transcription": {"model": "locked/hear"},
            },
        )
        ran = await site.cli("check", "--online", "--json")
    report = json.loads(ran.out)
    passed, failed = ({line.split(":")[0] for line in report[key]} for key in ("passed", "errors"))
    assert passed == {"fake/main", "mcp.calc", "services.search", "services.image"}
    assert failed == {"mcp.gone", "services.browser", "services.transcription"}
    assert ran.code == 1 and "sk-secret" not in ran.out + ran.err


@pytest.mark.parametrize(("drops", "ok"), [(1, True), (2, False)])
async def test_one_dropped_connection_does_not_fail_a_model(site, drops, ok):
    @web.middleware
    async def hang_up(request, handler):
        if left and b'"tool_call_id"' in await request.read():
            left.pop()
            request.transport.close()
            return web.Response()
        return await handler(request)

    left, server = list(range(drops)), FakeModel()
    server.app.middlewares.append(hang_up)
    async with server:
        providers = {"lab": {"base_url": f"{server.url}/v1", "api_key": "k"}}
        site.configure([{"id": "main", "model": "lab/main"}], providers=providers)
        [finding] = await probe(load_team(Folder(site.path)))
    assert not left and finding.ok == ok
    assert ("dropped the connection" in finding.text) != ok


async def test_ok_means_that_a_tool_call_and_the_step_after_it_work(site, model):
    def answer(asked):
        if asked.agent == "no-tools":
            return "I cannot."
        if asked.agent == "markup":
            return "<tool_call>test_code(crewgate)</tool_call>"
        if asked.agent in garbled:
            return garbled[asked.agent]
        if asked.agent == "second" and asked.results:
            return failure(400, "reasoning_content is missing")
        if asked.agent == "schema" and "memory_save" in asked.tools:
            return failure(400, "bad schema")
        return echo(asked)

    garbled = {"unknown": call("nonesuch", name="crewgate"), "bare": call("test_code")}
    counts = {"silent": (0, 0), "cut": (512, 5), "padded": (90_000, 5)}
    model.answer = answer
    model.usage = lambda asked: counts.get(asked.agent, (asked.size // 4, 10))
    agents = [
        {"id": name} for name in ("no-tools", "markup", "second", "schema", *garbled, *counts)
    ]
    agents += [
        {"id": "good", "prompt": "Be kind."},
        {"id": "plain", "tools": {"allow": []}},
        {"id": "poor", "budget": {"daily_tokens": 1000}},
    ]
    findings = await probe(load_team(Folder(site.configure(agents).path)))
    found = {each.text.partition(":")[0].removeprefix("fake/"): each for each in findings}
    for name, ok, text in (
        ("good", True, "calls a tool and answers, and reports usage"),
        ("plain", True, "answers twice, and reports usage"),
        ("silent", True, "reports no usage"),
        ("cut", True, "cuts the prompt"),
        ("padded", True, "more than a cap reserves"),
        ("no-tools", False, "called no tool"),
        ("markup", False, "tool call as text"),
        ("second", False, "the step after that failed: HTTP 400, reasoning_content"),
        ("unknown", False, "`nonesuch`, a tool that it was not offered"),
        ("bare", False, "lacks the one argument"),
        ("schema", False, "bad schema"),
        ("poor", False, "the cap of 1,000 tokens would refuse every message"),
    ):
        assert found[name].ok == ok and text in found[name].text, found[name]
    first, second = model.asked_of("good")
    assert first.body["stream"] and "Be kind." in first.system and second.results
