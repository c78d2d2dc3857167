"""Skills in the Agent Skills format: a folder with a SKILL.md that opens with YAML front matter."""

import re
from collections.abc import Mapping
from pathlib import Path

from agents.config import Agent
from agents.persona import workspace_of
from crewgate.errors import InputError
from crewgate.files import YamlFile
from crewgate.text import read_text

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_PLAIN_DESCRIPTION = re.compile(r"^description:[ \t]*(\S.*)", re.MULTILINE)
_LONGEST_DESCRIPTION = 1024


def _skill_file(folder: Path) -> Path | None:
    return next(filter(Path.is_file, sorted(folder.glob("[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"))), None)


def available_skills(team: Path, agent: Agent) -> dict[str, Path]:
    """By folder name. The agent's own hide the team's."""
    roots = (team / "skills", workspace_of(team, agent) / "skills")
    folders = (each for root in roots if root.is_dir() for each in sorted(root.iterdir()))
    return {folder.name: folder for folder in folders if _skill_file(folder)}


def skill_folders(team: Path, agent: Agent) -> dict[str, Path]:
    found = available_skills(team, agent).items()
    return {name: path for name, path in found if agent.skills is None or name in agent.skills}


def description_of(folder: Path) -> str:
    """Empty if the skill has none. Raises `InputError` if its file cannot be read."""
    file = _skill_file(folder)
    if not file or not (front := _FRONT_MATTER.match(read_text(file))):
        return ""
    try:
        fields = YamlFile(file, front[1]).data()
    except InputError:  # published skills often have a bare colon in the description
        plain = _PLAIN_DESCRIPTION.search(front[1])
        fields = {"description": plain and plain[1]}
    description = fields.get("description") if isinstance(fields, dict) else None
    return (
        " ".join(description.split())[:_LONGEST_DESCRIPTION] if isinstance(description, str) else ""
    )


def skill_index(skills: Mapping[str, Path]) -> str:
    lines = [
        f"- skills/{name}/{file.name}: {description_of(folder) or name}"
        for name, folder in skills.items()
        if (file := _skill_file(folder))
    ]
    return "\n".join(["Skills. When one fits the task, read it first:", *lines]) if lines else ""
