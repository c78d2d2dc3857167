"""The payloads of the kinds of task that several packages use. See store/tasks/payloads.py."""

from dataclasses import dataclass

from crewgate.message import Address, Attachment
from store.tasks import Audience, Payload, TurnPayload


@dataclass(frozen=True, kw_only=True)
class RoutePayload(Payload):
    """Stored together with the payload of the kind that the task will become."""

    then: str  # that kind
    among: tuple[str, ...] = ()  # the agents to choose from, if one is still to be chosen
    rule: str = ""  # the binding that led here


@dataclass(frozen=True, kw_only=True)
class FetchPayload(TurnPayload):
    """For a task that fetches a message's attachments, and then becomes the turn."""

    attachments: tuple[Attachment, ...]
    fetch_with: str  # the account that received them
    has_text: bool
    before_text: int = 0  # so many of the attachments were sent before any text


@dataclass(frozen=True)
class AnswerFiles:
    """What came with a person's answer, and is still to be fetched."""

    address: Address
    message: int  # the answer's id in the transcript
    attachments: tuple[Attachment, ...]
    album: str = ""  # more of it may be on the way


@dataclass(frozen=True, kw_only=True)
class QuestionPayload(Payload, Audience):
    choices: tuple[str, ...]  # none: it takes any text
    agent: str  # who asks; none for the gateway
    whole: str = ""  # all that there is to judge, if the question's text leaves some out
    author: int | None = None  # the agent's task whose work or call is to be judged
    revisers: tuple[tuple[str, float], ...] = ()  # the ids of who chose Revise, and when
    choice: str = ""  # this and the rest are its answer
    by: str = ""
    reasons: str = ""
    files: AnswerFiles | None = None
    images: tuple[str, ...] = ()  # those of its files that are pictures, once fetched


@dataclass(frozen=True)
class Branch:
    name: str
    commit: str


@dataclass(frozen=True)
class Conflict:
    branch: Branch
    others: tuple[str, ...]  # the branches that it conflicts with
    files: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class JobPayload(Payload):
    """For a step's `check` or `run`."""

    own: bool = False  # an agent wrote the command, so it runs with only that agent's rights
    started: bool = False  # from just before a `run` starts until its end is stored
    output: str | None = None  # none if it has not run
    exit_code: int | None = None  # likewise
    failed_check: str = ""  # the repository's check, if it was that which failed
    runner: str = ""  # whose sandbox a `run` uses, instead of its agent's
    repo: str = ""  # it runs in a fresh clone of this
    merged: tuple[str, ...] = ()  # at the last of these commits, or else at the base's tip
    branches: tuple[Branch, ...] = ()  # with these merged in
    conflict: Conflict | None = None  # why they could not be
