"""A step's `check` and `run`, which the gateway runs itself."""

from dataclasses import replace
from functools import partial

from agents.repos.config import as_script
from agents.sandbox import host_requests
from agents.sandbox.shell import CommandResult
from agents.tools.tool import ToolError
from crewgate.phrases import Phrase
from orchestration.config import CrewConfig
from orchestration.crew import Crew, Work
from orchestration.payloads import JobPayload
from orchestration.workflows.job_sandbox import Conflicting, find_merge, job_sandbox
from store import tasks
from store.engine import Store
from store.sql import Tx
from store.tasks import Ending, Task

# Kinds of task. The last looks whether branches are in the base of a repository with no forge.
JOBS = CHECK, COMMAND, FIND_MERGE = "check", "command", "find merge"

_CUT_OFF = Phrase("cut off; it may or may not have taken effect", "中途被打断，不确定是否已生效")
_NOT_RUN = {
    CHECK: Phrase("its check could not run: {why}", "检查无法运行：{why}"),
    COMMAND: Phrase("its command could not run: {why}", "命令无法运行：{why}"),
    FIND_MERGE: Phrase("the repository could not be read: {why}", "无法读取仓库：{why}"),
}
_CONFLICTS = Phrase("`{branch}` has a conflict", "`{branch}` 有冲突")
_EXITED = Phrase("exit code {code}", "退出码 {code}")


def begin_check(tx: Tx, crew: Crew, task: Task) -> Work:
    """A check changes nothing, so after a crash it simply runs again."""
    tasks.save(tx, task)
    return partial(_execute, crew, task)


def begin_command(tx: Tx, crew: Crew, task: Task) -> Work | None:
    if was_cut_off(task):
        tasks.end(tx, task, "failed", crew.say(_CUT_OFF))
        return None
    return begin_check(tx, crew, task)


def was_cut_off(command: Task) -> bool:
    """Whether it started and never finished. Ask only when no worker holds the task."""
    return JobPayload.of(command).started


def checks_of(config: CrewConfig, repo: str, check: str) -> list[str]:
    """A step on a repository must pass the repository's check, and then its own."""
    repository = config.repos.get(repo)
    return list(filter(None, (repository.check if repository else "", check)))


async def _execute(crew: Crew, task: Task, store: Store) -> None:
    """Only a command that ran leaves an `output`; one that could not is not the owner's fault."""
    job = JobPayload.of(task)
    state: Ending = "failed"
    refused: list[str] = []
    try:
        if task.kind == FIND_MERGE:
            result, lacking = await find_merge(crew, job)
            replace(job, branches=lacking).put_in(task)
            state = "done"
        else:
            command, ran = await _run(crew, task, store, refused if task.kind == CHECK else None)
            runner = crew.config.runners.get(job.runner)
            output = runner.masked(ran.output) if runner else ran.output
            failed_check = command if ran.code and command != task.input else ""
            replace(job, output=output, exit_code=ran.code, failed_check=failed_check).put_in(task)
            state, result = "failed" if ran.code else "done", crew.say(_EXITED, code=ran.code)
    except Conflicting as error:
        replace(job, conflict=error.conflict).put_in(task)
        result = crew.say(_CONFLICTS, branch=error.conflict.branch.name)
    except ToolError as error:
        result = crew.say(_NOT_RUN[task.kind], why=error.reason)
    # The work is not at fault, so a check runs again once an admin has answered. A `run` may not.
    if (
        state == "failed"
        and refused
        and await store.run(host_requests.wait_for_admin, task, refused)
    ):
        return
    for host in refused if state == "done" else ():
        await store.run(host_requests.ask, task, host)
    await store.retry_idempotent(_finish, task, state, result)


async def _run(
    crew: Crew, task: Task, store: Store, refused: list[str] | None
) -> tuple[str, CommandResult]:
    """The last command that ran, and its result."""
    job = JobPayload.of(task)
    async with job_sandbox(crew, task, store, refused) as run:
        if task.kind == COMMAND:  # as late as can be: a crash while the clone is made costs nothing
            await store.retry_idempotent(_mark_started, task)
            return task.input, await run(task.input)
        command, ran = "", CommandResult(0, "")
        for command in checks_of(crew.config, job.repo, task.input):
            script = command if command == task.input else as_script(command)
            if (ran := await run(script)).code:
                break
        return command, ran


def _mark_started(tx: Tx, task: Task) -> None:
    """Recorded before the command runs, so that a crash cannot make it run twice."""
    held = tasks.held(tx, task)
    replace(JobPayload.of(held), started=True).put_in(held)
    tasks.save(tx, held)


def _finish(tx: Tx, task: Task, state: Ending, result: str) -> None:
    tasks.lanes.hold(tx, task)
    replace(JobPayload.of(task), started=False).put_in(task)
    tasks.save(tx, task)
    tasks.end(tx, task, state, result)
