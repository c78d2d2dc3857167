"""The part of the instructions that an agent's operator wrote."""

from pathlib import Path

from agents.config import Agent
from crewgate.text import read_text

PERSONA_FILES = (
    "IDENTITY.md",
    "SOUL.md",
    "AGENTS.md",
    "USER.md",
    "TOOLS.md",
    "WORKFLOW.md",
    "SKILL.md",
    "MEMORY.md",
)


def workspace_of(folder: Path, agent: Agent) -> Path:
    return folder / Path(agent.folder).expanduser()


def workspace_file(workspace: Path, name: str) -> str:
    """The file's text, whatever the case of its name; empty if there is none."""
    return "".join(_texts(workspace, name))


def _texts(workspace: Path, *names: str) -> list[str]:
    paths = sorted(workspace.iterdir(), reverse=True) if workspace.is_dir() else []
    by_name = {path.name.lower(): path for path in paths}
    found = filter(None, (by_name.get(name.lower()) for name in names))
    return [read_text(path).strip() for path in found if path.is_file()]


def persona(folder: Path, agent: Agent) -> str:
    files = _texts(workspace_of(folder, agent), *PERSONA_FILES)
    opening = f"You are {agent.label}. {agent.description}".strip()
    return "\n\n".join(filter(None, (opening, *files, agent.prompt.strip())))
