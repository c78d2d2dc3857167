"""The stored state of a run: its input, and the progress of each step."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import TypeAdapter

from crewgate.errors import NotFoundError
from crewgate.message import Address
from crewgate.phrases import Reason
from orchestration.payloads import Branch
from orchestration.workflows.graph import Graph, graph_of, reach
from store import runs, tasks
from store.sql import Tx

Status = Literal["pending", "in_progress", "completed", "failed"]
# In "decide" a person gives the verdict. In "rerun" they say whether to repeat a cut-off command.
# In "resolve" the author of a branch resolves its conflict.
Phase = Literal["work", "check", "approve", "decide", "run", "rerun", "merge", "resolve"]
Waiver = Literal["completed", "skipped"]
StepEnding = Literal["", "stopped", "rejected"]


@dataclass(frozen=True)
class Cause:
    """Who changes a run, and why."""

    by: str = "The operator"
    reason: str = ""


@dataclass(frozen=True)
class SendBack:
    """Why a step is done again, for people. Agents are told by its `note` and `again`."""

    by: str  # the step that sent work back; none if it was reset
    step: str  # the one that was sent back: this step, or one before it
    reasons: str = ""  # kept only on that one


@dataclass(frozen=True)
class Change:
    at: float
    by: str
    stage: str  # none for the goal
    key: str  # as in STATUS.yaml, or "added" or "removed"
    was: str
    now: str
    reason: str


@dataclass(frozen=True)
class Correction:
    """Messages joined one of a board's tasks. Their text is in its journal."""

    at: float
    work: int
    message: int  # the task of the first


@dataclass
class RunInput:
    input: str = ""
    trigger: Any = None
    started_by: str = ""  # operator, chat, cron, webhook, file, or the id of an agent
    deliver_to: Address | None = None  # for approvals and failures, if not its own chat
    changeable: tuple[str, ...] = ()  # a board's stages that an agent made, and so may remake
    checkers: dict[str, str] = field(default_factory=dict)  # by stage, who wrote its check
    changes: list[Change] = field(default_factory=list)  # to a board, oldest first
    corrections: list[Correction] = field(default_factory=list)  # likewise

    @property
    def is_unattended(self) -> bool:
        return self.started_by in ("cron", "webhook", "file")


@dataclass
class StepProgress:
    """One step. Its work has parts: one for each agent or item."""

    status: Status = "pending"
    phase: Phase = "work"
    called_by: str | None = None  # the step that passed control to it
    sources: list[str] = field(default_factory=list)  # the steps whose outputs it follows
    note: str = ""  # why it was sent back
    images: list[str] = field(default_factory=list)  # from the person who sent work back
    again: str = ""  # why it was reset, by itself or with a step before it
    sent_back: SendBack | None = None
    outdated: list[str] = field(default_factory=list)  # the parts that missed a change
    only: list[str] = field(default_factory=list)  # the parts that were sent back, if not all
    todo: list[str] = field(default_factory=list)
    open: dict[str, int] = field(default_factory=dict)  # by part, the task at work on it
    parts: dict[str, int] = field(default_factory=dict)  # by part, the task with its result
    attempts: dict[str, list[int]] = field(default_factory=dict)  # by part, those unfinished
    text: str = ""  # the output of a step that has no parts
    remark: str = ""  # a person's `note` in STATUS.yaml
    waived: Waiver | None = None  # set by a person early; the step passes when its turn comes
    command: int | None = None  # the task of its `run`, until it is known how that went
    merged: dict[str, list[str]] = field(default_factory=dict)  # commits, by repository
    branches: list[Branch] = field(default_factory=list)  # unmerged, that its commands stand on
    judged: list[str] = field(default_factory=list)  # the branches' commits when it began to judge
    verdict: str = ""
    nothing_to_do: bool = False  # as its agents said
    has_worked: bool = False  # in a round that was completed
    error: str = ""
    ending: StepEnding = ""  # of a failed step in which nothing went wrong
    failed_job: int | None = None  # the task of its last `check` or `run`, if that failed
    failed_at: float = 0
    round: int = 0
    loops: int = 0
    failed_checks: int = 0
    unclear: int = 0
    since: float = 0  # when this round began
    reported: bool = False  # as stalled


GIVEN = TypeAdapter(RunInput)
_PROGRESS = TypeAdapter(dict[str, StepProgress])


class Run:
    def __init__(self, tx: Tx, row: runs.RunRow) -> None:
        self.row, self.key, self.name = row, row.key, row.name
        self.is_board: bool = row.kind == runs.PROJECT
        self.steps = defaultdict(StepProgress, _PROGRESS.validate_json(row.progress))
        task = tasks.get(tx, row.task)
        assert task
        self.task = task
        if not self.is_open:
            for step in self.steps.values():
                if step.status == "in_progress":  # no task is at work, whatever was stored
                    step.ending = step.ending if step.error else "stopped"
                    step.status, step.error = "failed", step.error or "stopped"

    @classmethod
    def held(cls, tx: Tx, key: str) -> "Run":
        """Load the run with its room locked, in order to change it."""
        return cls._found(tx, runs.hold(tx, key), key)

    @classmethod
    def read(cls, tx: Tx, key: str) -> "Run":
        return cls._found(tx, runs.get(tx, key), key)

    @classmethod
    def _found(cls, tx: Tx, row: runs.RunRow | None, key: str) -> "Run":
        if row is None:
            raise NotFoundError(Reason(f"There is no run `{key}`.", f"没有运行记录 `{key}`。"))
        return cls(tx, row)

    @cached_property
    def graph(self) -> Graph:
        return graph_of(self.row.definition)

    @cached_property
    def given(self) -> RunInput:
        return GIVEN.validate_json(self.row.given)

    @property
    def is_open(self) -> bool:
        return self.task.state in tasks.OPEN

    @property
    def title(self) -> str:
        return self.name if self.is_board else self.graph.workflow.name or self.name

    @property
    def chats(self) -> list[Address]:
        return list(filter(None, (self.task.origin.address, self.given.deliver_to)))

    def _is_unblocked(self, name: str) -> bool:
        step, caller = self.graph.steps[name], self.steps[name].called_by
        return all(each == caller or self._has_passed(each) for each in step.blocked_by or ())

    def ready(self) -> list[str]:
        due = [
            name
            for name, step in self.graph.steps.items()
            if (progress := self.steps[name]).status == "pending"
            and (progress.called_by is not None or self.graph.starts_without_caller(step))
            and self._is_unblocked(name)
        ]
        return [name for name in due if not self._awaits_a_branch(name, due)]

    def _awaits_a_branch(self, name: str, due: list[str]) -> bool:
        """Where branches meet by `next`, the step runs once, after all that are under way."""
        if self.graph.steps[name].blocked_by is not None or not self.steps[name].called_by:
            return False
        busy = (n for n, each in self.steps.items() if each.status in ("in_progress", "failed"))
        return name in reach(self.graph.forward, {*due, *busy} - {name})

    def save(self, tx: Tx) -> None:
        progress = _PROGRESS.dump_json(dict(self.steps), exclude_defaults=True).decode()
        runs.save(tx, self.key, self.task.id, progress)
        if self.is_board:
            runs.mark_stale(tx, self.key)

    def save_definition(self, tx: Tx) -> None:
        given = GIVEN.dump_json(self.given).decode()
        runs.redefine(tx, self.key, self.graph.workflow.as_json(), given)

    def _has_passed(self, name: str) -> bool:
        progress = self.steps[name]
        return progress.status == "completed" and self.graph.passes(
            self.graph.steps[name], progress.verdict
        )
