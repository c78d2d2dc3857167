"""An agent's `repos`, and the entries of `paths` that lie in them, as rules."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from agents.config import Agent
from agents.files import rules
from agents.files.rules import PathAccess, Rule
from agents.repos.places import REPOS


def is_in_repos(agent: Agent, entry: str) -> bool:
    return bool(agent.repos) and _parts(entry)[:1] == (REPOS,)


def entries_in(agent: Agent, name: str) -> dict[tuple[str, ...], PathAccess]:
    """The agent's `paths` within one clone, general entries first."""
    found = sorted(
        ((_parts(text)[1:], how) for text, how in agent.paths.items() if is_in_repos(agent, text)),
        key=lambda each: each[0][:1] == (name,),
    )
    return {
        parts[1:]: min(PathAccess[how.upper()], PathAccess[agent.repos[name].upper()])
        for parts, how in found
        if not parts or rules.fits(rules.segment_of(parts[0]), name)
    }


def may_use_git(agent: Agent, name: str) -> bool:
    """History holds every file, so a reader to whom some are closed does without it."""
    return agent.repos[name] == "write" or all(entries_in(agent, name).values())


def clone_rules(agent: Agent, name: str, clone: Path) -> Iterator[Rule]:
    access = PathAccess[agent.repos[name].upper()]
    yield rules.fixed(clone, access)
    for rest, how in (entries := entries_in(agent, name)).items():
        rule = rules.entry(clone, rest, how)
        yield replace(rule, rank=(sys.maxsize, *rule.rank))
    if entries:
        history = access if may_use_git(agent, name) else PathAccess.NONE
        yield Rule((*clone.parts, ".git"), history, (sys.maxsize, sys.maxsize))


def access_to(agent: Agent, name: str, file: str) -> PathAccess:
    """To a file as git names it."""
    clone = Path("/", name)
    return rules.decide(clone_rules(agent, name, clone), (clone / file).parts)


def _parts(entry: str) -> tuple[str, ...]:
    return Path(os.path.normpath(entry.removesuffix("**"))).parts
