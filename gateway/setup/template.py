"""Gives a team a template's agents and workflows, and keeps its model, bots and people."""

import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from crewgate.atomic import write_whole
from crewgate.files import YamlFile
from crewgate.phrases import Language, Phrase, Reason
from gateway.setup.model import BY_TOKENS, cap_tokens_instead, is_priced, use_model
from gateway.team.editing import with_values
from gateway.team.folder import ConfigDraft, Folder
from gateway.team.loading import Team
from gateway.team.starter import TeamRepository, ignore_in_git, write_team
from gateway.team.yaml_changes import list_at, plain_copy
from orchestration.workflows.library import read_library, workflow_files

_OF_THE_TEMPLATE = ("agents", "defaults", "bindings", "budget", "language")
_KEPT_IF_PRESENT = ("origin.git", "shared")  # they hold the team's work
_APPLIED = Phrase(
    "The team is now {template}. The files that it replaced are in {kept}.",
    "团队已换成 {template} 模板。被替换的文件保存在 {kept}。",
)


def _carry_over(old: Any, data: Any, team: Team) -> bool:
    """Whether caps on money had to become caps on tokens."""
    for key in old.keys() - _OF_THE_TEMPLATE:
        is_mapping = isinstance(data.get(key), dict) and isinstance(old[key], dict)
        data[key] = data[key] | old[key] if is_mapping else old[key]
    agents = {each["id"] for each in data["agents"]}
    if writers := list_at(dict(data.get("context", {})), "writers"):
        data["context"]["writers"] = [each for each in writers if each in agents]
    typed = list_at(dict(old), "bindings")
    for binding, entry in zip(team.config.bindings, typed, strict=True):
        if agents.issuperset(binding.agents) and entry not in data.get("bindings", ()):
            list_at(data, "bindings").append(entry)
    model = team.config.defaults.model or team.config.default_agent.models[0]
    use_model(data, model)
    if "fallbacks" in old.get("defaults", {}):
        data["defaults"]["fallbacks"] = old["defaults"]["fallbacks"]
    priced = is_priced(team.config, model)
    return not priced and cap_tokens_instead(data, team.config.currency.per_usd)


def apply_template(
    folder: Folder,
    load: Callable[[ConfigDraft | None], Team],
    template: str,
    language: Language,
    repository: TeamRepository | None,
) -> list[Reason]:
    """Nothing is deleted: what is in the way moves into the state folder, which agents cannot read."""
    team, notes = load(None), list[Reason]()
    old = plain_copy(team.file.data())
    with TemporaryDirectory() as scratch:
        write_team(fresh := Folder(Path(scratch)), template, language, repository)
        config = with_values(
            YamlFile(folder.config_file, fresh.config_file.read_text("utf-8")),
            lambda data: notes.extend([BY_TOKENS] * _carry_over(old, data, team)),
        )
        broken = load(ConfigDraft(config.text)).crew.part(read_library).faults
        (replaced := folder.state / "replaced").mkdir(exist_ok=True)
        kept = Path(mkdtemp(prefix=f"{datetime.now(UTC):%Y-%m-%d-}", dir=replaced))
        shutil.copy2(folder.config_file, kept)
        for path in workflow_files(folder.path):
            if path.stem in broken:
                _set_aside(folder, path, kept)
        _copy_files(fresh, folder, kept)
    write_whole(folder.config_file, config.text.encode())
    return [_APPLIED.reason(template=template, kept=kept.relative_to(folder.path)), *notes]


def _copy_files(fresh: Folder, folder: Folder, kept: Path) -> None:
    ignore_in_git(folder.path, (fresh.path / ".gitignore").read_text("utf-8").splitlines())
    for top in fresh.path.iterdir():
        if top.name.startswith(".") or top == fresh.config_file:
            continue
        if top.name in _KEPT_IF_PRESENT:
            if not (folder.path / top.name).exists():
                with TemporaryDirectory(prefix=".", dir=folder.path) as draft:  # half would be kept
                    shutil.copytree(top, Path(draft, top.name)).rename(folder.path / top.name)
            continue
        for source in filter(Path.is_file, (top, *top.rglob("*"))):
            target = folder.path / source.relative_to(fresh.path)
            if target.exists():
                _set_aside(folder, target, kept)
            target.parent.mkdir(parents=True, exist_ok=True)
            write_whole(target, source.read_bytes(), source.stat().st_mode)


def _set_aside(folder: Folder, path: Path, kept: Path) -> None:
    (target := kept / path.relative_to(folder.path)).parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target)
