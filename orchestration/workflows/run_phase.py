"""The last phase of a step: its `run` command, which a crash never repeats unasked."""

from agents.repos.config import as_script
from crewgate.errors import TaskFailed
from crewgate.phrases import Phrase, Reason
from orchestration.payloads import JobPayload, QuestionPayload
from orchestration.verdicts import APPROVED, REJECTED
from orchestration.workflows import jobs, references
from orchestration.workflows.jobs import COMMAND
from orchestration.workflows.step_tasks import StepTasks, why_ended
from store import tasks
from store.tasks import Task

_SKIP = "SKIP"
_COMMAND_FAILED = Phrase("`{command}`: {why}. {output}", "`{command}`：{why}。{output}")
_CUT_OFF = Phrase(
    "The command of `{step}` was cut off, and may or may not have taken effect. "
    "Find out which. Then approve to run it again, choose SKIP to go on without running it, "
    "or reject to fail the step.",
    "`{step}` 的命令被中断，可能已生效，也可能没有。"
    "请先核实。批准则再执行一次，选 SKIP 则不再执行并继续，拒绝则该步骤失败。",
)


class RunPhase:
    """Its methods return and raise as those of `StepRunner` do."""

    def __init__(self, step_tasks: StepTasks) -> None:
        self._tasks, self._step, self._progress = step_tasks, step_tasks.step, step_tasks.progress

    def start(self) -> str | None:
        """Start a passing step's `run`. If the last try was cut off, ask a person first."""
        step, progress = self._step, self._progress
        if not (step.run and self._tasks.run.graph.passes(step, progress.verdict)):
            return progress.verdict
        last = tasks.get(self._tasks.tx, progress.command) if progress.command else None
        if last and jobs.was_cut_off(last):
            text = self._tasks.crew.say(_CUT_OFF, step=step.id)
            return self._tasks.ask("rerun", text, [APPROVED, _SKIP, REJECTED])
        command = references.fill_command(as_script(step.run), self._tasks.outputs.lookup)
        task = self._tasks.start_job(COMMAND, command, runner=step.runner)
        progress.command = task.id
        return self._tasks.wait("run", task)

    def on_ended(self, command: Task) -> str | None:
        if jobs.was_cut_off(command):
            return self.start()
        output = JobPayload.of(command).output or ""
        if command.state != "done":
            shown = self._tasks.outputs.shown(self._step.run)
            raise TaskFailed(
                _COMMAND_FAILED.reason(
                    command=shown, why=why_ended(command), output=Reason.quoted(output[-300:])
                )
            )
        if self._step.kind == "run":
            self._progress.text = output
        return self._progress.verdict

    def on_rerun_decision(self, question: Task) -> str | None:
        answer = QuestionPayload.of(question)
        if answer.choice == REJECTED:
            raise TaskFailed(
                Reason(
                    f"its command was cut off, and {answer.by} chose not to run it again",
                    f"命令中途被打断，{answer.by} 选择不再重新运行",
                )
            )
        self._progress.command = None
        return self._progress.verdict if answer.choice == _SKIP else self.start()
