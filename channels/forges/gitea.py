"""Gitea."""

import asyncio
from dataclasses import replace

from pydantic import BaseModel

from channels.forges.answers import CommentJson, PullJson, User
from channels.forges.client import PAGE, Dialect
from channels.forges.protocol import Check, Comment, ForgeError, Pull
from channels.forges.rest import RestForge
from crewgate.phrases import Phrase

_PAUSES = (1, 2, 2)
_CANNOT_TELL = Phrase(
    "Gitea tells only an admin of {name} who may write to it: make the `token`'s owner one",
    "Gitea 只向 {name} 的管理员透露谁有写权限：请把 `token` 的所有者设为该仓库的管理员",
)


class _Team(BaseModel):
    permission: str
    units_map: dict[str, str] | None = None

    @property
    def writes_code(self) -> bool:
        code = (self.units_map or {}).get("repo.code")
        return self.permission in ("admin", "owner") or code in ("write", "admin", "owner")


class _Commit(BaseModel):
    sha: str


class _GitRef(BaseModel):
    object: _Commit


class Gitea(RestForge):
    # Any page may be short: a server can set a lower limit, and drops others' drafts from a page.
    dialect = Dialect("Gitea", "limit", {"Accept": "application/json"}, least_page=1)

    @staticmethod
    def api_url(site: str, base_url: str) -> str:
        return (base_url or site).removesuffix("/api/v1") + "/api/v1"

    async def pull(self, number: int) -> Pull:
        """Gitea names the branch's head of today, even if it was pushed after the merge."""
        pull = await super().pull(number)
        if pull.state != "merged":
            return pull
        refs = await self._client.get(list[_GitRef], f"/git/refs/pull/{number}/head")
        return replace(pull, commit=refs[0].object.sha) if refs else pull

    async def log(self, commit: str, check: Check) -> str:
        """Gitea Actions names a job's status "workflow / job (event)". Only admins list jobs."""
        if " / " not in check.name:
            return ""
        failed = (job for job in await self._jobs(commit) if job.outcome == "failed")
        job = next((job.id for job in failed if f" / {job.name} (" in check.name), 0)
        return await super().log(commit, replace(check, job=job))

    async def may_write(self, login: str) -> bool:
        """Only an admin may ask outright. Others learn it from who can be assigned."""
        try:
            return await super().may_write(login)
        except ForgeError as error:
            if error.status != 403:
                raise
        assignees = await self._client.get(list[User], "/assignees")
        if all(each.login.lower() != login.lower() for each in assignees):
            return False
        if not all(team.writes_code for team in await self._teams()):  # its members are listed too
            raise ForgeError(_CANNOT_TELL.reason(name=self.name))
        return True

    async def merge(self, number: int, commit: str, method: str) -> None:
        """After a push, Gitea refuses with 405 for a moment, as it does for a protected branch."""
        path = f"/pulls/{number}/merge"
        for pause in (*_PAUSES, None):
            try:
                await self._client.send(object, "POST", path, Do=method, head_commit_id=commit)
                return
            except ForgeError as error:
                if error.status != 405 or pause is None:
                    raise
                await asyncio.sleep(pause)

    async def _teams(self) -> list[_Team]:
        try:
            return await self._client.get(list[_Team], "/teams")
        except ForgeError as error:
            if error.status == 405:  # a person owns the repository
                return []
            raise

    async def _open_pulls(self, branch: str) -> list[PullJson]:
        return await self._client.get_all(PullJson, "/pulls", state="open")

    async def _closed_pulls(self, branch: str) -> list[PullJson]:
        latest = await self._client.get(
            list[PullJson], "/pulls", state="closed", sort="recentupdate", limit=PAGE
        )
        return [each for each in latest if each.head.label == branch]

    async def _issue_comments(self, number: int) -> list[CommentJson]:
        return await self._client.get(list[CommentJson], f"/issues/{number}/comments")  # one page

    async def _line_comments(self, number: int, reviews: list[CommentJson]) -> list[Comment]:
        paths = (f"/pulls/{number}/reviews/{r.id}/comments" for r in reviews if r.comments_count)
        return [
            each.as_comment("line", each.position or each.original_position)
            for path in paths
            for each in await self._client.get(list[CommentJson], path)
        ]
