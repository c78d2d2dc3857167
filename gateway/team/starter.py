"""Writes a team folder from a template."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from agents.budget.prices import pricing_of
from agents.config import AgentsConfig
from agents.models.providers import PRESETS, SCRIPT, endpoint, first_model_with_a_key
from agents.runtimes import PresetName
from crewgate.atomic import write_whole
from crewgate.errors import CrewgateError, InputError
from crewgate.phrases import Language, Reason
from crewgate.schema import nearest
from gateway.team.folder import CONFIG_NAME, Folder
from gateway.team.template_text import render_template

TEMPLATES = Path(__file__).parents[1] / "templates"
REHEARSAL = f"{SCRIPT}/rehearsal"

_BUDGET = re.compile(r"^( *)(budget: .*\bdaily: ([\d.]+).*)$", re.MULTILINE)
_TEMPERATURE = re.compile(r"^( *)(?=temperature:)", re.MULTILINE)
_SEED = "repository"  # a template's folder that becomes the first commit of origin.git
TOKENS_PER_USD = 500_000  # for a cap where the price is not known
_BY_TOKENS = (
    "A model's price is not known, so the caps count tokens (`daily_tokens`). To cap money, add it to "
    "`prices` in crewgate.yaml and use the `budget` lines that are commented out."
)


@dataclass(frozen=True, slots=True)
class TeamRepository:
    """The repository that a template's team is to work on."""

    name: str
    settings: Mapping[str, object]  # its entry in `repos`
    commands: Sequence[str] = ()  # that its developers need; none if its tools are not known

    def facts(self) -> dict[str, str]:
        settings = (f"    {key}: {_yaml(value)}" for key, value in self.settings.items())
        return {
            "repo": self.name,
            "settings": "\n".join(settings),
            "commands": "\n".join(f"      - {_yaml(each)}" for each in self.commands or ["*"]),
        }


@dataclass(frozen=True, slots=True)
class TeamRuntime:
    """The coding agent that a template's developers are, and its model."""

    name: str
    model: str


_SAMPLE = TeamRepository(
    "site", {}, ("python3 build.py", "python3 -m http.server *", "node --test *")
)


def _yaml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class Written:
    folder: Folder
    template: str
    model: str
    priced: bool  # a cap on money needs the model's price

    def __str__(self) -> str:
        """What to tell the user, whichever command wrote it."""
        wrote = f"Wrote the {self.template} team to {self.folder.path}, on {self.model}."
        return wrote if self.priced else f"{wrote}\n{_BY_TOKENS}"


def template_names() -> list[str]:
    return sorted(path.parent.name for path in TEMPLATES.glob(f"*/{CONFIG_NAME}"))


def require_writable(folder: Folder, template: str, *, with_repository: bool = False) -> None:
    if template not in template_names():
        raise InputError(
            Reason(f"There is no template `{template}`. ", f"没有模板 `{template}`。")
            + nearest(template, template_names())
        )
    if folder.config_file.exists():
        raise InputError(f"{folder.config_file} already exists. Choose another folder with --dir.")
    if with_repository and not (TEMPLATES / template / _SEED).is_dir():
        raise InputError(
            Reason(
                f"The {template} team works on no repository. Use `--team dev-team`, or add one "
                "afterwards with `crewgate connect repo URL`.",
                f"{template} 团队不使用仓库。请选择 `dev-team`，或之后用 `crewgate connect repo URL` 添加。",
            )
        )


def choose_runtime(folder: Folder, template: str, name: str) -> TeamRuntime:
    """With the first model that it can use and that has a key, or else its usual one."""
    from agents.coding.presets import presets

    if name not in (names := get_args(PresetName)):
        raise InputError(f"There is no runtime `{name}`. {nearest(name, names)}")
    if "#if runtime" not in (TEMPLATES / template / CONFIG_NAME).read_text(encoding="utf-8"):
        raise InputError(
            f"The {template} team has no developers. Use `--team dev-team`, or add "
            f"`runtime: {name}` to an agent afterwards."
        )
    preset = presets()[name]
    usual = f"{preset.provider}/{PRESETS[preset.provider].starter_model}"
    return TeamRuntime(name, first_model_with_a_key(folder.variables(), preset.apis) or usual)


def write_team(
    folder: Folder,
    template: str = "starter",
    language: Language = "en",
    repository: TeamRepository | None = None,
    runtime: TeamRuntime | None = None,
) -> Written:
    """No existing file is replaced; a .gitignore is added to."""
    require_writable(folder, template, with_repository=bool(repository))
    model = first_model_with_a_key(folder.variables()) or REHEARSAL
    is_priced = _is_priced(model) and (not runtime or _is_priced(runtime.model))
    written = Written(folder, template, model, is_priced)
    files = _render(TEMPLATES / template, language, repository or _SAMPLE, runtime)
    seed = {n.relative_to(_SEED): files.pop(n) for n in list(files) if n.is_relative_to(_SEED)}
    config = files.pop(Path(CONFIG_NAME)).replace(REHEARSAL, model)
    ignored = [".env", ".crewgate/", *files.pop(Path(".gitignore"), "").splitlines()]
    # Last, so that a folder with a configuration is a whole one.
    files[Path(CONFIG_NAME)] = _fitted(config, written)
    try:
        if seed and not repository:
            _make_repository(folder.path, seed)
        ignore_in_git(folder.path, ignored)
        _write(folder.path, files)
    except OSError as error:
        raise InputError(
            Reason(
                f"Cannot write {error.filename}: {error.strerror}",
                f"无法写入 {error.filename}：“{error.strerror}”",
            )
        ) from None
    return written


def command_line(folder: Folder, command: str) -> str:
    """What to type, from where the user stands, to run a command on this folder."""
    found = shutil.which("crewgate")
    program = "crewgate" if found else str(Path(sys.executable).with_name("crewgate"))
    where = [] if Folder.find() == folder else ["--dir", str(folder.path)]
    return shlex.join([program, command, *where])


def _fitted(config: str, written: Written) -> str:
    """With what the model cannot follow commented out."""

    def in_tokens(line: re.Match[str]) -> str:
        indent, budget, daily = line.groups()
        tokens = int(float(daily) * TOKENS_PER_USD)
        return f"{indent}budget: {{daily_tokens: {tokens}}}\n{indent}# {budget}"

    where = endpoint(written.model.partition("/")[0], None, {})
    if _TEMPERATURE.search(config) and where.name != SCRIPT:
        from agents.models.temperatures import ignores_temperature

        if ignores_temperature(written.model, where):
            config = _TEMPERATURE.sub(r"\1# ", config)
    return config if written.priced else _BUDGET.sub(in_tokens, config)


def _is_priced(model: str) -> bool:
    config = AgentsConfig.model_validate({"agents": [{"id": "any", "model": model}]})
    return pricing_of(config, endpoint(model.partition("/")[0], None, {}), model) is not None


def _render(
    source: Path, language: Language, repository: TeamRepository, runtime: TeamRuntime | None
) -> dict[Path, str]:
    facts = repository.facts()
    facts |= {"runtime": runtime.name, "runtime_model": runtime.model} if runtime else {}
    holds = {"sample": repository is _SAMPLE, "runtime": bool(runtime)}

    return render_template(source, language, facts, holds)


def _write(folder: Path, files: Mapping[Path, str]) -> None:
    for name, text in files.items():
        if not (target := folder / name).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            write_whole(target, text.encode())


def ignore_in_git(folder: Path, patterns: Iterable[str]) -> None:
    """The folder may be a repository already, and its secrets must stay out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    had = path.read_bytes() if (path := folder / ".gitignore").exists() else b""
    if new := [line for line in map(str.encode, patterns) if line not in had.splitlines()]:
        gap = b"\n" if had and not had.endswith(b"\n") else b""
        write_whole(path, had + gap + b"".join(line + b"\n" for line in new))


def _make_repository(folder: Path, seed: Mapping[Path, str]) -> None:
    """origin.git, with one commit."""
    if not shutil.which("git"):
        raise CrewgateError(
            Reason(
                "This team keeps its code in git. Install git, and run this again.",
                "这个团队用 git 保存代码。请安装 git 后重试。",
            )
        )
    origin = folder / "origin.git"
    folder.mkdir(parents=True, exist_ok=True)
    if not origin.exists():
        with TemporaryDirectory() as temporary:
            _write(first := Path(temporary), seed)
            _git(first, "init", "--initial-branch=main")
            _git(first, "add", ".")
            _git(first, "commit", "--message=Start the site")
            _git(first, "clone", "--bare", ".", str(origin))
        _git(origin, "remote", "remove", "origin")


def _git(where: Path, *arguments: str) -> None:
    """Without the user's own settings: their hooks or signing key have no part in this."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    author = ("-c", "user.name=crewgate", "-c", "user.email=init@crewgate.invalid")
    ran = subprocess.run(
        ["git", *author, *arguments], cwd=where, env=env, capture_output=True, text=True
    )
    if ran.returncode:
        raise CrewgateError(
            Reason(
                f"`git {arguments[0]}` failed in {where}: {ran.stderr.strip()}",
                f"`git {arguments[0]}` 在 {where} 中失败：“{ran.stderr.strip()}”",
            )
        )
