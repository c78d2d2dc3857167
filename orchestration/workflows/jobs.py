"""A step's `check` and `run`, which the gateway runs itself."""

from dataclasses import replace
from functools import partial

from agents.sandbox import shell
from agents.tools.tool import ToolContext, ToolError
from crewgate.phrases import Phrase
from orchestration.crew import Crew, Work
from orchestration.payloads import JobPayload
from store import tasks
from store.engine import Store
from store.sql import Tx
from store.tasks import Ending, Task

CHECK, COMMAND = "check", "command"  # kinds of task

_CUT_OFF = Phrase("cut off; it may or may not have taken effect", "中途被打断，不确定是否已生效")
_NO_AGENT = Phrase(
    "the agent `{agent}` is no longer in crewgate.yaml", "crewgate.yaml 中已没有成员 `{agent}`"
)
_NOT_RUN = {
    CHECK: Phrase("its check could not run: {why}", "检查无法运行：{why}"),
    COMMAND: Phrase("its command could not run: {why}", "命令无法运行：{why}"),
}
_EXITED = Phrase("exit code {code}", "退出码 {code}")


def begin_check(tx: Tx, crew: Crew, task: Task) -> Work:
    """A check changes nothing, so after a crash it simply runs again."""
    tasks.save(tx, task)
    return partial(_execute, crew, task)


def begin_command(tx: Tx, crew: Crew, task: Task) -> Work | None:
    """Records the start before the command runs, so that a crash cannot make it run twice."""
    if was_cut_off(task):
        tasks.end(tx, task, "failed", crew.say(_CUT_OFF))
        return None
    replace(JobPayload.of(task), started=True).put_in(task)
    tasks.save(tx, task)
    return partial(_execute, crew, task)


def was_cut_off(command: Task) -> bool:
    """Whether it started and never finished. Ask only when no worker holds the task."""
    return JobPayload.of(command).started


async def _execute(crew: Crew, task: Task, store: Store) -> None:
    """Only a command that ran leaves an `output`; one that could not is not the owner's fault."""
    if (agent := crew.config.by_id.get(task.agent)) is None:
        reason = crew.say(_NO_AGENT, agent=task.agent)
        return await store.retry_idempotent(_finish, task, "failed", reason)
    context = ToolContext(crew.config, crew.folder, agent, task, store)
    job = JobPayload.of(task)
    try:
        command = shell.script_for(agent, task.input) if job.own else task.input
        ran = await shell.run_command(context, command, seconds=job.timeout)
    except ToolError as error:
        return await store.retry_idempotent(
            _finish, task, "failed", crew.say(_NOT_RUN[task.kind], why=error.reason)
        )
    replace(job, output=ran.output).put_in(task)
    return await store.retry_idempotent(
        _finish, task, "failed" if ran.code else "done", crew.say(_EXITED, code=ran.code)
    )


def _finish(tx: Tx, task: Task, state: Ending, result: str) -> None:
    tasks.lanes.hold(tx, task)
    replace(JobPayload.of(task), started=False).put_in(task)
    tasks.save(tx, task)
    tasks.end(tx, task, state, result)
