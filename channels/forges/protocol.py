"""What the gateway asks of a forge, and the answers, which are the same for every forge."""

from dataclasses import dataclass
from typing import Literal, Protocol, Self

from crewgate.errors import CrewgateError
from crewgate.phrases import Reason

Outcome = Literal["pending", "passed", "failed"]
Verdict = Literal["", "approved", "changes requested", "dismissed"]


class ForgeError(CrewgateError):
    """`wait` is set if asking again later may help: the seconds that the forge asked for, or 0."""

    def __init__(self, reason: Reason, *, status: int = 0, wait: float | None = None) -> None:
        super().__init__(reason)
        self.status, self.wait = status, wait


@dataclass(frozen=True)
class Repository:
    default_branch: str
    can_push: bool  # the token's owner


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    title: str
    state: Literal["open", "merged", "closed"]
    commit: str
    base: str
    may_conflict: bool  # also while the forge is still checking
    file_count: int
    additions: int
    deletions: int
    merged_commit: str
    merged_by: str
    merged_at: float


@dataclass(frozen=True)
class Comment:
    """A review, a comment on a line, or one on the whole pull request."""

    id: str  # unique among the three
    author: str
    text: str
    verdict: Verdict = ""
    path: str = ""
    line: int = 0
    commit: str = ""  # that a review was given on


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    summary: str = ""
    job: int = 0  # whose log the forge keeps


class Forge(Protocol):
    """One repository. Each method may raise `ForgeError`."""

    name: str  # owner/name

    async def repository(self) -> Repository: ...

    async def open_or_update(
        self, branch: str, base: str, title: str, body: str, *, only: int | None = None
    ) -> Pull:
        """The branch's open pull request is updated, so repeating this makes no second one.

        An empty `body` leaves its description as it is. With `only`, a pull request of any other
        number is returned unchanged.
        """

    async def last_merged(self, branch: str, base: str) -> Pull | None:
        """The branch's latest pull request that was merged into that base."""

    async def pull(self, number: int) -> Pull: ...

    async def files(self, number: int) -> list[str]:
        """The first few that it changes."""

    async def comments(self, number: int) -> list[Comment]:
        """All that have been submitted. Reviews are in the order in which they were given."""

    async def comment(self, number: int, text: str) -> None: ...

    async def checks(self, commit: str) -> list[Check]: ...

    async def log(self, commit: str, check: Check) -> str:
        """The telling part of a failed check's log; empty if the forge keeps none."""

    async def may_write(self, login: str) -> bool: ...

    async def merge(self, number: int, commit: str, method: str) -> None:
        """The forge refuses unless `commit` is still the head."""

    async def close(self) -> None: ...

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...
