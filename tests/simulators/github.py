"""GitHub's REST API for one repository, and the webhooks that it sends."""

import asyncio
import hashlib
import hmac
import json
import uuid
from datetime import UTC, datetime, timedelta

from aiohttp import web

from tests.payloads.github import REPOSITORY, failed_job, run_event
from tests.support.wire import LocalServer

SECRET, TOKEN = "hook-secret", "gh-token"


async def deliver(site, payload, event="workflow_run", delivery=None, secret=SECRET):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    headers = {
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": delivery or str(uuid.uuid4()),
        "X-Hub-Signature-256": "sha256="
        + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest(),
    }
    return await site.http.post("/channels/github/ci", content=body, headers=headers)


class FakeGitHub(LocalServer):
    def __init__(self):
        super().__init__()
        self.log = b"##[group]Run pytest\nE   assert 1 == 2\n##[error]Process completed with exit code 1.\n"
        self.commits = []  # newest first
        self.runs = []  # newest first
        self.log_hangs = False
        self.polls = self.lost_runners = 0
        self._storage = LocalServer()
        self._storage.app.router.add_get("/log", self._stored_log)
        self.app.middlewares.append(self._require_token)
        for path, handler in {
            "actions/runs": self._runs,
            "actions/runs/{run}": self._run,
            "actions/runs/{run}/jobs": self._jobs,
            "actions/workflows/{workflow}/runs": self._runs,
            "actions/jobs/{job}/logs": self._log,
            "commits": self._commits,
            "commits/{sha}": self._commit,
        }.items():
            self.app.router.add_get(f"/repos/{REPOSITORY}/{path}", handler)
        for path in ("/rate_limit", "/api/v3/meta"):  # the second is Enterprise Server's
            self.app.router.add_get(path, self._about)

    async def __aenter__(self):
        await self._storage.__aenter__()
        return await super().__aenter__()

    async def __aexit__(self, *_):
        await self._storage.__aexit__()
        await super().__aexit__()

    def account(self, **settings):
        return {"secret": SECRET, "token": TOKEN, "base_url": self.url} | settings

    def finish(self, number, branch, days_ago=0):
        """A run fails. Returns its webhook's payload."""
        at = datetime.now(UTC) - timedelta(days_ago)
        event = run_event(id=number, head_branch=branch, updated_at=f"{at:%Y-%m-%dT%H:%M:%SZ}")
        self.runs.insert(0, event["workflow_run"])
        return event

    def commit(self, sha, login, message, *files):
        author = {"name": login.title(), "email": f"{login}@example.com"}
        about = {
            "sha": sha,
            "author": {"login": login},
            "commit": {"author": author, "message": message},
        }
        self.commits.insert(0, about | {"files": [{"filename": name} for name in files]})

    @web.middleware
    async def _require_token(self, request, handler):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.json_response({"message": "Bad credentials"}, status=401)
        return await handler(request)

    async def _about(self, _):
        return web.json_response({})

    async def _runs(self, request):
        self.polls += "workflow" not in request.match_info
        status, size = request.query.get("status"), int(request.query.get("per_page", 30))
        runs = [run for run in self.runs if status in (None, run["status"], run["conclusion"])]
        start = (int(request.query.get("page", 1)) - 1) * size
        return web.json_response(
            {"total_count": len(runs), "workflow_runs": runs[start : start + size]}
        )

    async def _run(self, request):
        number = int(request.match_info["run"])
        listed = (run for run in self.runs if run["id"] == number)
        return web.json_response(next(listed, None) or run_event(id=number)["workflow_run"])

    async def _jobs(self, _):
        job = failed_job()
        jobs = [job | {"conclusion": "success"}, *[job | {"id": 0}] * self.lost_runners, job]
        return web.json_response({"total_count": len(jobs), "jobs": jobs})

    async def _log(self, request):
        if request.match_info["job"] == "0":
            raise web.HTTPNotFound()
        raise web.HTTPGone() if self.log is None else web.HTTPFound(f"{self._storage.url}/log")

    async def _stored_log(self, request):
        if self.log_hangs:
            await asyncio.Event().wait()
        return web.Response(
            status=400 if "Authorization" in request.headers else 200, body=self.log
        )

    async def _commits(self, _):
        return web.json_response(
            [{k: v for k, v in each.items() if k != "files"} for each in self.commits]
        )

    async def _commit(self, request):
        return web.json_response(
            next(c for c in self.commits if c["sha"] == request.match_info["sha"])
        )
