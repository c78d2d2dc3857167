"""Writes the imported team to a temporary folder, validates it, and then moves it into place."""

import os
import shutil
import stat
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from crewgate.atomic import replacing, write_whole
from crewgate.errors import InputError
from crewgate.folders import CONFIG_NAME
from crewgate.text import read_text
from gateway.app import load_team
from gateway.importers.draft import TeamDraft
from gateway.importers.report import REPORT_NAME
from gateway.importers.source import given
from gateway.importers.variables import env_line
from gateway.importers.yaml_text import yaml_text
from gateway.team.folder import Folder
from orchestration.workflows.library import read_library

_APPENDED_TO = (".env", ".gitignore")


def write_folder(draft: TeamDraft, folder: Folder) -> None:
    with TemporaryDirectory(prefix="crewgate-import-") as scratch:
        staged = Folder(Path(scratch).resolve())
        _stage(draft, staged, folder)
        _validate(draft, staged)
        if draft.unpriced:  # drop the stand-in prices
            _write(staged.config_file, yaml_text(draft.config))
        _write(staged.path / REPORT_NAME, draft.report.as_text())
        _move(staged.path, folder.path)


def _write(path: Path, content: Path | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        shutil.copyfile(content, path)
        path.chmod(stat.S_IMODE(content.stat().st_mode) & 0o755 | 0o600)
    else:
        path.write_text(content, encoding="utf-8", errors="replace")


def _stage(draft: TeamDraft, staged: Folder, folder: Folder) -> None:
    def after_existing(name: str, text: str) -> str:
        existing = folder.path / name
        return read_text(existing).rstrip("\n") + "\n" + text if existing.is_file() else text

    dummy_prices = {model: {"per_call": 1} for model in draft.unpriced}  # only to check the rest
    staged.env_file.touch(mode=0o600)
    files = draft.files | {
        ".env": after_existing(".env", "".join(env_line(*each) for each in draft.env.items())),
        ".gitignore": after_existing(".gitignore", ".env\n.crewgate/\nprivate/\n"),
        CONFIG_NAME: yaml_text(given(prices=dummy_prices) | draft.config),
    }
    for name, content in files.items():
        _write(staged.path / name, content)


def _validate(draft: TeamDraft, staged: Folder) -> None:
    def explained(error: InputError) -> str:
        return draft.report.masked(str(error).replace(f"{staged.path}{os.sep}", ""))

    try:
        crew = load_team(staged).crew
    except InputError as error:
        message = f"{draft.report.source} gives a team that is not valid; nothing was written."
        raise InputError(f"{message}\n{explained(error)}") from None
    for name, text in draft.workflows.items():
        _write(staged.path / "workflows" / name, text)
    faults = read_library(crew).faults
    for name in draft.workflows:
        if fault := faults.get((path := staged.path / "workflows" / name).stem):
            note = f"Set aside as {name}.off. Mend it, then rename it: {draft.report.masked(fault)}"
            draft.report.to_do(f"workflows/{name}", note)
            path.rename(f"{path}.off")


def _move(staged: Path, target: Path) -> None:
    names = [path.relative_to(staged) for path in staged.rglob("*") if path.is_file()]
    # The configuration goes last, so that a folder that has one is whole.
    names.sort(key=lambda name: (str(name) == CONFIG_NAME, str(name) in _APPENDED_TO))
    for name in names:
        path = target / name
        if path.is_symlink() or (path.exists() and str(name) not in _APPENDED_TO):
            raise InputError(f"{path} already exists. Choose another folder with --dir.")
    with ExitStack() as undo:
        for name in names:
            path = target / name
            for parent in reversed([each for each in path.parents if not each.exists()]):
                parent.mkdir()
                undo.callback(parent.rmdir)
            old = path.read_bytes() if path.exists() else None
            with replacing(path, 0o600) as draft:
                shutil.copyfile(staged / name, draft)
            undo.callback(path.unlink if old is None else partial(write_whole, path, old))
            shutil.copymode(staged / name, path)
        undo.pop_all()
