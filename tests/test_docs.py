"""The docs' YAML examples load, their commands exist, and their links lead somewhere."""

import json
import re
from pathlib import Path
from textwrap import dedent, indent
from typing import get_args

import pytest
import typer
from pydantic import BaseModel

from agents.config import Agent
from channels import account_class, channel_names
from crewgate.files import YamlFile
from gateway.app import all_commands, load_team
from gateway.evals.cases import read_cases
from gateway.main import build_cli
from gateway.team.config import TeamConfig
from gateway.team.folder import Folder
from gateway.team.settings import ProcessSettings
from orchestration.workflows import status_file
from orchestration.workflows.definition import Workflow
from orchestration.workflows.library import read_library
from tests.support.wire import ROOT

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
FENCED = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.S | re.M)
EXAMPLES = [
    pytest.param(dedent(block), id=f"{page.name}:{number}")
    for page in PAGES
    for number, (language, block) in enumerate(FENCED.findall(page.read_text("utf-8")), 1)
    if language in ("yaml", "yml") or re.match(r"\s*(agents|channels|defaults|steps):", block)
]
# What an example may take for granted.
CAST = "lead pm dev architect backend frontend qa ops writer artist reviewer researcher analyst"
BASE = {
    "defaults": {"model": "ollama/any"},
    "agents": [{"id": name} for name in CAST.split()],
    "people": [{"name": "张三", "telegram": 1}],
    "channels": {
        "feishu": {"main": {"app_id": "cli_x", "app_secret": "x"}},
        "telegram": {"main": {"token": "1:x"}},
        "github": {"ci": {"secret": "x"}},
        "webhook": {"alerts": {"secret": "x"}},
    },
}


def over_base(text):
    """The example as it is typed, with what it leaves out merged in."""
    for key in ("defaults", "channels"):
        base = json.dumps(BASE[key])
        text = re.sub(rf"^{key}:.*\n( +)(?<!}}\n)", rf"\g<0><<: {base}\n\1", text, flags=re.M)
        text = re.sub(rf"^{key}: {{", f"{key}: {{<<: {base}, ", text, flags=re.M)
    return f"{text}\n<<: {json.dumps(BASE)}"


@pytest.mark.parametrize("text", EXAMPLES)
def test_an_example_loads(site, text):
    data, config = YamlFile(Path("example"), text).data(), ""
    if "scrape_configs" in data:  # Prometheus's
        assert data["scrape_configs"][0]["job_name"] == "crewgate"
    elif "steps" in data:
        site.write("workflows/example.yaml", text)
    elif "cases" in data:
        assert read_cases(site.write("evals.yaml", text), TeamConfig.model_validate(BASE))
    elif "replies" in data:
        site.write("example.yaml", text)
        config = "defaults: {model: script/example}"
    elif data.keys() <= TeamConfig.model_fields.keys():
        config = text
    elif "stages" not in data:  # an agent's keys
        others = "".join(f"  - id: {name}\n" for name in CAST.split())
        config = f"agents:\n{others}  - <<: {{id: example}}\n{indent(text, '    ')}"
    site.write("rehearsal.yaml", "replies: []")
    site.write("crewgate.yaml", over_base(config))
    names = re.findall(r"\$\{(\w+)\}", text)
    site.write(".env", "".join(f"{n}={'123:abc' if 'TOKEN' in n else 'abc'}\n" for n in names))
    crew = load_team(Folder(site.path)).crew
    assert not read_library(crew).faults
    if "stages" in data:
        status_file.validate(crew, Path("STATUS.yaml"), text)


def typed_commands(page):
    """The words after `crewgate`, wherever the page has it as code."""
    text = page.read_text("utf-8")
    blocks = [block for language, block in FENCED.findall(text) if language != "python"]
    spans = re.findall(r"`([^`]+)`", FENCED.sub("", text))
    if page.name == "commands.md":  # its table leaves the name out
        cells = re.findall(r"^\| (`.*?) \| ", text, re.M)
        spans += [f"crewgate {span}" for span in re.findall(r"`([^`]+)`", " ".join(cells))]
    lines = "\n".join(blocks).replace("\\\n", " ").splitlines()
    for line in (*lines, *(span.replace("\n", " ") for span in spans)):
        line = re.sub(r"\"[^\"]*\"|'[^']*'", "TEXT", line)
        starts = r"(?:^ *|[$|;&] +|=\S+ +|(?:exec|run) (?:\S+ )*?)crewgate (?!crewgate)"
        for rest in re.findall(starts + r"(.*?)(?= [|#>]| &&|;|$)", line):
            yield re.sub(r"[\[\]]", "", rest).split()


def faults_in(words, command):
    if hasattr(command, "commands") and words and not words[0].startswith(("-", "...")):
        for name in re.split(r"\\?\|", words[0]):
            if name in command.commands:
                yield from faults_in(words[1:], command.commands[name])
            else:
                yield name
    else:
        known = {"--help", "--dir", *(name for each in command.params for name in each.opts)}
        yield from {w.partition("=")[0] for w in words if re.match(r"--\w", w)} - known


def test_every_command_and_option_that_is_printed_exists():
    cli = typer.main.get_command(build_cli())
    assert list(faults_in(["agents", "list|lst", "--bindings", "--all"], cli)) == ["--all", "lst"]
    printed = [(page.name, words) for page in PAGES for words in typed_commands(page)]
    assert len(printed) > 80
    assert not [(page, " ".join(words)) for page, words in printed if any(faults_in(words, cli))]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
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


def test_every_page_is_in_an_index_and_links_to_its_translation():
    for page in PAGES:
        name, is_chinese = page.name.partition(".")[0], ".zh." in page.name
        index = (ROOT / ("README.zh.md" if is_chinese else "README.md")).read_text("utf-8")
        assert page.parent == ROOT or f"(docs/{page.name})" in index
        if is_chinese:
            assert f"[English]({name}.md)" in page.read_text("utf-8")
            assert f"[中文]({page.name})" in page.with_name(f"{name}.md").read_text("utf-8")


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
    assert keys_of(TeamConfig, Agent, ProcessSettings) <= words_in(ROOT / "docs/configuration.md")
    roots = [TeamConfig, Workflow, *map(account_class, channel_names())]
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
