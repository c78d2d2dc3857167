"""GitHub's pull requests, reviews, checks and merges, over a bare repository on disk."""

import hashlib
import itertools
import json
from dataclasses import dataclass, field
from subprocess import CalledProcessError

from aiohttp import web

from tests.simulators.github import REPOSITORY, TOKEN, FakeGitHub
from tests.simulators.github_schemas import VERSION, checked, reply
from tests.support.git import commit_files, git


@dataclass
class FakePull:
    number: int
    branch: str
    base: str
    title: str
    body: str
    state: str = "open"
    last_head: str = ""  # once it is no longer open, or while the forge has yet to notice a push
    merged_commit: str | None = None
    merged_by: str | None = None
    reviews: list = field(default_factory=list)
    line_comments: list = field(default_factory=list)
    comments: list = field(default_factory=list)


def _refusal(status, message, **more):
    return web.json_response({"message": message, **more}, status=status)


def _page(request, items):
    size = int(request.query.get("per_page", 30))
    return items[(int(request.query.get("page", 1)) - 1) * size :][:size]


class FakeGitHubForge(FakeGitHub):
    """The token is `bot`'s. `main` starts with `files`. Leaving it fails if a schema was broken."""

    def __init__(self, folder, files=None):
        super().__init__()
        self.remote = folder / f"{REPOSITORY}.git"
        self.remote.mkdir(parents=True)
        git(self.remote, "init", "-q", "--bare", "-b", "main")
        self.push("main", files or {"README.md": "A shop\n"})
        self.pulls, self.check_runs = [], {}
        self.writers = {"bot", "ann"}
        self.protection = ""  # why `main` takes no merge
        self.is_checking = False  # it has yet to work out whether branches conflict
        self.limited_for = 0  # the next request is told to wait so many seconds
        self.loses_next_answer = False  # the next change is made, and then answered with 502
        self.answered = []  # each request's method, path and status
        self._ids, self._faults, self._compared = itertools.count(100), [], {}
        self.app.middlewares.append(self._serve)
        for route, handler in {
            "GET ": self._repository,
            "GET /pulls": self._list,
            "POST /pulls": self._create,
            "GET /pulls/{number}": self._get,
            "PATCH /pulls/{number}": self._update,
            "GET /pulls/{number}/files": self._files,
            "GET /pulls/{number}/reviews": self._lister("reviews"),
            "GET /pulls/{number}/comments": self._lister("line_comments"),
            "PUT /pulls/{number}/merge": self._merge,
            "GET /issues/{number}/comments": self._lister("comments"),
            "POST /issues/{number}/comments": self._comment,
            "GET /commits/{sha}/check-runs": self._check_runs,
            "GET /commits/{sha}/status": self._status,
            "GET /collaborators/{login}/permission": self._permission,
        }.items():
            method, path = route.split(" ")
            self.app.router.add_route(method, f"/repos/{REPOSITORY}{path}", handler)

    async def __aexit__(self, *_):
        await super().__aexit__()
        assert not self._faults, self._faults

    def repo_config(self, **settings):
        """An entry of `repos`."""
        known = {"url": str(self.remote), "forge": "github", "base_url": self.url, "token": TOKEN}
        return known | settings

    def push(self, branch, files, message="A change"):
        """A person pushes these files. Returns the commit."""
        return commit_files(self.remote, branch, files, message)

    def commit(self, *about):
        super().commit(*about)
        files = [reply("DiffEntry", **each) for each in self.commits[0]["files"]]
        self.commits[0] = reply("Commit", **self.commits[0] | {"files": files})

    def head(self, branch):
        return (self.remote / "refs" / "heads" / branch).read_text().strip()

    def review(self, number, login, body, state="CHANGES_REQUESTED", lines=()):
        """`lines` holds a path, a line number and a text for each line comment."""
        pull, review, user = self.pulls[number - 1], next(self._ids), {"login": login}
        about = {"id": review, "user": user, "commit_id": self.head(pull.branch)}
        pull.reviews.append(reply("PullRequestReview", body=body, state=state, **about))
        for path, line, text in lines:
            about = {"id": next(self._ids), "pull_request_review_id": review, "user": user}
            comment = reply("PullRequestReviewComment", path=path, line=line, body=text, **about)
            pull.line_comments.append(comment)

    def comment(self, number, login, body):
        comment = reply("IssueComment", id=next(self._ids), user={"login": login}, body=body)
        self.pulls[number - 1].comments.append(comment)
        return comment

    def finish_check(self, commit, name, conclusion):
        """A job of Actions, whose log is `log`. With no conclusion it is still running."""
        status = "completed" if conclusion else "in_progress"
        about = {"head_sha": commit, "app": {"slug": "github-actions"}, "status": status}
        run = reply("CheckRun", id=next(self._ids), name=name, conclusion=conclusion, **about)
        self.check_runs.setdefault(commit, {})[name] = run

    def merge(self, number, login="ann", squash=False):
        """Returns the new commit."""
        pull = self.pulls[number - 1]
        parents = ("-p", self.head(pull.base), "-p", self.head(pull.branch))[: 2 if squash else 4]
        commit = git(self.remote, "commit-tree", self._compare(pull)[0], *parents, "-m", "Merge")
        self.close(number)
        git(self.remote, "update-ref", f"refs/heads/{pull.base}", commit)
        pull.merged_commit, pull.merged_by = commit, login
        return commit

    def close(self, number):
        pull = self.pulls[number - 1]
        pull.state, pull.last_head = "closed", self.head(pull.branch)

    @web.middleware
    async def _serve(self, request, handler):
        if self.limited_for:
            response = _refusal(403, "You have exceeded a secondary rate limit.")
            response.headers["retry-after"], self.limited_for = str(self.limited_for), 0
        else:
            try:
                response = await handler(request)
            except ValueError as error:
                self._faults.append(f"{request.method} {request.path}: {error}")
                raise
        if request.method != "GET" and self.loses_next_answer:
            response, self.loses_next_answer = _refusal(502, "Bad Gateway"), False
        if request.method == "GET" and response.status == 200:
            tag = f'W/"{hashlib.sha256(response.body).hexdigest()}"'
            if request.headers.get("If-None-Match") == tag:
                response = web.Response(status=304)
            response.headers["ETag"] = tag
        self.answered.append((request.method, request.path, response.status))
        return response

    async def _jobs(self, request):
        found = json.loads((await super()._jobs(request)).body)
        found["jobs"] = [reply("Job", **job) for job in found["jobs"]]
        return web.json_response(checked("ReposOwnerRepoActionsRunsRunIdJobsGetResponse200", found))

    async def _runs(self, request):
        found = json.loads((await super()._runs(request)).body)
        found["workflow_runs"] = [reply("WorkflowRun", **run) for run in found["workflow_runs"]]
        return web.json_response(checked("ReposOwnerRepoActionsRunsGetResponse200", found))

    def _pull(self, request):
        if not 0 < (number := int(request.match_info["number"])) <= len(self.pulls):
            raise web.HTTPNotFound()
        return self.pulls[number - 1]

    async def _body(self, request, schema):
        if request.headers.get("X-GitHub-Api-Version") != VERSION:
            raise ValueError("another version of the API was asked for")
        return checked(schema, await request.json())

    def _compare(self, pull):
        """The merged tree, or None for a conflict; and each file's additions, deletions and name."""
        base = f"{pull.merged_commit}^" if pull.merged_commit else self.head(pull.base)
        if (ends := (base, pull.last_head or self.head(pull.branch))) not in self._compared:
            try:
                tree = git(self.remote, "merge-tree", "--write-tree", *ends)
            except CalledProcessError:
                tree = None
            changes = git(self.remote, "diff", "--numstat", "...".join(ends)).splitlines()
            self._compared[ends] = tree, [line.split("\t") for line in changes]
        return self._compared[ends]

    def _json(self, pull, schema="PullRequest"):
        fields = {
            "number": pull.number,
            "html_url": f"https://github.example/{REPOSITORY}/pull/{pull.number}",
            "title": pull.title,
            "body": pull.body,
            "state": pull.state,
            "head": {"ref": pull.branch, "sha": pull.last_head or self.head(pull.branch)},
            "base": {"ref": pull.base, "sha": self.head(pull.base)},
            "merge_commit_sha": pull.merged_commit,
            "merged_at": pull.merged_commit and f"2026-01-01T00:{pull.number:02}:00Z",
        }
        for end in ("head", "base"):
            fields[end]["repo"] = {"full_name": REPOSITORY}
        if schema == "PullRequest":
            tree, changes = self._compare(pull)
            is_known = pull.state == "open" and not self.is_checking
            fields |= {
                "merged": bool(pull.merged_commit),
                "merged_by": pull.merged_by and {"login": pull.merged_by},
                "mergeable": bool(tree) if is_known else None,
                "changed_files": len(changes),
                "additions": sum(int(each[0]) for each in changes),
                "deletions": sum(int(each[1]) for each in changes),
            }
        return reply(schema, **fields)

    def _open(self, branch):
        return [each for each in self.pulls if (each.state, each.branch) == ("open", branch)]

    async def _repository(self, _):
        rights = {"admin": False, "push": "bot" in self.writers, "pull": True}
        return web.json_response(reply("FullRepository", default_branch="main", permissions=rights))

    async def _list(self, request):
        branch = request.query["head"].removeprefix(f"{REPOSITORY.split('/')[0]}:")
        found = [p for p in self.pulls if (p.state, p.branch) == (request.query["state"], branch)]
        return web.json_response([self._json(each, "PullRequestSimple") for each in found])

    async def _create(self, request):
        new = await self._body(request, "ReposOwnerRepoPullsPostBody")
        branch, base = new["head"], new["base"]
        problem = self._open(branch) and f"A pull request already exists for {branch}."
        if not git(self.remote, "rev-list", f"{base}..{branch}"):
            problem = f"No commits between {base} and {branch}"
        if problem:
            return _refusal(
                422, "Validation Failed", errors=[{"code": "custom", "message": problem}]
            )
        self.pulls.append(FakePull(len(self.pulls) + 1, branch, base, new["title"], new["body"]))
        return web.json_response(self._json(self.pulls[-1]), status=201)

    async def _get(self, request):
        return web.json_response(self._json(self._pull(request)))

    async def _update(self, request):
        changes = await self._body(request, "ReposOwnerRepoPullsPullNumberPatchBody")
        vars(self._pull(request)).update(changes)
        return await self._get(request)

    async def _files(self, request):
        changes = _page(request, self._compare(self._pull(request))[1])
        return web.json_response([reply("DiffEntry", filename=each[2]) for each in changes])

    def _lister(self, name):
        async def handler(request):
            return web.json_response(_page(request, getattr(self._pull(request), name)))

        return handler

    async def _comment(self, request):
        new = await self._body(request, "ReposOwnerRepoIssuesIssueNumberCommentsPostBody")
        comment = self.comment(self._pull(request).number, "bot", new["body"])
        return web.json_response(comment, status=201)

    async def _merge(self, request):
        pull = self._pull(request)
        asked = await self._body(request, "ReposOwnerRepoPullsPullNumberMergePutBody")
        if self.protection or pull.state != "open" or not self._compare(pull)[0]:
            return _refusal(405, self.protection or "Pull Request is not mergeable")
        if asked.get("sha") not in (None, self.head(pull.branch)):
            return _refusal(409, "Head branch was modified. Review and try the merge again.")
        commit = self.merge(pull.number, "bot")
        return web.json_response(reply("PullRequestMergeResult", sha=commit, merged=True))

    async def _check_runs(self, request):
        runs = list(self.check_runs.get(request.match_info["sha"], {}).values())
        listed = {"total_count": len(runs), "check_runs": _page(request, runs)}
        return web.json_response(checked("ReposOwnerRepoCommitsRefCheckRunsGetResponse200", listed))

    async def _status(self, _):
        return web.json_response(reply("CombinedCommitStatus", state="pending", total_count=0))

    async def _permission(self, request):
        permission = "write" if request.match_info["login"] in self.writers else "read"
        return web.json_response(reply("RepositoryCollaboratorPermission", permission=permission))
