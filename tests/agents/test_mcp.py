"""MCP servers built on the official SDK, in real turns."""

import asyncio

import pytest
import uvicorn

from agents.mcp.connection import Connection
from agents.mcp.server import ServerConnections
from agents.mcp.tools import tool_name
from agents.services import McpServer
from tests.agents.mcp_server import server
from tests.simulators.model import call
from tests.support.wire import MCP_SERVER, free_port, until


@pytest.fixture(autouse=True)
def patient(set_constant):
    set_constant("agents.mcp.connection.START_PATIENCE", 60)


async def test_a_stdio_server_is_used_and_comes_back_after_it_dies(site, use, model):
    team = [{"id": "main", "mcp": "calc"}, {"id": "b", "tools": {"allow": "*"}}]
    team.append({"id": "c", "mcp": "calc", "tools": {"deny": "calc__d*"}})
    calc = {"command": MCP_SERVER, "env": {"COLOUR": True, "KEY": "sk-0123456789abcdef"}}
    await site.configure(team, mcp={"calc": calc}).start()
    assert await use("calc__add", a=2, b=3) == "5"
    variables = (call("calc__variable", name=each) for each in ("COLOUR", "KEY", "CREWGATE_TOKEN"))
    assert await use.all(*variables) == ["true", "***", "unset"]
    assert (await use("calc__add", a="x")).startswith("Error:")
    assert "Saved as" in await use("calc__picture")
    assert "data:image/png" in model.asked[-1].everything
    assert "no tool" in await use("calc__add", by="b", a=1, b=1)
    assert "no tool" in await use("calc__die", by="c")
    assert "may or may not" in await use("calc__die")
    assert await use("calc__add", a=4, b=3) == "7"


async def test_a_stateful_server_keeps_chats_apart_unless_it_is_shared(site, use, set_constant):
    set_constant("agents.mcp.server.MAX_SESSIONS", 1)
    servers = {"own": {"command": MCP_SERVER}, "all": {"command": MCP_SERVER, "shared": True}}
    await site.configure([{"id": "main", "mcp": list(servers)}], mcp=servers).start()

    def tell(text, chat):
        return use.all(*(call(f"{name}__remember", text=text) for name in servers), chat=chat)

    await tell("a", "ann")
    assert await tell("b", "ann") == ["a b", "a b"]
    assert await tell("c", "bob") == ["c", "a b c"]


async def test_sessions_are_bounded_and_end_when_idle(tmp_path, set_constant):
    set_constant("agents.mcp.server.MAX_SESSIONS", 1)
    set_constant("agents.mcp.server.IDLE_SECONDS", 0)
    sessions = ServerConnections("calc", McpServer(command=MCP_SERVER), tmp_path)

    async def visit(scope):
        async with sessions.connection(scope) as connection:
            return connection

    async with sessions.connection("ann") as anns:
        bob = asyncio.create_task(visit("bob"))
        assert await visit("ann") is anns
        assert not (await asyncio.wait([bob], timeout=0.05))[0]
    bobs = await bob
    assert bobs is not anns
    await until(lambda: "shut down" in anns.fault and "shut down" in bobs.fault)


@pytest.mark.parametrize("path", ["/mcp", "/sse", "/old"])
async def test_an_http_server_gets_its_headers_by_either_transport(site, use, path):
    port, heard = free_port(), set()
    app = server.streamable_http_app() if path == "/mcp" else server.sse_app(sse_path=path)

    async def listening(scope, receive, send):
        heard.update(value for name, value in scope.get("headers", ()) if name == b"x-key")
        await app(scope, receive, send)

    options = {"port": port, "log_config": None, "ws": "none", "timeout_graceful_shutdown": 0}
    http = uvicorn.Server(uvicorn.Config(listening, **options))
    running = asyncio.create_task(http.serve())
    await until(lambda: http.started)
    calc = {"url": f"http://127.0.0.1:{port}{path}", "headers": {"X-Key": "k"}}
    await site.configure([{"id": "main", "mcp": "calc"}], mcp={"calc": calc}).start()
    assert await use("calc__add", a=2, b=3) == "5"
    assert heard == {b"k"}
    http.should_exit = True
    await running
    assert (await use("calc__add", a=2, b=3)).startswith("Error:")


async def test_dead_and_silent_servers_do_not_stop_a_turn(site, model, set_constant):
    set_constant("agents.mcp.connection.START_PATIENCE", 0.5)
    servers = {
        "missing": {"command": "no-such-program --stdio"},
        "silent": {"command": ["sh", "-c", "cat >/dev/null"]},
        "not_mcp": {"url": f"{model.url}/mcp"},
    }
    await site.configure([{"id": "main", "mcp": list(servers)}], mcp=servers).start()
    assert [post["text"] for post in await site.chat("hi", "main")] == ["echo: hi"]
    assert not [name for name in model.asked[0].tools if "__" in name]


async def test_a_server_that_fails_is_told_apart_by_its_cause(tmp_path, model):
    causes = {"mcp/s.log": {"command": "sh -c 'exit 1'"}, "HTTP 404": {"url": f"{model.url}/mcp"}}
    causes["(HTTP 404)"] = {"url": f"{model.url}/sse"}
    for cause, settings in causes.items():
        connection = Connection("s", McpServer(**settings), tmp_path)
        await connection.settle()
        assert cause in connection.fault
    with pytest.raises(ValueError, match="quote is left open"):
        McpServer(command="serve 'a")


def test_names_fit_providers_and_stay_distinct():
    names = {tool_name("s", each) for each in ("a_b", "a.b", "a/b", "x" * 99, "x" * 100)}
    assert len(names) == 5 and "s__a_b" in names
    assert all(len(name) <= 64 and name.isidentifier() for name in names)
