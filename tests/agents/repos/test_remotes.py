"""A remote over HTTP: where its token goes, and what is said when it refuses."""

import asyncio
import os
import secrets
from contextlib import suppress

import psutil
import pytest
from aiohttp import web

from agents.repos.config import Repository
from agents.repos.mirror import Mirror
from agents.tools.tool import ToolError
from tests.simulators.git_server import GitServer
from tests.support.git import commit_files, git
from tests.support.repos import in_clone, make_remote, pull_request, start_team
from tests.support.tool_calls import one, sh
from tests.support.wire import LocalServer, until


@pytest.fixture
async def server(site):
    async with GitServer(make_remote(site).parent, secrets.token_hex(12)) as server:
        yield server


async def test_the_token_reaches_only_the_remote(site, server, capfd):
    arguments, token = [], server.token

    async def note_arguments(request):
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                arguments.extend(child.cmdline())

    async def refuse_push(request):
        is_push = request.query.get("service") == "git-receive-pack"
        return web.Response(status=403, text=f"{token} may only read") if is_push else None

    look = f"env; git config -l; cat /proc/*/environ {site.path}/.env ../.origin/shop.git/config"
    repo = {"url": f"{server.url}/shop.git", "token": "${SHOP_TOKEN}", "check": f"{look}; ls ready"}
    site.write(".env", f"SHOP_TOKEN={token}\n")
    await start_team(site, repo)
    server.intercept = note_arguments
    work = "git switch -qc feature/x; git commit -q --allow-empty -m Empty"
    assert "remote.origin.url" in await in_clone(site, f"{look}; {work}")
    assert "closed" in await one(site, "read", path=f"{site.path}/.env")
    assert "remote.origin.url" in await pull_request(site)  # the failed check's output
    await in_clone(site, "touch ready; git add ready; git commit -qm Ready")

    server.intercept = refuse_push
    refusal = await pull_request(site)
    assert "*** may only read" in refusal and "what its `token` may do" in refusal
    server.intercept = note_arguments
    assert "Pushed" in await pull_request(site)

    server.token = "replaced"
    output = await sh(site, "git fetch; git log -1 --format=%s origin/feature/x", cwd="repos/shop")
    assert output.startswith("Ready") and "the remote refused its `token`" in output

    assert "push" in arguments
    assert token not in str((arguments, [each.results for each in site.model.asked]))
    assert token not in str(capfd.readouterr())
    files = (each for each in (site.path / ".crewgate").rglob("*") if each.is_file())
    assert not [each for each in files if token.encode() in each.read_bytes()]


async def test_a_failed_first_clone_is_not_blamed_on_paths(site, server):
    await start_team(site, {"url": f"{server.url}/shop.git", "token": "wrong"})
    read = await one(site, "read", path="repos/shop/a.txt")
    written = await one(site, "write", path="repos/shop/b.txt", content="")
    for result in (read, written):
        assert "has not been cloned" in result and "the remote refused its `token`" in result
        assert "`paths`" not in result


async def test_each_refusal_is_named_and_a_slow_download_goes_on(site, server, set_constant):
    site.path.mkdir(exist_ok=True)
    remote, released, logins = site.path.with_name("shop.git"), asyncio.Event(), []

    def mirror(**keys):
        known = {"url": f"{server.url}/shop.git", "token": server.token}
        return Mirror(site.path, "shop", Repository(**known | keys))

    async def refused(message, intercept=None, **keys):
        server.intercept = intercept
        with pytest.raises(ToolError, match=message):
            await mirror(**keys).refresh()

    async def limit(request):
        return web.Response(status=429)

    async def stall(request):
        await released.wait()

    async def redirect(request):
        raise web.HTTPFound(f"{elsewhere.url}{request.path_qs}")

    async def ask_for_login(request):
        logins.append(request.headers.get("Authorization"))
        return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})

    await refused("refused its `token`", token="wrong")
    await refused("wants a login", token=None)
    await refused("no such repository, or its `token` may not see it", url=f"{server.url}/shp.git")
    await refused("rate limit", limit)
    await refused("raise its `timeout`", stall, timeout=0.05)

    (elsewhere := LocalServer()).app.router.add_get("/{path:.*}", ask_for_login)
    (moved := LocalServer()).app.router.add_get("/{path:.*}", redirect)
    async with elsewhere, moved:
        await refused("`shop`", url=f"{moved.url}/shop.git")
    assert set(logins) == {None}

    set_constant("agents.repos.mirror.WAIT_SECONDS", 0.01)
    await refused("The download goes on", stall)
    released.set()
    await until(mirror().path.exists)

    set_constant("agents.repos.mirror.WAIT_SECONDS", 60)
    (left_by_a_power_cut := mirror().path / "refs/heads/main.lock").touch()
    os.utime(left_by_a_power_cut, (0, 0))
    commit_files(remote, "main", {"a.txt": "two\n"})
    await mirror().refresh()
    assert await mirror().commit_of("main") == git(remote, "rev-parse", "main")
