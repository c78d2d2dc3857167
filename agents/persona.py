"""The part of the instructions that an agent's operator wrote."""

from collections.abc import Iterator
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


def soul_file(folder: Path, agent: Agent) -> Path:
    """Its SOUL.md, whatever the case of the name. It may not exist yet."""
    workspace = workspace_of(folder, agent)
    return min(workspace.glob("[Ss][Oo][Uu][Ll].[Mm][Dd]"), default=workspace / "SOUL.md")


def _texts(workspace: Path, *names: str) -> list[str]:
    paths = sorted(workspace.iterdir(), reverse=True) if workspace.is_dir() else []
    by_name = {path.name.lower(): path for path in paths}
    found = filter(None, (by_name.get(name.lower()) for name in names))
    return [read_text(path).strip() for path in found if path.is_file()]


def unread_persona(folder: Path, agent: Agent) -> Iterator[str]:
    """Warnings of files that look meant for the agent, and that it is not given."""
    if not (workspace := workspace_of(folder, agent)).is_dir():
        if agent.workspace:
            yield f"its workspace, {workspace}, is not a folder."
        elif workspace.parent.is_dir():
            for path in workspace.parent.iterdir():
                if path.name.casefold() == agent.id.casefold():
                    yield f"{path} is not read; rename it {agent.id}."
        return
    names = {name.removesuffix(".md"): name for name in PERSONA_FILES}
    for path in workspace.iterdir():
        stem, _, ending = path.name.upper().partition(".")
        if ending in ("MD.TXT", "MD.MD", "TXT", "MARKDOWN") and (meant := names.get(stem)):
            yield f"{path} is not read; rename it {meant}."


def persona(folder: Path, agent: Agent) -> str:
    files = _texts(workspace_of(folder, agent), *PERSONA_FILES)
    opening = f"You are {agent.label}. {agent.description}".strip()
    return "\n\n".join(filter(None, (opening, *files, agent.prompt.strip())))
