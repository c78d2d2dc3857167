"""`connect repo`, and what `check --online` tries of a repository."""

import shutil

import pytest
from aiohttp import web

from gateway.setup.repo_languages import Contents, named_hosts, toolchains
from gateway.team.folder import Folder
from gateway.team.loading import load_agents
from tests.simulators.github import TOKEN
from tests.simulators.github_pulls import FakeGitHubForge
from tests.support.git import git
from tests.support.repos import make_remote
from tests.support.wire import LocalServer, need

VENV = "python3 -m venv .venv && .venv/bin/python -m pip install"


@pytest.mark.parametrize(
    ("files", "setup", "check"),
    [
        (
            {"package.json": '{"scripts": {"test": "jest"}}', "package-lock.json": ""},
            "npm ci",
            "npm test",
        ),
        ({"package.json": "{broken", "yarn.lock": ""}, "yarn install --frozen-lockfile", ""),
        (
            {"requirements.txt": "flask", "tests/test_a.py": ""},
            f"{VENV} -r requirements.txt pytest",
            ".venv/bin/python -m pytest",
        ),
        (
            {"pyproject.toml": "[project]\noptional-dependencies.test = []", "a_test.py": ""},
            f"{VENV} -e '.[test]' pytest",
            ".venv/bin/python -m pytest",
        ),
        ({"go.mod": "", "Makefile": "test:"}, "go mod download", "go test ./..."),
        ({"pom.xml": "", "mvnw": ""}, "./mvnw -B -DskipTests package", "./mvnw -B test"),
        ({"Makefile": "all:\ncheck: all", "docs/Cargo.toml": ""}, "", "make check"),
    ],
)
def test_commands_follow_from_the_files(files, setup, check):
    (found,) = toolchains(Contents(list(files), files), lambda _: False)
    assert (found.setup, found.check) == (setup, check)


def test_hosts_are_named_without_their_logins():
    texts = {"requirements.txt": "--index-url https://me:secret@a.example:8443/simple"}
    assert named_hosts(Contents([], texts)) == ("a.example:8443",)


async def test_a_repository_is_added_and_then_tried(site, model, tmp_path):
    need(all(map(shutil.which, ("bwrap", "make", "curl"))), "bubblewrap, make and curl")
    site.configure([{"id": "dev"}])
    async with FakeGitHubForge(tmp_path, {"Makefile": "test:\n\ttrue\n"}) as forge:
        missing = await site.cli("connect", "repo", tmp_path / "nowhere")
        assert missing.code and "no such repository" in missing.err
        assert "Traceback" not in missing.err

        options = "--forge", "github", "--base-url", forge.url, "--token", "-", "--agent", "dev"
        added = await site.cli("connect", "repo", forge.remote, *options, stdin=TOKEN)
        assert "check: make test" in added.out and "FIX" not in added.out, added
        assert TOKEN not in (site.path / "crewgate.yaml").read_text() + added.out
        tried = await site.cli("check", "--online")
        assert not tried.code and "`make test` passes" in tried.out, tried

        forge.push("main", {"Makefile": f"test:\n\tcurl -sf {forge.url}\n"})
        forge.writers.clear()
        tried = await site.cli("check", "--online")
        assert tried.code and "`make test` fails" in tried.out and "may only read" in tried.out
        assert f"refused {forge.url.removeprefix('http://')}: it is not in" in tried.out


async def test_a_token_goes_only_to_the_site_that_it_was_given_for(site, tmp_path):
    logins = []

    async def want_a_login(request):
        logins.append(request.headers.get("Authorization"))
        return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})

    first, second = make_remote(site), tmp_path / "other.git"
    git(tmp_path, "clone", "-q", "--bare", first, second)
    site.configure([{"id": "dev"}])
    site.write(".env", "GITHUB_TOKEN=a\nGITEA_TOKEN=b\nREPO_SHOP_TOKEN=c\n")

    async def connect(url, *options):
        return await site.cli("connect", "repo", url, "--replace", *options)

    def token_of(name):
        token = load_agents(Folder(site.path)).config.repos[name].token
        return token and token.get_secret_value()

    await connect(first, "--name", "商店", "--token", "one")
    await connect(second, "--name", "仓库", "--token", "two")
    await connect(first, "--name", "商店", "--agent", "dev")
    assert (token_of("商店"), token_of("仓库")) == ("one", "two")
    await connect(first, "--name", "仓库")
    assert token_of("仓库") is None

    stranger = LocalServer()
    stranger.app.router.add_get("/{path:.*}", want_a_login)
    async with stranger:
        for options in (("--forge", "gitea"), ("--forge", "github", "--name", "商店")):
            refused = await connect(f"{stranger.url}/acme/shop.git", *options)
            assert refused.code and "--token -" in refused.err
    assert logins and not any(logins)
