"""Recognises which tool the files are from, and imports them."""

from collections.abc import Callable
from pathlib import Path

from crewgate.errors import InputError
from gateway.importers import agent_folders, hagicode, openclaw
from gateway.importers.draft import TeamDraft
from gateway.importers.models import cap_tokens
from gateway.importers.placing import write_folder
from gateway.importers.report import Report
from gateway.team.folder import Folder

Translate = Callable[[Path, TeamDraft], None]


def import_team(path: Path, folder: Folder) -> Report:
    """Raises `InputError`, and writes nothing, if the source is invalid or the folder is in use."""
    path = path.expanduser().resolve()
    if folder.config_file.exists():
        raise InputError(f"{folder.config_file} already exists. Choose another folder with --dir.")
    try:
        dialect, translate, source = _recognise(path)
        root = source if source.is_dir() else source.parent
        shares_env = folder.path == root and folder.env_file.exists()
        is_whole_folder = path.is_dir() or root.name == ".openclaw"
        if shares_env or (is_whole_folder and folder.path.is_relative_to(root)):
            raise InputError(f"{folder.path} is part of the source. Choose another with --dir.")
        draft = TeamDraft(Report(dialect, source, folder.path), Folder(root), folder)
        translate(source, draft)
        cap_tokens(draft)
        draft.finish()
        write_folder(draft, folder)
    except RecursionError:
        raise InputError(f"{path}: its settings are nested too deeply.") from None
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    return draft.report


def _recognise(path: Path) -> tuple[str, Translate, Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file():
        if path.suffix.lower() not in (".yaml", ".yml"):
            return "OpenClaw", openclaw.translate, path
        if path.stem in agent_folders.ROOT_FILES and agent_folders.agent_files(path.parent):
            return _recognise(path.parent)
        return "HagiCode", hagicode.translate, path
    for name in ("openclaw.json", "openclaw.json5", ".openclaw/openclaw.json"):
        if (path / name).is_file():
            return _recognise(path / name)
    if agent_folders.agent_files(path):
        return "folder-per-agent", agent_folders.translate, path
    if len(files := list(path.glob("*.y*ml"))) == 1:
        return _recognise(files[0])
    raise InputError(
        f"{path} holds no openclaw.json and no agents/<id>/agent.yaml. Name the file to import."
    )
