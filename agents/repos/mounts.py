"""Puts an agent's clones at /repos in its sandbox, with their mirrors read-only beside them."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from agents.files import disk
from agents.files.policy import Policy
from agents.repos.access import may_use_git
from agents.repos.places import (
    ORIGINS,
    REPOS,
    SANDBOX_HOME,
    SANDBOX_REPOS,
    mirror_folder,
    setup_folder,
)


def link_repos(policy: Policy) -> None:
    """One link serves every stage: each sandbox leads its target to that stage's clones."""
    way = os.path.relpath(policy.clones_link, policy.home)
    with disk.open_folder(policy.home) as home:
        with suppress(OSError):
            if os.readlink(REPOS, dir_fd=home) == way:
                return
        with suppress(FileNotFoundError):
            os.rename(REPOS, f"{REPOS}.{secrets.token_hex(3)}", src_dir_fd=home, dst_dir_fd=home)
        with suppress(FileExistsError):
            os.symlink(way, REPOS, dir_fd=home)


def repo_arguments(policy: Policy) -> list[str]:
    """For bubblewrap. No agent can replace these sources, so they are given by name."""
    agent, origins = policy.agent, SANDBOX_REPOS / ORIGINS
    words: list[Path | str] = ["--dir", SANDBOX_REPOS, "--symlink", SANDBOX_REPOS]
    words += [policy.clones_link, "--bind", policy.own / "home", SANDBOX_HOME]
    for name in agent.repos:
        if may_use_git(agent, name):
            setup = setup_folder(policy.team, name, policy.context.config.repos[name].setup, agent)
            words += ["--ro-bind-try", mirror_folder(policy.team, name), origins / f"{name}.git"]
            words += ["--ro-bind-try", setup, origins / f"{name}.setup"]
    return list(map(str, words))
