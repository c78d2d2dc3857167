"""Advances a run. Each advance is one transaction, so no finished step runs twice."""

from collections.abc import Callable
from dataclasses import replace

from crewgate.errors import CrewgateError, NotFoundError, TaskFailed
from crewgate.literal_markdown import inline_code
from crewgate.phrases import Phrase, Reason
from crewgate.schema import nearest
from orchestration.crew import Crew
from orchestration.payloads import JobPayload
from orchestration.verdicts import REJECTED, first_line
from orchestration.workflows import changes
from orchestration.workflows.definition import COMPLETE, Step
from orchestration.workflows.graph import Graph, reach
from orchestration.workflows.jobs import CHECK, COMMAND
from orchestration.workflows.judging_again import first_outdated
from orchestration.workflows.notices import Notices
from orchestration.workflows.outputs import Outputs
from orchestration.workflows.references import as_text
from orchestration.workflows.state import (
    GIVEN,
    Cause,
    Run,
    RunInput,
    SendBack,
    StepProgress,
    Waiver,
)
from orchestration.workflows.steps import REFUSED, StepRunner
from orchestration.workflows.views import open_below
from store import allowances, runs, tasks
from store.sql import Tx
from store.tasks import RUN, Ending, NewTask, Origin, RunPayload, Task

Move = Callable[[StepRunner], str | None]

_LONGEST_REASON = 2000
_ENDED = Phrase("{title} has ended: `{step}` was refused.", "{title} 已结束：`{step}` 被拒绝。")
_CHANGED = Phrase(
    "{branch} has changed since `{step}` began", "{branch} 在 `{step}` 开始之后有了改动"
)
_AGAIN = Phrase(
    "{title}: {why}, so that step and those after it are done again. Wait with any merge.",
    "{title}：{why}，因此该步骤及其后的步骤将重做。请先不要合并。",
)


def add_run(
    tx: Tx,
    crew: Crew,
    graph: Graph,
    name: str,
    origin: Origin,
    given: RunInput,
    *,
    kind: str = runs.WORKFLOW,
    request: str = "",
) -> Run:
    """Store a run with its own copy of the definition. A worker then starts it."""
    request = request or tasks.new_id()
    key = tasks.new_id() if runs.get(tx, request) else request
    project = f"project:{name}" if kind == runs.PROJECT else f"run:{key}"
    origin = replace(origin, project=project, chain=(), depth=0)
    turns = crew.config.limits.turns_per_request  # for changes that its own steps make to it
    task = _add_task(tx, origin, key, given.input, turns, request, tasks.new_id())
    stored = {"definition": graph.workflow.as_json(), "given": GIVEN.dump_json(given).decode()}
    runs.add(tx, key=key, kind=kind, name=name, room=task.room, task=task.id, **stored)
    return Run.held(tx, key)


def _add_task(
    tx: Tx, origin: Origin, key: str, text: str, turns: int, request: str, allowance: str
) -> Task:
    what: NewTask = {"kind": RUN, "input": text, "payload": RunPayload(run=key)}
    return tasks.start(tx, origin, turns=turns, request=request, allowance=allowance, **what)


def advance(tx: Tx, crew: Crew, task: Task) -> None:
    """The handler of a run's task."""
    Engine(tx, crew, Run.held(tx, RunPayload.of(task).run)).advance()


def retry(tx: Tx, crew: Crew, key: str, step: str | None = None, cause: Cause | None = None) -> Run:
    """Go on with what failed, was stopped or is paused; or do the named step again."""
    engine = Engine(tx, crew, run := Run.held(tx, key))
    if step is not None and step not in run.graph.steps:
        raise NotFoundError(
            Reason(f"There is no step `{step}`. ", f"没有步骤 `{step}`。")
            + nearest(step, run.graph.steps)
        )
    paused = [each for each in open_below(tx, run.task) if each.waits_for == "allowance"]
    failed = [name for name in run.graph.steps if run.steps[name].status == "failed"]
    if not (step or paused or failed or run.task.state in ("failed", "stopped")):
        raise CrewgateError(
            Reason(
                f"Nothing in {run.title} has failed or is paused.",
                f"{run.title} 没有失败或暂停的步骤。",
            )
        )
    allowances.refill(tx, paused, crew.config.limits.turns_per_request)
    cause = cause or Cause()
    for name in [step] if step else failed:
        if run.is_board:
            changes.record(tx, run, cause, name, "status", now="pending")
        engine.redo(name, cause)
    run.save_definition(tx)
    engine.reopen()
    engine.advance()
    return Run.held(tx, key)


def cancel(tx: Tx, key: str) -> None:
    if not (run := Run.held(tx, key)).is_open:
        raise CrewgateError(
            Reason(f"Run {key} has already ended ({run.task.state}).", f"运行 {key} 已经结束。")
        )
    tasks.stop(tx, run.task)


def _note_how_it_ended(progress: StepProgress, child: Task) -> None:
    if child.kind in (CHECK, COMMAND):
        has_failed = child.state == "failed" and JobPayload.of(child).output is not None
        progress.failed_job = child.id if has_failed else None
    if child.state != "done" and not progress.error:
        progress.ending = "stopped" if child.state == "stopped" else ""


class Engine:
    def __init__(self, tx: Tx, crew: Crew, run: Run) -> None:
        self._tx, self._crew, self.run = tx, crew, run
        self._notices, self._outputs = Notices(tx, crew, run), Outputs(tx, run)
        self._ending: tuple[Ending, str] | None = None

    def advance(self) -> None:
        tx, run = self._tx, self.run
        if run.is_open:
            for child in tasks.collect(tx, run.task):
                self._on_child_ended(child)
            while not self._ending and (outdated := first_outdated(tx, run)):
                self._judge_again(*outdated)
            while not self._ending and (ready := [run.graph.steps[n] for n in run.ready()]):
                self._notices.started([each for each in ready if not run.steps[each.id].waived])
                for step in ready:
                    if not self._ending and run.steps[step.id].status == "pending":
                        self._begin(step)
            self._wait_or_end()
        run.save(tx)
        if run.is_board:
            self._notices.show_card()

    def reopen(self) -> None:
        """A run that has ended goes on under a new task."""
        if not self.run.is_open:
            run, old = self.run, self.run.task
            run.task = _add_task(
                self._tx, old.origin, run.key, old.input, 0, old.request, old.allowance
            )

    def redo(self, name: str, cause: Cause) -> None:
        """A failed step goes on from where it was; any other starts over, with all that follows."""
        step, progress = self.run.graph.steps[name], self.run.steps[name]
        if progress.since or progress.status == "completed" or name in self.run.ready():
            self.reopen()
        progress.loops = progress.failed_checks = progress.unclear = 0
        progress.waived, why = None, changes.because(cause.reason)
        if progress.status == "failed" and not progress.since:  # marked so before it had begun
            progress.status, progress.error = "pending", ""
        elif progress.status == "failed":
            progress.again = (
                f"[{cause.by} has you try again. It had ended: {progress.error}]\n{why}"
            )
            if cause.reason and progress.phase != "work":  # only more work can act on a reason
                self.outdate(name)
            self._notices.started([step])
            self._mark_started(progress)
            self._move(step, StepRunner.resume)
        elif progress.status != "pending":
            self._rewind(name, f"{cause.by} reset `{name}`", why, SendBack("", name, cause.reason))
            progress.called_by, progress.again = "", f"[{cause.by} reset this: do it again]\n{why}"

    def outdate(self, name: str) -> None:
        """When a step that has failed or was stopped goes on, its agents work again."""
        if self.run.graph.steps[name].agent:
            progress = self.run.steps[name]
            unanswered = progress.open if progress.phase == "work" else ()
            progress.outdated = list(dict.fromkeys([*progress.parts, *unanswered]))

    def tell(self, name: str, news: str, *, with_task: bool) -> None:
        """Give a change to a step that is under way."""
        self.outdate(name)
        self._move(self.run.graph.steps[name], lambda it: it.tell(news, with_task=with_task))

    def verify(self, name: str) -> None:
        """Treat the step's work as done, and go on to its check and approval."""
        self.reopen()
        self.stop_step(name)
        self._mark_started(self.run.steps[name])
        self._move(self.run.graph.steps[name], StepRunner.verify)

    def waive(self, name: str, word: Waiver) -> None:
        """Pass the step for the operator, without its check. Earlier steps must still run."""
        self.stop_step(name)
        progress = self.run.steps[name]
        if progress.since:
            self.reopen()
            self._complete_as_waived(self.run.graph.steps[name])
        else:
            progress.status, progress.error, progress.waived = "pending", "", word

    def mark_failed(self, name: str, author: str | None) -> None:
        """The chat is told if an agent did this, but not if the operator did."""
        self.stop_step(name)
        progress, reason = self.run.steps[name], Reason("marked as failed", "被标记为失败")
        if author:
            who = self._crew.config.label_of(author)
            reason = Reason(f"marked as failed by {who}", f"被 {who} 标记为失败")
            self._notices.failed(self.run.graph.steps[name], reason)
        progress.status, progress.phase, progress.error = "failed", "work", self._crew.say(reason)
        progress.waived, progress.failed_at, progress.ending = None, self._tx.now, ""

    def stop_step(self, name: str) -> None:
        progress = self.run.steps[name]
        self._stop_tasks(progress)
        progress.open, progress.todo = {}, []

    def _stop_tasks(self, progress: StepProgress) -> None:
        for child in progress.open.values():
            if task := tasks.get(self._tx, child):
                tasks.stop(self._tx, task)

    def _on_child_ended(self, child: Task) -> None:
        """Once the run is ending, a child stays with its step, where a retry finds it."""
        for name, progress in self.run.steps.items():
            for part, task in progress.open.items():
                if task == child.id and progress.status == "in_progress" and not self._ending:
                    step = self.run.graph.steps[name]
                    _note_how_it_ended(progress, child)
                    return self._move(step, lambda it: it.on_part_ended(part, child))  # noqa: B023
        return None

    def _begin(self, step: Step) -> None:
        progress = self.run.steps[step.id]
        if progress.open:  # the run ended over it
            self._mark_started(progress)
            return self._move(step, StepRunner.resume)
        met = () if progress.round else self._branches_into(step)
        sources = (*(step.blocked_by or ()), *met, progress.called_by)
        is_reset = step.blocked_by is None and not progress.called_by
        if not (progress.round and (progress.note or is_reset)):  # else it follows the same work
            progress.sources = list(dict.fromkeys(filter(None, sources)))
        progress.round += 1
        self._mark_started(progress)
        return (
            self._complete_as_waived(step)
            if progress.waived
            else self._move(step, StepRunner.begin)
        )

    def _complete_as_waived(self, step: Step) -> None:
        progress = self.run.steps[step.id]
        progress.error, progress.waived, progress.command = "", None, None
        progress.nothing_to_do, progress.failed_job, progress.judged = False, None, []
        self._complete(step, self.run.graph.passing_verdict(step))

    def _branches_into(self, step: Step) -> list[str]:
        graph = self.run.graph
        return [
            name
            for name, progress in self.run.steps.items()
            if progress.status == "completed"
            and graph.target(graph.steps[name], progress.verdict) == step.id
        ]

    def _mark_started(self, progress: StepProgress) -> None:
        progress.status, progress.called_by, progress.error = "in_progress", None, ""
        progress.since, progress.reported, progress.failed_at = self._tx.steady, False, 0
        progress.ending = ""

    def _move(self, step: Step, move: Move) -> None:
        try:
            verdict = move(StepRunner(self._tx, self._crew, self.run, step, self._outputs))
        except TaskFailed as error:
            progress = self.run.steps[step.id]
            progress.status, progress.error = "failed", self._notices.failed(step, error.reason)
            progress.failed_at = self._tx.now
            return
        if verdict is not None:
            self._notices.post_results(step)
            self._complete(step, verdict)

    def _complete(self, step: Step, verdict: str) -> None:
        graph, progress = self.run.graph, self.run.steps[step.id]
        branches = graph.branches[step.id]
        progress.status, progress.verdict, progress.note = "completed", verdict, ""
        progress.again, progress.outdated, progress.sent_back = "", [], None
        progress.has_worked |= bool(progress.parts) and not progress.nothing_to_do
        if verdict == REFUSED or (verdict == REJECTED and verdict not in branches):
            by_person = progress.phase in ("approve", "decide") or not step.agent
            reasons = progress.text if by_person else self._outputs.excerpt(step.id, 300)
            progress.status, progress.error, progress.verdict = "failed", reasons, ""
            progress.ending = "rejected"
            self._ending = "stopped", f"{step.id}: {reasons}"
            return self._notices.alert(self._crew.say(_ENDED, title=self.run.title, step=step.id))
        target = graph.target(step, verdict)
        if target == COMPLETE and self.run.is_board and graph.goes_on_past_end(step, verdict):
            target = ""  # stages were added after its template's last
        if target == COMPLETE:
            self._ending = "done", self._outputs.text_of([step.id])
        elif (step.id, verdict) in graph.loops:
            self._send_back(step, target)
        elif target:
            following = self.run.steps[target]
            if following.status in ("pending", "failed"):  # else a person has gone ahead
                following.status, following.called_by = "pending", step.id
        if (step.id, verdict) not in graph.loops:
            progress.loops = 0
        return None

    def _send_back(self, reviewer: Step, target: str) -> None:
        progress, back = self.run.steps[reviewer.id], self.run.steps[target]
        replies = [self._outputs.of_part(reviewer.id, part) for part in progress.parts]
        images: list[str] = []
        reasons = as_text(self._outputs.of(reviewer.id))
        if progress.phase in ("approve", "decide"):  # a person had the last word
            replies, images = [progress.text], progress.images
            reasons = progress.text if reviewer.approve else f"{reasons}\n\n{progress.text}"
        because, sent_back = (
            f"`{reviewer.id}` sent `{target}` back",
            SendBack(reviewer.id, target, reasons),
        )
        self._rewind(target, because, reasons[:_LONGEST_REASON], sent_back)
        back.again = progress.again = ""
        back.images = images
        back.called_by, back.note = reviewer.id, f"[Sent back by {reviewer.id}]\n{reasons}"
        names = self._crew.router.names
        back.only = [each.id for text in replies for each in names.mentioned_in(first_line(text))]

    def _judge_again(self, name: str, branch: str) -> None:
        """What is merged must be what was tested and reviewed."""
        why, say = _CHANGED.reason(branch=inline_code(branch), step=name), self._crew.say
        self._rewind(name, str(why), "Judge the branch as it is now.", SendBack("", name, say(why)))
        self.run.steps[name].called_by = ""
        self._notices.alert(say(_AGAIN, title=self.run.title, why=why))

    def _rewind(self, name: str, because: str, reasons: str, sent_back: SendBack) -> None:
        """Reset the step and all that follow it, since their work is out of date."""
        for each in reach(self.run.graph.forward, [name]):
            self.stop_step(each)
            progress = self.run.steps[each]
            if progress.round:
                progress.again = f"[To be done again, because {because}]\n{reasons}"
                progress.sent_back = sent_back if each == name else replace(sent_back, reasons="")
            progress.status, progress.called_by, progress.error = "pending", None, ""
            progress.since = 0

    def _wait_or_end(self) -> None:
        tx, run = self._tx, self.run
        if not self._ending and any(each.status == "in_progress" for each in run.steps.values()):
            return tasks.wait(tx, run.task, "any child")
        failed = [f"{name}: {p.error}" for name, p in run.steps.items() if p.status == "failed"]
        state, result = self._ending or ("done", self._result())
        if failed and state == "done":
            state, result = "failed", "; ".join(failed)
        for progress in run.steps.values():
            if progress.status == "in_progress":
                self._stop_tasks(progress)  # it keeps them, for a retry to take what had finished
                progress.status = "pending"
                progress.called_by, progress.since = "", 0
        if state == "done":
            self._notices.finished(result)
        tasks.end(tx, run.task, state, result)
        run.task.state, run.task.result = state, result
        return None

    def _result(self) -> str:
        """The output of the last completed step of each branch."""
        done = [name for name in self.run.graph.steps if self.run.steps[name].status == "completed"]
        finished, forward = set(done), self.run.graph.forward
        return self._outputs.text_of(name for name in done if forward[name].isdisjoint(finished))
