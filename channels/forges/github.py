"""GitHub and GitHub Enterprise Server."""

from pydantic import BaseModel

from channels.forges.answers import CommentJson, Job, PullJson
from channels.forges.client import Dialect
from channels.forges.protocol import Check, Comment, ForgeError
from channels.forges.rest import RestForge


class _App(BaseModel):
    slug: str = ""


class _Output(BaseModel):
    title: str | None = None
    summary: str | None = None


class _CheckRun(Job):
    app: _App | None = None
    output: _Output

    def as_check(self) -> Check:
        summary = "\n".join(filter(None, (self.output.title, self.output.summary)))
        is_job = self.app and self.app.slug == "github-actions"
        return Check(self.name, self.outcome, summary, self.id if is_job else 0)


class GitHub(RestForge):
    # Later versions of the API leave out a pull request's `merge_commit_sha`.
    dialect = Dialect(
        "GitHub",
        "per_page",
        {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"},
    )
    _reads_check_runs = True

    @staticmethod
    def api_url(site: str, base_url: str) -> str:
        is_public = site.partition("://")[2].lower() in ("github.com", "www.github.com")
        return base_url or ("https://api.github.com" if is_public else f"{site}/api/v3")

    async def checks(self, commit: str) -> list[Check]:
        return [*await self._check_runs(commit), *await super().checks(commit)]

    async def merge(self, number: int, commit: str, method: str) -> None:
        path = f"/pulls/{number}/merge"
        await self._client.send(object, "PUT", path, sha=commit, merge_method=method)

    async def _check_runs(self, commit: str) -> list[Check]:
        """A token that may not read check runs may still read Actions' jobs."""
        if self._reads_check_runs:
            try:
                path = f"/commits/{commit}/check-runs"
                runs = await self._client.get_all(_CheckRun, path, "check_runs")
                return [each.as_check() for each in runs]
            except ForgeError as error:
                if error.status != 403:
                    raise
                self._reads_check_runs = False
        return [Check(job.name, job.outcome, job=job.id) for job in await self._jobs(commit)]

    async def _open_pulls(self, branch: str) -> list[PullJson]:
        return await self._pulls(branch, "open")

    async def _closed_pulls(self, branch: str) -> list[PullJson]:
        return await self._pulls(branch, "closed")

    async def _pulls(self, branch: str, state: str) -> list[PullJson]:
        head = f"{self.name.partition('/')[0]}:{branch}"
        return await self._client.get_all(PullJson, "/pulls", state=state, head=head)

    async def _issue_comments(self, number: int) -> list[CommentJson]:
        return await self._client.get_all(CommentJson, f"/issues/{number}/comments")

    async def _line_comments(self, number: int, reviews: list[CommentJson]) -> list[Comment]:
        submitted = {None, *(each.id for each in reviews)}
        return [
            each.as_comment("line", each.line or each.original_line)
            for each in await self._client.get_all(CommentJson, f"/pulls/{number}/comments")
            if each.pull_request_review_id in submitted
        ]
