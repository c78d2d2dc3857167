"""`check --online` tries the outside services, here all on loopback."""

import json

from aiohttp import web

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
