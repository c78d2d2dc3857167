"""Where mirrors and clones are, on disk and in a sandbox."""

import hashlib
from pathlib import Path

from agents.config import Agent
from agents.scopes import scope_folder
from crewgate.folders import STATE_NAME
from store.tasks import Origin

REPOS = "repos"
ORIGINS = ".origin"  # beside the clones: their mirrors, and what `setup` installed
UNCONFINED = "unconfined"
MIRRORS = "mirrors"
SETUPS = "repo-setups"
# What `setup` installs holds absolute paths, so these are the same in every sandbox.
SANDBOX_REPOS = Path("/repos")
SANDBOX_HOME = Path("/.crewgate-home")


def mirror_folder(team: Path, name: str) -> Path:
    return (team / STATE_NAME / MIRRORS).resolve() / f"{name}.git"


def setup_folder(team: Path, name: str, setup: str, agent: Agent) -> Path:
    """Agents share an installation only if it was made with the same secrets and mounts."""
    env = sorted((key, value.get_secret_value()) for key, value in agent.env.items())
    return (team / STATE_NAME / SETUPS).resolve() / digest(name, setup, env, agent.sandbox.mounts)


def all_clones(team: Path, scope: str) -> Path:
    return scope_folder(team, scope).with_suffix(".repos")


def clones_folder(team: Path, origin: Origin, agent: Agent) -> Path:
    """What `repos/` stands for. A hook from a sandbox must never meet an unconfined git."""
    if agent.sandbox.mode == "off":
        owner = UNCONFINED
    else:
        owner = digest(origin.stage) if origin.project and origin.stage else "conversation"
    return all_clones(team, origin.scope) / owner / REPOS


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:20]
