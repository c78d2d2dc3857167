"""An agent's `paths` and the built-in limits, as the rules for its file tools and its sandbox."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from agents.config import Agent
from agents.files import rules
from agents.files.rules import PathAccess, Rule, ceiling, decide, fixed, grant
from agents.persona import PERSONA_FILES, workspace_of
from agents.repos import places
from agents.repos.access import clone_rules, is_in_repos
from agents.scopes import INBOX, agent_folder
from agents.skills import skill_folders
from agents.tools.tool import ToolContext
from crewgate.folders import CONFIG_NAME, ENV_NAME, STATE_NAME

STATUS = "STATUS.yaml"
TEAM_NAMES = ("shared", "projects")
ALWAYS_CLOSED = (CONFIG_NAME, ENV_NAME, STATE_NAME)

_OWN_RULES = re.compile("|".join(map(re.escape, (*PERSONA_FILES, "HEARTBEAT.md", "skills"))), re.I)
# Backups, by editors, people and `crewgate backup`.
_COPIES = re.compile(r"(\.env|\.?crewgate\.yaml)[.~].*|\.?crewgate-backup-.*", re.I)


def split_entry(folder: Path, text: str) -> tuple[Path, tuple[str, ...]]:
    """Splits an entry of `paths` at the first name that holds a `*`."""
    written = Path(os.path.normpath(os.path.expanduser(text.removesuffix("**"))))  # noqa: PTH111
    plain = tuple(takewhile(lambda name: "*" not in name, written.parts))
    return Path(os.path.normpath(folder.joinpath(*plain))), written.parts[len(plain) :]


def describe_paths(agent: Agent, project: str = "") -> dict[str, str]:
    """The access to each configured path outside the conversation's folder."""
    stage = {f"projects/{project}": "write", f"projects/{project}/{STATUS}": "read"}
    return {agent.folder: "read", **(stage if project else {}), **agent.paths}


def project_of(context: ToolContext) -> str:
    """The project in which this task owns a stage."""
    kind, _, name = context.task.origin.project.partition(":")
    return name if kind == "project" and name == Path(name).name and name != ".." else ""


class Policy:
    """One agent's access rules. Built for each call, since links and folders change."""

    def __init__(self, context: ToolContext) -> None:
        self.context, self.agent = context, context.agent
        self.team, self.home = context.folder.resolve(), context.home
        self.own = agent_folder(self.team, context.task.origin.scope, self.agent.id)
        self.copies = self.own / "copies"  # of the workspace files that it has changed here
        self.workspace = self.resolve_links(workspace_of(self.team, self.agent))
        self.projects = self.resolve_links(self.team / "projects")
        found = skill_folders(self.team, self.agent)
        self.skills = {name: self.resolve_links(path) for name, path in found.items()}
        self._configured = [
            (*split_entry(self.team, text), access)
            for text, access in self.agent.paths.items()
            if not is_in_repos(self.agent, text)
        ]
        self.entries = [
            rules.entry(self.resolve_links(base), rest, PathAccess[access.upper()])
            for base, rest, access in self._configured
        ]
        self.rules = [*self.entries, *self._grants(), *self._ceilings(), *self._secrets()]
        self._clone_rules = [
            rule
            for name in self.agent.repos
            if (self.clones / name).exists()
            for rule in clone_rules(self.agent, name, self.clones / name)
        ]
        self.rules += self._clone_rules

    @cached_property
    def clones(self) -> Path:
        """What `repos/` stands for."""
        return places.clones_folder(self.team, self.context.task.origin, self.agent)

    @property
    def clones_link(self) -> Path:
        """Where `repos` in the conversation's folder points, whichever stage is at work."""
        return self.clones.parents[1] / places.UNCONFINED / places.REPOS

    def in_sandbox(self, path: str) -> str:
        """Clones are mounted elsewhere. Any other word stays as it is."""
        if self.agent.repos and f"{path}/".startswith(f"{self.clones}/"):
            return f"{places.SANDBOX_REPOS}{path.removeprefix(str(self.clones))}"
        return path

    def on_disk(self, path: Path) -> Path:
        """Resolves links as the agent's sandbox would."""
        aliases = {}
        if self.agent.repos:
            names = (self.home / places.REPOS, self.clones_link, places.SANDBOX_REPOS)
            aliases = dict.fromkeys(names, self.clones) | {places.SANDBOX_HOME: self.own / "home"}
        for _ in range(3 if aliases else 1):  # a link may lead to an alias, and on to another
            for alias in filter(path.is_relative_to, aliases):
                path = aliases[alias] / path.relative_to(alias)
            path = Path(os.path.realpath(path))
        return path

    def access(self, path: Path) -> PathAccess:
        return decide(self.rules, path.parts)

    def shows(self, path: Path) -> bool:
        """Whether it is accessible, or is a parent of a configured path that is."""
        in_clones = self._clone_rules and path.is_relative_to(self.clones)
        return bool(self.access(path)) or any(
            rule.access and len(rule.segments) > len(path.parts) and rule.leads_to(path.parts)
            for rule in (self._clone_rules if in_clones else self.entries)
        )

    def may_be_mounted(self, file: Path) -> bool:
        """Whether anyone's sandbox may hold it by a mount of its own. See `Mounts._visit`."""
        named = {
            text
            for each in self.context.config.sandbox_users
            for text in (*each.paths, *each.sandbox.mounts)
        }
        split = (split_entry(self.team, text) for text in (*named, f"projects/*/{STATUS}"))
        theirs = (rules.entry(self.resolve_links(b), rest, PathAccess.NONE) for b, rest in split)
        depth = len(file.parent.parts)
        # A pattern has its folder rebuilt, from a mount for every file in it.
        return any(
            not isinstance(step := rule.segments[depth], str) or rules.fits(step, file.name)
            for rule in (*self.rules, *theirs)
            if len(rule.segments) > depth and rule.leads_to(file.parent.parts)
        )

    def board_of(self, path: Path) -> str:
        """The project whose STATUS.yaml this is."""
        is_board = path.parent.parent == self.projects and rules.fits(STATUS, path.name)
        return path.parent.name if is_board else ""

    def is_team_name(self, name: str) -> bool:
        """Whether a relative path that starts with this name is in the team folder."""
        if name in TEAM_NAMES:
            return True
        path = self.team / name
        if name in (INBOX, *ALWAYS_CLOSED) or is_in_repos(self.agent, name):
            return False
        if self._is_configured(path):
            return True
        for base, rest, access in self._configured:
            if base == self.team and rest and rules.fits(rules.segment_of(rest[0]), name):  # noqa: SIM102
                if access == "write" or path.exists():
                    return True
        return bool(decide(self.entries, path.parts)) and path.exists()

    def reserves(self, name: str) -> bool:
        """Whether the name is reserved for a team folder: a built-in one, or one in `paths`."""
        return name in TEAM_NAMES or (
            self._is_configured(path := self.team / name) and path.is_dir()
        )

    def _is_configured(self, path: Path) -> bool:
        """Whether an entry of `paths` is this path, or lies below it."""
        return any(base.is_relative_to(path) for base, _, _ in self._configured)

    def resolve_links(self, path: Path, hops: int = 40) -> Path:
        """Follow the operator's links, but none that an agent could have made."""
        if os.path.realpath(path) == str(path):
            return path
        resolved = Path(path.anchor)
        for name in Path(os.path.normpath(path)).parts[1:]:
            resolved /= name
            agent_made = any(rule.covers(resolved.parts) for rule in self._writable_by_any_agent)
            if hops and not agent_made and os.path.islink(resolved):  # noqa: PTH114
                resolved = self.resolve_links(resolved.parent / resolved.readlink(), hops - 1)
        return resolved

    @cached_property
    def _writable_by_any_agent(self) -> list[Rule]:
        agents = self.context.config.agents
        texts = {text for each in agents for text, how in each.paths.items() if how == "write"}
        split = [split_entry(self.team, text) for text in (*texts, "projects/*")]
        return [
            rules.entry(Path(os.path.realpath(base)), rest or ("*",), PathAccess.WRITE)
            for base, rest in split
        ]

    def _grants(self) -> Iterator[Rule]:
        yield fixed(self.home, PathAccess.WRITE)
        yield fixed(self.own, PathAccess.READ)
        yield fixed(self.own / "home", PathAccess.WRITE)
        yield fixed(self.copies, PathAccess.WRITE)
        yield from (
            grant(path, PathAccess.READ) for path in (self.workspace, *self.skills.values())
        )
        if project := project_of(self.context):
            yield grant(self.projects / project, PathAccess.WRITE)

    def _ceilings(self) -> Iterator[Rule]:
        for other in self.context.config.agents:
            workspace = self.resolve_links(workspace_of(self.team, other))
            yield ceiling(workspace, PathAccess.READ, _OWN_RULES)
            if workspace != self.workspace:
                yield ceiling(workspace, PathAccess.NONE)
        # This also closes the workspaces of agents that were removed from the team.
        yield ceiling(self.resolve_links(self.team / "agents"), PathAccess.NONE, rules.ANY)
        yield ceiling(self.resolve_links(self.team / "skills"), PathAccess.READ)
        yield ceiling(self.resolve_links(self.team / "workflows"), PathAccess.NONE)
        yield ceiling(self.team / ".git", PathAccess.NONE)  # it holds all the rest, and runs hooks
        if self.team.is_relative_to(self.workspace):
            yield from (ceiling(self.team / name, PathAccess.NONE) for name in TEAM_NAMES)

    def _secrets(self) -> Iterator[Rule]:
        closed = [self.team / name for name in ALWAYS_CLOSED]
        closed += [path.resolve() for path in closed if path.is_symlink()]
        closed.append(self.home.parent)
        closed += map(Path, ("/proc", "/sys", "/dev"))
        yield from (fixed(path, PathAccess.NONE) for path in closed)
        yield fixed(self.team, PathAccess.NONE, _COPIES)
        url = self.context.store.engine.url
        if url.get_backend_name() == "sqlite" and url.database:
            database = Path(url.database).resolve()
            yield fixed(database.parent, PathAccess.NONE, rules.segment_of(f"{database.name}*"))
