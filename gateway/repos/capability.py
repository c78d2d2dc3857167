"""Clones for the agents that have `repos`, and their tools."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from agents.files import rules
from agents.files.policy import split_entry
from agents.files.rules import PathAccess
from agents.tools.tool import Toolset
from agents.tools.toolbox import allows
from crewgate.phrases import Reason
from crewgate.schema import Invalid
from gateway.core.capability import Capability
from gateway.team.loading import CurrentTeam, Team
from orchestration.crew import Crew


class Repos(Capability):
    def __init__(self, current: CurrentTeam) -> None:
        self._current = current

    @classmethod
    def load(cls, team: Team) -> None:
        for name, repo in team.config.repos.items():
            from agents.repos.remote import local_path

            path = local_path(team.crew.folder, repo)
            if path and (entry := _writable_entry(team, path)):
                message = Reason(
                    f"agents may write `{entry}`, so they could move its branches and have its "
                    "hooks run unconfined. Move the repository, or close it in `paths`",
                    f"成员可以写入 `{entry}`，因此能改动它的分支，并让它的钩子在沙箱之外运行。"
                    "请移走该仓库，或在 `paths` 中关闭它",
                )
                raise Invalid(message, "repos", name, "url")

    @classmethod
    def faults(cls, team: Team) -> Iterator[str]:
        if team.config.repos:
            from agents.repos.git import why_git_is_unfit

            if why := why_git_is_unfit():
                yield f"repos: {why}"

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        for agent in team.config.agents:
            commits = agent.runtime or allows(agent, "exec") or allows(agent, "process")
            if "write" in agent.repos.values() and not commits:
                yield f"{agent.id}: may write a repository, but cannot commit without `exec`."

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        if not crew.config.repos:
            return ()
        from gateway.repos.tools import RepoTools

        return [RepoTools()]

    async def close(self) -> None:
        if (team := self._current.team).config.repos:
            from agents.repos.mirror import end_downloads

            await end_downloads(team.crew.folder)


def _writable_entry(team: Team, remote: Path) -> str:
    """An entry of `paths` by which some agent could change a remote's refs, hooks or settings."""
    inner = remote / ".git" if (remote / ".git").exists() else remote
    for agent in team.config.agents:
        entries = {}
        for text, how in {"projects/*": "write", **agent.paths}.items():
            base, rest = split_entry(team.crew.folder, text)
            entries[text] = rules.entry(base.resolve(), rest, PathAccess[how.upper()])
        is_open = rules.decide(entries.values(), inner.parts) is PathAccess.WRITE
        for text, rule in entries.items():
            reaches = is_open or len(rule.segments) > len(inner.parts)
            if rule.access is PathAccess.WRITE and reaches and rule.leads_to(inner.parts):
                return text
    return ""
