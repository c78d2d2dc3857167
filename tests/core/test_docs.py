"""Every YAML example in the docs loads, and every link between pages leads somewhere."""

import json
import re
from importlib import import_module
from typing import get_args

import pytest
import typer
from pydantic import BaseModel
from ruamel.yaml import YAML

from agents.config import Agent
from gateway.cli import build_cli
from gateway.commands import all_commands
from gateway.team.config import TeamConfig
from gateway.team.folder import Folder
from gateway.team.loading import load_team
from gateway.team.settings import ProcessSettings
from orchestration.graphs.definition import Workflow
from orchestration.graphs.status_file import StatusFile
from tests.support.wire import ROOT

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
EXAMPLES = [
    pytest.param(block, id=f"{page.name}:{number}")
    for page in PAGES
    for number, block in enumerate(
        re.findall(r"^ *```yaml\n(.*?)^ *```", page.read_text("utf-8"), re.S | re.M), 1
    )
]
# What an example may take for granted.
CAST = [
    "lead",
    "pm",
    "dev",
    "architect",
    "backend",
    "frontend",
    "qa",
    "ops",
    "writer",
    "artist",
    "reviewer",
    "researcher",
    "analyst",
]
BOTS = {
    "feishu": {"main": {"app_id": "cli_x", "app_secret": "x"}},
    "telegram": {"main": {"token": "1:x"}},
}
BASE = {"agents": [{"id": name} for name in CAST], "people": [{"name": "张三", "telegram": 1}]}


@pytest.mark.parametrize("text", EXAMPLES)
def test_an_example_loads(site, text):
    data, config = YAML(typ="safe").load(text), BASE
    if text.startswith("# prometheus.yml"):
        assert data["scrape_configs"][0]["job_name"] == "crewgate"
    elif "steps" in data:
        site.write("workflows/example.yaml", text)
        config = BASE | {
            "channels": BOTS
            | {"github": {"ci": {"secret": "x"}}, "webhook": {"alerts": {"secret": "x"}}}
        }
    elif "stages" in data:
        assert StatusFile.model_validate(data).stages
    elif "replies" in data:
        site.write("example.yaml", text)
        config = BASE | {"defaults": {"model": "script/example"}}
    elif data.keys() <= TeamConfig.model_fields.keys():
        config = BASE | data
    else:
        assert data.keys() - {"schema"} <= Agent.model_fields.keys()
        config = BASE | {"agents": [{"id": "example"} | data, *BASE["agents"]]}
    config = config | {"defaults": {"model": "ollama/any"} | config.get("defaults", {})}
    config["channels"] = BOTS | config.get("channels", {})
    if "script/rehearsal" in text:
        site.write("rehearsal.yaml", "replies: []")
    site.write("crewgate.yaml", json.dumps(config, ensure_ascii=False, indent=1))
    names = re.findall(r"\$\{(\w+)\}", text)
    site.write(
        ".env",
        "".join(f"{name}={'123:abc' if name.endswith('TOKEN') else 'abc'}\n" for name in names),
    )
    assert load_team(Folder(site.path)).config.agents


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ], target


def words_in(*pages):
    return set(re.findall(r"[\w-]+", " ".join(page.read_text("utf-8") for page in pages)))


def sections_in(annotation, found):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if annotation not in found:
            found.add(annotation)
            for field in annotation.model_fields.values():
                sections_in(field.annotation, found)
    else:
        for each in get_args(annotation):
            sections_in(each, found)
    return found


def keys_of(*sections):
    return {field.alias or name for each in sections for name, field in each.model_fields.items()}


def test_every_key_is_documented():
    variables = {f"CREWGATE_{key.upper()}" for key in keys_of(ProcessSettings)}
    assert keys_of(TeamConfig, Agent) | variables <= words_in(ROOT / "docs/configuration.md")
    platforms = [path.parent.name for path in ROOT.glob("channels/*/__init__.py")]
    roots = [TeamConfig, Workflow, *(import_module(f"channels.{p}").Settings for p in platforms)]
    sections = {section for root in roots for section in sections_in(root, set())}
    assert not keys_of(*sections) - words_in(*PAGES)


def commands_in(group):
    for name, command in getattr(group, "commands", {}).items():
        yield name, command
        yield from commands_in(command)


def test_every_command_and_option_is_documented():
    commands = list(commands_in(typer.main.get_command(build_cli())))
    assert not {name for name, _ in commands} - words_in(ROOT / "docs/commands.md")
    shown = (each for _, command in commands for each in command.params if not each.hidden)
    options = {name for each in shown for name in each.opts}
    assert not {name for name in options if name.startswith("--")} - words_in(*PAGES)
    routing = (ROOT / "docs/routing.md").read_text("utf-8")
    assert not [name for name in all_commands() if f"`/{name}" not in routing]
