"""A real Gitea with one repository, boss/shop. `boss` owns it, `bot` may write, `guest` may read."""

import asyncio
import os
import shutil

import httpx
import pytest

from tests.support.git import commit_files, git
from tests.support.wire import free_port, until

REPOSITORY = "boss/shop"
_SETTINGS = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
"""
_PASSWORD = "made-up-pass-1"


class Gitea:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.remote = f"{self.url}/{REPOSITORY}.git"
        self.tokens = {}
        self._http = httpx.AsyncClient(base_url=f"{self.url}/api/v1", trust_env=False, timeout=60)

    def repo_config(self, **settings):
        """An entry of `repos`, with the bot's token."""
        known = {"url": self.remote, "forge": "gitea", "token": self.tokens["bot"]}
        return known | {"poll_every": 0.5} | settings

    def remote_as(self, user):
        return self.remote.replace("://", f"://{user}:{self.tokens[user]}@")

    def commit(self, branch, files, message="A change", start="main", user="boss"):
        """A person pushes these files. Returns the commit."""
        return commit_files(self.remote_as(user), branch, files, message, start)

    def head(self, branch):
        return git(self._folder, "ls-remote", self.remote_as("boss"), f"refs/heads/{branch}")[:40]

    async def api(self, method, path, user="boss", **body):
        """`path` is below the repository, unless it starts with a slash."""
        response = await self._http.request(
            method,
            path if path.startswith("/") else f"/repos/{REPOSITORY}/{path}",
            json=body or None,
            auth=(user, self.tokens.get(user, _PASSWORD)),
        )
        assert response.is_success, (response.status_code, response.text)
        return response.json() if response.content else None

    async def pulls(self):
        return await self.api("GET", "pulls?state=all")

    async def review(self, number, body, event="REQUEST_CHANGES", lines=(), user="boss"):
        """`lines` holds a path, a line number and a text for each line comment."""
        comments = [{"path": p, "new_position": n, "body": text} for p, n, text in lines]
        path = f"pulls/{number}/reviews"
        return await self.api("POST", path, user, body=body, event=event, comments=comments)

    async def merge(self, number, how="merge"):
        """A person merges, once Gitea has worked out that they can. Returns the new commit."""

        async def merged():
            path, boss = f"/repos/{REPOSITORY}/pulls/{number}/merge", ("boss", self.tokens["boss"])
            return (await self._http.post(path, json={"Do": how}, auth=boss)).is_success

        await until(merged)
        return (await self.api("GET", f"pulls/{number}"))["merge_commit_sha"]

    async def start(self):
        settings = self._folder / "custom" / "conf" / "app.ini"
        settings.parent.mkdir(parents=True)
        settings.write_text(_SETTINGS.format(port=self._port))
        boss = ("--username", "boss", "--password", _PASSWORD, "--email", "boss@example.invalid")
        for command in (("migrate",), ("admin", "user", "create", "--admin", *boss)):
            assert not await (await self._run(*command)).wait(), self._log.read_text()
        self._process = await self._run("web")
        await until(self._is_up)
        for user in ("boss", "bot", "guest"):
            if user != "boss":
                account = {"username": user, "email": f"{user}@example.invalid"}
                account |= {"password": _PASSWORD, "must_change_password": False}
                await self.api("POST", "/admin/users", **account)
            made = await self.api("POST", f"/users/{user}/tokens", user, name="t", scopes=["all"])
            self.tokens[user] = made["sha1"]
        shop = {"name": "shop", "private": True, "auto_init": True, "default_branch": "main"}
        await self.api("POST", "/user/repos", **shop)
        await self.api("PUT", "collaborators/bot", permission="write")
        await self.api("PUT", "collaborators/guest", permission="read")

    async def stop(self):
        await self._http.aclose()
        if (process := getattr(self, "_process", None)) and process.returncode is None:
            process.kill()
            await process.wait()

    @property
    def _log(self):
        return self._folder / "gitea.log"

    async def _run(self, *arguments):
        env = os.environ | dict.fromkeys(("GITEA_WORK_DIR", "HOME"), str(self._folder))
        with self._log.open("ab") as log:
            return await asyncio.create_subprocess_exec(
                "gitea", *arguments, env=env, cwd=self._folder, stdout=log, stderr=log
            )

    async def _is_up(self):
        assert self._process.returncode is None, self._log.read_text()
        try:
            return (await self._http.get("/version")).is_success
        except httpx.TransportError:
            return False


@pytest.fixture
async def gitea(tmp_path):
    if not shutil.which("gitea"):
        pytest.exit("needs gitea on the PATH: install it, for one from conda-forge", 1)
    server = Gitea(tmp_path / "gitea")
    try:
        await server.start()
        yield server
    finally:
        await server.stop()
