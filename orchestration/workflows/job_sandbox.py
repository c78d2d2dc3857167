"""Where a step's `check` and `run` run: an agent's sandbox or a runner's, and perhaps a fresh clone."""

import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TypeVar

from agents.repos.config import as_script
from agents.sandbox import shell
from agents.tools.tool import ToolContext, ToolError
from crewgate.phrases import Reason
from orchestration.crew import Crew
from orchestration.payloads import Branch, Conflict, JobPayload
from store.engine import Store
from store.tasks import Task

T = TypeVar("T")
RunCommand = Callable[[str], Awaitable[shell.CommandResult]]


class Conflicting(Exception):
    def __init__(self, conflict: Conflict) -> None:
        self.conflict = conflict


async def find_merge(crew: Crew, job: JobPayload) -> tuple[str, tuple[Branch, ...]]:
    """The base's tip, and the job's branches that it lacks. Raises as `job_sandbox` does."""
    from agents.repos.mirror import Mirror
    from orchestration.workflows.step_commits import newest, unmerged

    mirror = Mirror(crew.folder, job.repo, _named(crew.config.repos, job.repo))
    tip = await newest(mirror, ())
    return tip, _unless_conflict(await unmerged(mirror, tip, job.branches))


@asynccontextmanager
async def job_sandbox(
    crew: Crew, task: Task, store: Store, refused_hosts: list[str] | None
) -> AsyncIterator[RunCommand]:
    """Raises `ToolError`, or `Conflicting` if the job's branches do not go together.

    With a list for `refused_hosts`, asking an admin about them is left to the caller.
    """
    job, config = JobPayload.of(task), crew.config
    if job.runner:
        agent = _named(config.runners, job.runner).as_agent(job.runner)
        # Not the run's own folder, in which agents could leave a file for the command to use.
        task = replace(task, agent=agent.id, origin=replace(task.origin, scope=agent.id))
    else:
        agent = _named(config.by_id, task.agent)
    context = ToolContext(config, crew.folder, agent, task, store, refused_hosts=refused_hosts)
    if job.repo:
        from agents.repos.fresh import fresh_clone
        from agents.repos.mirror import Mirror
        from orchestration.workflows.step_commits import combined, newest

        mirror = Mirror(crew.folder, job.repo, _named(config.repos, job.repo))
        start = await newest(mirror, job.merged)
        commit = _unless_conflict(await combined(mirror, start, job.branches))
        team = f"export CREWGATE_TEAM={shlex.quote(str(crew.folder.resolve()))}; "
        # A runner gets nothing that was installed in an agent's sandbox.
        async with fresh_clone(
            context, job.repo, commit, keep_paths=True, setup=not job.runner
        ) as clone:
            yield lambda command: clone.run(team + command, seconds=job.timeout)
        return
    if agent.repos:
        from agents.repos.clones import require_clones

        await require_clones(context)
    yield lambda command: shell.run_command(
        context,
        as_script(shell.script_for(agent, command)) if job.own else command,
        seconds=job.timeout,
    )


def _unless_conflict(found: T | Conflict) -> T:
    if isinstance(found, Conflict):
        raise Conflicting(found)
    return found


def _named(known: Mapping[str, T], name: str) -> T:
    if name not in known:
        raise ToolError(
            Reason(f"`{name}` is no longer in crewgate.yaml", f"crewgate.yaml 中已没有 `{name}`")
        )
    return known[name]
