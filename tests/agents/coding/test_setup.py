"""Finding a program, and what `init` and `check` say about it."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest
import yaml

from agents.coding.installed import find_installed
from agents.coding.launch_plan import SessionSetting
from agents.coding.presets import plan_launch
from agents.config import Agent
from crewgate.errors import InputError
from gateway.team.folder import Folder
from gateway.team.starter import choose_runtime
from tests.support.coding_agents import KEY, Coder
from tests.support.wire import need


def executable(path, text="#!/bin/sh\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_the_sandbox_shows_an_installation_and_nothing_beside_it(tmp_path):
    home = tmp_path.resolve()
    script = executable(
        home / "npm/node_modules/tool/cli.js", "#!/usr/bin/env -S made-up-node -x\n"
    )
    node = executable(home / "node/bin/made-up-node")
    (home / "node/lib").mkdir()
    (link := home / "tool").symlink_to(script)
    (home / "settings.json").touch()

    found = find_installed(["./tool", "settings.json", "--flag", "."], home, [node.parent])

    assert found.argv == (str(link), str(home / "settings.json"), "--flag", ".")
    shown = {str(each.relative_to(home)) for each in found.mounts if each.exists()}
    assert shown == {"tool", "npm/node_modules", "node/bin", "node/lib", "settings.json"}
    assert found.path == (node.parent,)


def test_a_persona_stays_text_in_a_programs_settings(tmp_path):
    executable(tmp_path / "tools/bin/codex-acp")
    agent = {"id": "a", "model": "p/m", "runtime": "codex", "sandbox": {"mounts": ["tools"]}}
    persona = '"""\nmodel = "other"\n$token \\ \x7f \0 中文 😀'
    folder = Path('/a "b".c')
    setting = SessionSetting("http://x", "t", "openai-responses", "m", folder, folder, persona)

    plan = plan_launch(Agent.model_validate(agent), setting, tmp_path)

    written = tomllib.loads(plan.files[".codex/config.toml"])
    assert (written["developer_instructions"], written["model"]) == (persona, "m")
    assert written["projects"] == {str(folder): {"trust_level": "untrusted"}}


async def test_check_says_what_is_missing_and_online_starts_the_rest(site, model, monkeypatch):
    need(shutil.which("bwrap"), "bubblewrap")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    agents = [
        {"id": "good", "runtime": Coder.runtime, "env": {"COPY": KEY}, "confirm": ["read"]},
        {"id": "broken", "runtime": {"acp": ["sh", "-c", "echo no licence >&2; exit 3"]}},
        {"id": "absent", "runtime": {"acp": ["no-such-program"]}},
        {"id": "unfit", "runtime": "claude", "fallbacks": ["own/other"]},
    ]
    provider = {"base_url": f"{model.url}/v1", "api_key": KEY}
    site.configure([each | {"model": "own/m"} for each in agents], providers={"own": provider})

    said = json.loads((await site.cli("check", "--online", "--json")).out)

    assert any(each.startswith("good: ") and "opens a session" in each for each in said["passed"])
    assert any("good: `env.COPY`" in each for each in said["warnings"])
    assert any("good: its program reads files without" in each for each in said["warnings"])
    assert any("unfit: its program uses only `model`" in each for each in said["warnings"])
    errors = "\n".join(said["errors"])
    assert "broken: its program, sh, ended (exit code 3): no licence" in errors
    assert "absent: `no-such-program` is not installed" in errors
    assert "unfit: Claude Code cannot use `own/m`" in errors


async def test_init_makes_the_developers_coding_agents(site):
    need(shutil.which("git"), "git")
    site.write(".env", "DEEPSEEK_API_KEY=made-up\n")
    folder = Folder(site.path)
    assert choose_runtime(folder, "dev-team", "opencode").model.startswith("deepseek/")
    for template, name in (("starter", "claude"), ("dev-team", "cursor")):
        with pytest.raises(InputError):
            choose_runtime(folder, template, name)

    ran = await site.cli("init", "--team", "dev-team", "--runtime", "claude")

    assert "Claude Code, on anthropic/" in ran.out and "Add ANTHROPIC_API_KEY" in ran.out
    agents = yaml.safe_load(folder.config_file.read_text())["agents"]
    coders = {each["id"]: each["runtime"] for each in agents if "runtime" in each}
    assert coders == {"backend": "claude", "frontend": "claude"}
