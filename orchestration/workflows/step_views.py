"""A step as people and programs see it: each agent's or item's answer, and what went wrong."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, Field

from crewgate.errors import TaskFailed
from orchestration.payloads import JobPayload
from orchestration.workflows.definition import StepKind
from orchestration.workflows.jobs import CHECK
from orchestration.workflows.outputs import Outputs
from orchestration.workflows.references import as_text
from orchestration.workflows.state import Run, SendBack, StepEnding
from store import tasks
from store.sql import Tx

StepStatus = Literal["pending", "in_progress", "waiting", "completed", "failed", "skipped"]
PartStatus = Literal["pending", "in_progress", "completed", "failed", "stopped"]

_LONGEST_OUTPUT = 4000  # in the view of a whole run
_PARTS_IN_BRIEF = 20
_PARTS_ON_A_PAGE = 50
_LONGEST_ITEM = 200
_ENDED: dict[str, PartStatus] = {"done": "completed", "failed": "failed", "stopped": "stopped"}


class PartView(BaseModel):
    agent: str
    number: int | None = Field(description="Of its item in a `for_each`, from 1.")
    item: str = Field(description="The start of that item.")
    status: PartStatus
    error: str
    output: str
    left_out: int = Field(description="How many characters `output` lacks.")
    is_outdated: bool = Field(description="`output` is an earlier round's, and no longer counts.")
    task: int | None


class FailedCommand(BaseModel):
    kind: Literal["check", "run"]
    command: str
    exit_code: int | None
    output: str
    left_out: int = Field(description="How many characters `output` lacks at its start.")


class StepView(BaseModel):
    id: str
    kind: StepKind
    agents: list[str]
    status: StepStatus
    ending: StepEnding = Field(
        description="Set if its status is `failed` because a person chose so."
    )
    blocked_by: list[str]
    round: int
    verdict: str
    error: str
    output: str = Field(description="The start of all that it has made in this round.")
    is_shortened: bool = Field(description="`output` leaves something out.")
    parts: list[PartView] = Field(description="One for each agent or item.")
    part_count: int
    failed_command: FailedCommand | None
    sent_back: SendBack | None = Field(description="Why it is done again.")
    tasks: list[int]


class StepViewer:
    def __init__(self, tx: Tx, run: Run, outputs: Outputs, name: str, status: StepStatus) -> None:
        self._tx, self._run, self._outputs, self._status = tx, run, outputs, status
        self._step, self._progress = run.graph.steps[name], run.steps[name]
        progress = self._progress
        self._open = progress.open if progress.phase == "work" else {}
        is_rewound = progress.status == "pending" and not progress.open
        again = {*self._open, *progress.todo}
        self._current = set() if is_rewound else progress.parts.keys() - again
        begun = again | progress.parts.keys()
        if self._step.for_each is None:
            self._parts = [agent for agent in self._step.agent if agent in begun]
        else:
            self._parts = sorted(begun, key=int)

    def in_brief(self) -> StepView:
        """The first parts and the first that failed, each with the start of its answer."""
        first, rest = self._parts[:_PARTS_IN_BRIEF], self._parts[_PARTS_IN_BRIEF:]
        failed = [part for part in rest if part in self._progress.attempts]
        return self._view([*first, *failed[:_PARTS_IN_BRIEF]], _LONGEST_OUTPUT)

    def in_full(self, skip: int) -> StepView:
        """A page of its parts, with nothing cut from them."""
        return self._view(self._parts[skip : skip + _PARTS_ON_A_PAGE], None)

    def _view(self, parts: Sequence[str], most: int | None) -> StepView:
        step, progress = self._step, self._progress
        if step.agent:
            most_joined = _LONGEST_OUTPUT if len(self._parts) > 1 else most
            enough = most_joined and most_joined + 1
            output = self._outputs.excerpt(step.id, enough, self._current) if self._current else ""
        else:
            most_joined, output = most, progress.text if progress.status == "completed" else ""
        return StepView(
            id=step.id,
            kind=step.kind,
            agents=list(step.agent),
            status=self._status,
            ending=progress.ending if self._status == "failed" else "",
            blocked_by=list(step.blocked_by or ()),
            round=progress.round,
            verdict="" if progress.status == "pending" else progress.verdict,
            error=progress.error,
            output=(shown := output[:most_joined]),
            is_shortened=len(shown) < len(output),
            parts=[self._part(part, most) for part in parts],
            part_count=len(self._parts),
            failed_command=self._failed_command(most),
            sent_back=None if self._status == "skipped" else progress.sent_back,
            tasks=sorted({*progress.parts.values(), *progress.open.values()}),
        )

    def _part(self, part: str, most: int | None) -> PartView:
        step, progress = self._step, self._progress
        is_current = part in self._current
        answer = self._outputs.of_part(step.id, part) if part in progress.parts else ""
        status: PartStatus = "completed" if is_current else "pending"
        latest = self._open.get(part) or next(reversed(progress.attempts.get(part, ())), None)
        error = ""
        if task := tasks.get(self._tx, latest) if latest and not is_current else None:
            status = _ENDED.get(task.state, "in_progress")
            if status == "completed":  # and the run has yet to take it up
                answer, is_current = task.result or "", True
            error = task.result or "" if status == "failed" else ""
        is_item = step.for_each is not None
        return PartView(
            agent=step.agent[0] if is_item else part,
            number=int(part) + 1 if is_item else None,
            item=as_text(self._item(int(part)))[:_LONGEST_ITEM] if is_item else "",
            status=status,
            error=error,
            output=(shown := answer[:most]),
            left_out=len(answer) - len(shown),
            is_outdated=bool(answer) and not is_current,
            task=task.id if task else progress.parts.get(part),
        )

    def _item(self, index: int) -> Any:
        """None once the step is to be done again: its list may have changed."""
        if self._progress.status != "pending":
            with suppress(TaskFailed, IndexError):
                return self._outputs.items(self._step)[index]
        return None

    def _failed_command(self, most: int | None) -> FailedCommand | None:
        step, number = self._step, self._progress.failed_job
        if not (task := tasks.get(self._tx, number) if number else None):
            return None
        job, is_check = JobPayload.of(task), task.kind == CHECK
        output = job.output or ""
        return FailedCommand(
            kind="check" if is_check else "run",
            command=job.failed_check or self._outputs.shown(step.check if is_check else step.run),
            exit_code=job.exit_code,
            output=(shown := output[-most:] if most else output),
            left_out=len(output) - len(shown),
        )
