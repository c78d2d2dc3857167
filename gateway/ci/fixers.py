"""Which of `repos` a run belongs to, and which agents could fix it."""

from contextlib import suppress

from agents.config import Agent
from agents.repos.access import entries_in
from agents.repos.config import Repository
from agents.tools.toolbox import allows
from channels.forges import ForgeError, locate
from channels.github.runs import ActionsRun
from orchestration.crew import Crew


def repo_of(crew: Crew, run: ActionsRun) -> str:
    """Its name in `repos`, or empty."""
    for name, repo in crew.config.repos.items():
        with suppress(ForgeError):
            if repo.forge != "gitea" and locate(repo.url)[1].lower() == run.repository.lower():
                return name
    return ""


def fixers(crew: Crew, run: ActionsRun) -> list[Agent]:
    """Those that can run the tests come first, and then those that may change every file."""
    repo = repo_of(crew, run)
    able = [
        agent
        for agent in crew.config.agents
        if agent.repos.get(repo) == "write" and allows(agent, "pull_request")
    ]
    return sorted(
        able, key=lambda a: (not (a.runtime or allows(a, "exec")), len(entries_in(a, repo)))
    )


def branch_for(repo: Repository, request: str) -> str:
    """A new name that `branches` allows, if it allows any."""
    name = f"ci-{request[:8]}"
    choices = (f"bugfix/{name}", *(each.replace("*", name) for each in repo.branches))
    return next(filter(repo.allows_branch, choices), choices[0])
