"""`pull_request` and `read_branch`, and the clones that the other tools need."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from agents.repos.clone import Clone
from agents.repos.clones import prepare, prepare_clones
from agents.repos.pushing import PushResult, last_push, push
from agents.repos.reviewing import describe_branch
from agents.sandbox.host_requests import ask_collected, collecting
from agents.tools.output import cut
from agents.tools.tool import (
    Call,
    Defer,
    Result,
    Tool,
    ToolContext,
    ToolError,
    ToolOutput,
    Toolset,
    make_tool,
)
from gateway.pull_requests.opening import Pushed, note_if_merged, open_or_update

_FETCHES = re.compile(r"\bgit\b.*\b(fetch|pull|remote|ls-remote)\b", re.S)


def _clone(context: ToolContext, name: str) -> Clone:
    repos = context.agent.repos
    name = name.strip("/").removeprefix("repos/")
    if name not in repos:
        raise ToolError(f"you have no repository `{name[:80]}`. Yours: {', '.join(repos)}.")
    return Clone(context, name)


async def pull_request(context: ToolContext, repo: str, title: str, body: str = "") -> str | Defer:
    """Check and push the commits of the clone's current branch, and open or update its pull
    request. Commit first. An update without `body` keeps the description.
    """
    clone = _clone(collecting(context), repo)
    if context.agent.repos[clone.name] != "write":
        raise ToolError(f"you may only read `{clone.name}`.")
    if not (title := " ".join(title.split())):
        raise ToolError("give the pull request a title.")

    def described(done: PushResult) -> Pushed:
        return Pushed(
            repo=clone.name,
            branch=done.branch,
            base=done.base,
            commit=done.commit,
            title=title,
            body=body,
            check=clone.repo.check,
            is_incomplete=clone.state().is_incomplete,
            mention=clone.state().start_of(done.branch).mention,
        )

    await prepare(clone, commands=False)
    # Asked first: once it is merged, the branch has nothing to push, or is gone and should stay so.
    if (last := await last_push(clone)) and (
        said := await note_if_merged(context, described(last))
    ):
        return said
    try:
        done = await push(clone)
    except ToolError as error:
        if wait := await ask_collected(clone.context, str(error)):
            return wait
        raise
    await ask_collected(clone.context)
    return "\n".join((await open_or_update(context, described(done)), *done.notes))


async def read_branch(context: ToolContext, repo: str, branch: str = "") -> str:
    """A pushed branch's commits and its diff against the base. Without `branch`, lists them."""
    return cut(context, await describe_branch(_clone(context, repo), branch))


class RepoTools(Toolset):
    def __init__(self) -> None:
        self._reading = [make_tool(read_branch, "group:repo", repeatable=True)]
        self._writing = [make_tool(pull_request, "group:repo", repeatable=True), *self._reading]

    async def tools(self, context: ToolContext) -> Sequence[Tool]:
        if not (repos := context.agent.repos):
            return ()
        return self._writing if "write" in repos.values() else self._reading

    async def brief(self, context: ToolContext, offered: Collection[str]) -> str:
        if not (agent := context.agent).repos:
            return ""
        lines = []
        for name, access in agent.repos.items():
            repo, how = context.config.repos[name], "read-only " * (access == "read")
            line = f"repos/{name} is your {how}git clone of `{name}`."
            if repo.setup and (agent.runtime or "exec" in offered):
                line += f" `{repo.setup}` is run in it for you."
            if access == "write" and "pull_request" in offered:
                line += f" Commit on a branch named like {', '.join(repo.branches)}."
                line += f" `{repo.check}` must pass on a fresh clone." * bool(repo.check)
            lines.append(line)
        lines.append("Follow a clone's AGENTS.md if it has one. origin/* has all pushed branches.")
        if "pull_request" in offered:
            lines.append("`git fetch` works, but only `pull_request` can push.")
        if agent.runtime:  # a coding agent opens the files with tools of its own
            lines += map(str, await prepare_clones(context))
        return "\n".join(lines)

    async def run_call(
        self, context: ToolContext, tool: Tool, arguments: dict[str, Any], run: Call
    ) -> Result:
        """Clones are made here, so that a turn that only talks waits for none."""
        command = str(arguments.get("command") or "") if tool.group == "group:runtime" else ""
        if not context.agent.repos or not (command or tool.group == "group:fs"):
            return await run()
        context = collecting(context)
        faults = await prepare_clones(context, bool(command), fetch=bool(_FETCHES.search(command)))
        notes = "".join(f"\n[{fault}]" for fault in faults)
        if wait := await ask_collected(context, notes and f"Your command was not run.{notes}"):
            return wait
        try:
            result = await run()
        except ToolError as error:
            raise (ToolError(f"{error}{notes}") if notes else error) from None
        if isinstance(result, ToolOutput):
            return replace(result, text=result.text + notes)
        return result + notes if isinstance(result, str) else result
