"""Chooses the files to copy. A symbolic link never brings in a file from elsewhere."""

import os
from collections.abc import Iterator
from pathlib import Path

from agents.persona import PERSONA_FILES
from crewgate.errors import InputError
from crewgate.text import read_text
from gateway.importers.draft import TeamDraft

_READ_BY_AGENTS = {name.lower(): name for name in (*PERSONA_FILES, "HEARTBEAT.md")}
_SKIPPED = (".git", "__pycache__", ".DS_Store")
_DEEPEST_SKILL = 6


def is_inside(draft: TeamDraft, path: Path, root: Path) -> bool:
    if not (inside := path.exists() and path.resolve().is_relative_to(root.resolve())):
        draft.report.left(str(path), "Not copied: it is missing, or leads out of its folder.")
    return inside


def copy_tree(draft: TeamDraft, source: Path, root: Path, target: str) -> None:
    if not is_inside(draft, source, root):
        return
    for folder, folders, files in os.walk(source):
        folders[:] = sorted(set(folders) - set(_SKIPPED))
        for path in (Path(folder, name) for name in (*folders, *files) if name not in _SKIPPED):
            if path.is_dir() and path.is_symlink():
                draft.report.left(str(path), "Not copied: it is a link to a folder.")
            elif path.name == ".env":
                draft.report.left(str(path), "Not copied: give its secrets in the agent's `env`.")
            elif is_inside(draft, path, root) and path.is_file():
                draft.files[f"{target}/{path.relative_to(source).as_posix()}"] = path


def _skills_in(draft: TeamDraft, folder: Path, root: Path, depth: int = 0) -> Iterator[Path]:
    if folder.is_dir() and depth <= _DEEPEST_SKILL and is_inside(draft, folder, root):
        entries = sorted(folder.iterdir())
        if any(path.name.lower() == "skill.md" for path in entries):
            yield folder
        else:
            for path in entries:
                if path.name not in _SKIPPED:
                    yield from _skills_in(draft, path, root, depth + 1)


def copy_skills(draft: TeamDraft, source: Path, root: Path, target: str) -> set[str]:
    """Returns the skills' names. If two share a name, the one copied first wins."""
    names: set[str] = set()
    if not (source.is_dir() and is_inside(draft, source, root)):
        return names
    for skill in _skills_in(draft, source, source):
        names.add(skill.name)
        there = f"{target}/{skill.name}"
        if any(f"{there}/{name}" in draft.files for name in ("SKILL.md", "skill.md")):
            draft.report.left(str(skill), "Not copied: an earlier skill has this name.")
            continue
        copy_tree(draft, skill, source, there)
        file = draft.files.get(f"{there}/SKILL.md")
        if isinstance(file, Path) and b"{baseDir}" in file.read_bytes():
            text = read_text(file).replace("{baseDir}", f"skills/{skill.name}")
            draft.files[f"{there}/SKILL.md"] = text
            draft.report.changed(str(file), "{baseDir} is written out as the skill's folder.")
    return names


def copy_workspace(
    draft: TeamDraft, source: Path, agent: str, known: tuple[Path, ...] = ()
) -> set[str]:
    """Copies persona, notes and skills, except the `known` files. Returns the skills' names."""
    if (target_folder := draft.report.folder) == source.resolve():
        raise InputError(f"{target_folder} is part of the source. Choose another with --dir.")
    target = f"agents/{agent}"
    for path in sorted(source.iterdir()):
        if path in known or path.name in (*_SKIPPED, "skills", ".agents"):
            continue
        if path.name == "memory" and path.is_dir():
            copy_tree(draft, path, source, f"{target}/memory")
        elif (name := _READ_BY_AGENTS.get(path.name.lower())) and not path.is_dir():
            if is_inside(draft, path, source):
                read_text(path)  # refuses what the agent could not read
                draft.files[f"{target}/{name}"] = path
        else:
            draft.report.left(str(path), "Not copied. To let an agent use it, name it in `paths`.")
    names = copy_skills(draft, source / "skills", source, f"{target}/skills")
    return names | copy_skills(draft, source / ".agents/skills", source, f"{target}/skills")
