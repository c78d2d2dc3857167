"""The calls that GitHub and Gitea have in common."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self
from urllib.parse import quote

from pydantic import SecretStr

from channels.forges.answers import (
    OUTCOMES,
    CommentJson,
    FileJson,
    Job,
    PermissionJson,
    PullJson,
    RepositoryJson,
    RunJson,
    StatusJson,
)
from channels.forges.client import Client, Dialect
from channels.forges.protocol import Check, Comment, ForgeError, Pull, Repository
from channels.github.logs import LogCutter


class RestForge(ABC):
    dialect: ClassVar[Dialect]

    def __init__(self, api: str, name: str, token: SecretStr | None) -> None:
        self.name, self._client = name, Client(self.dialect, api, name, token)

    @staticmethod
    @abstractmethod
    def api_url(site: str, base_url: str) -> str: ...

    @abstractmethod
    async def merge(self, number: int, commit: str, method: str) -> None: ...

    @abstractmethod
    async def _open_pulls(self, branch: str) -> list[PullJson]:
        """At least those of this branch."""

    @abstractmethod
    async def _closed_pulls(self, branch: str) -> list[PullJson]:
        """The latest of this branch, even if it has been deleted."""

    @abstractmethod
    async def _issue_comments(self, number: int) -> list[CommentJson]: ...

    @abstractmethod
    async def _line_comments(self, number: int, reviews: list[CommentJson]) -> list[Comment]: ...

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._client.close()

    async def repository(self) -> Repository:
        found = await self._client.get(RepositoryJson, "")
        return Repository(found.default_branch, found.permissions.push)

    async def open_or_update(
        self, branch: str, base: str, title: str, body: str, *, only: int | None = None
    ) -> Pull:
        send = self._client.send
        if not (number := await self._find(branch)):
            try:
                new = {"head": branch, "base": base, "title": title, "body": body}
                return (await send(PullJson, "POST", "/pulls", **new)).as_pull()
            except ForgeError as error:  # an earlier request may have got through meanwhile
                if error.status not in (409, 422) or not (number := await self._find(branch)):
                    raise
        if only not in (None, number):
            return await self.pull(number)
        changes = {"title": title} | ({"body": body} if body else {})
        return (await send(PullJson, "PATCH", f"/pulls/{number}", **changes)).as_pull()

    async def last_merged(self, branch: str, base: str) -> Pull | None:
        closed = await self._closed_pulls(branch)
        numbers = [each.number for each in closed if each.merged_at and each.base.ref == base]
        return await self.pull(max(numbers)) if numbers else None

    async def pull(self, number: int) -> Pull:
        return (await self._client.get(PullJson, f"/pulls/{number}")).as_pull()

    async def files(self, number: int) -> list[str]:
        return [
            f.filename for f in await self._client.get(list[FileJson], f"/pulls/{number}/files")
        ]

    async def comments(self, number: int) -> list[Comment]:
        reviews = await self._client.get_all(CommentJson, f"/pulls/{number}/reviews")
        reviews = [each for each in reviews if each.state not in ("PENDING", "REQUEST_REVIEW")]
        return [
            *(each.as_comment("review") for each in reviews),
            *await self._line_comments(number, reviews),
            *(each.as_comment("comment") for each in await self._issue_comments(number)),
        ]

    async def comment(self, number: int, text: str) -> None:
        await self._client.send(object, "POST", f"/issues/{number}/comments", body=text)

    async def checks(self, commit: str) -> list[Check]:
        statuses = await self._client.get_all(StatusJson, f"/commits/{commit}/status", "statuses")
        return [
            Check(each.context, OUTCOMES.get(each.state, "pending"), each.description or "")
            for each in statuses
        ]

    async def log(self, commit: str, check: Check) -> str:
        if not check.job:
            return ""
        cutter = LogCutter()
        await self._client.stream(f"/actions/jobs/{check.job}/logs", cutter.feed)
        return cutter.excerpt().text

    async def may_write(self, login: str) -> bool:
        path = f"/collaborators/{quote(login, safe='')}/permission"
        try:
            found = await self._client.get(PermissionJson, path)
        except ForgeError as error:
            if error.status == 404:  # not a user, such as an app
                return False
            raise
        return found.permission in ("write", "admin", "owner")

    async def _find(self, branch: str) -> int | None:
        """A fork may have a branch of the same name."""
        pulls = (each for each in await self._open_pulls(branch) if each.head.ref == branch)
        for each in pulls:
            if each.head.repo and each.base.repo and each.head.repo.id == each.base.repo.id:
                return each.number
        return None

    async def _jobs(self, commit: str) -> list[Job]:
        get_all = self._client.get_all
        return [
            job
            for run in await get_all(RunJson, "/actions/runs", "workflow_runs", head_sha=commit)
            for job in await get_all(Job, f"/actions/runs/{run.id}/jobs", "jobs")
        ]
