"""Every template, as `init` leaves it."""

import re
import shutil

import pytest

from agents.models.providers import PRESETS
from agents.persona import persona
from crewgate.errors import CrewgateError
from gateway.app import CAPABILITIES, load_team
from gateway.routing_checks.explain import Probe, ask_bindings
from gateway.team.folder import Folder
from gateway.team.starter import template_names, write_team
from tests.support.wire import need, until

NAMES = ["assistants", "ci-monitor", "content", "dev-team", "research", "starter", "studio"]
CHINESE = re.compile("[\u4e00-\u9fff]")
# What to say in each language, and words of the last thing that comes of it.
REHEARSALS = {
    "starter": [("build a login system", "next step"), ("做一个登录系统", "下一步")],
    "dev-team": [("build a home page", "demo is complete"), ("做一个首页", "demo 已完成")],
    "ci-monitor": [("/workflow run triage", "example alert"), ("/workflow run triage", "通知示例")],
    "assistants": [("is my code ready?", "I asked Reviewer"), ("/workflow run digest", "早上好")],
    "research": [
        ("/workflow run research x", "The report"),
        ("/workflow run research x", "报告会"),
    ],
    "content": [("/workflow run daily", "is complete"), ("/workflow run daily", "已完成")],
    "studio": [("make a card", "demo is complete"), ("做一张贺卡", "demo 已完成")],
}


def checked(folder):
    team = load_team(folder)
    assert [warning for feature in CAPABILITIES for warning in feature.lint(team)] == []
    assert [fault for feature in CAPABILITIES for fault in feature.faults(team)] == []
    return team


@pytest.fixture(autouse=True)
def programs():
    need(shutil.which("git") and shutil.which("bwrap"), "git and bubblewrap")


def test_there_are_seven():
    assert template_names() == NAMES


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("name", NAMES)
async def test_it_checks_cleanly_and_plays_its_rehearsal_through(site, name, language):
    write_team(folder := Folder(site.path), name, language)
    for agent in checked(folder).config.agents:
        text = persona(site.path, agent)
        assert 100 < len(text) < 2000 and bool(CHINESE.search(text)) == (language == "zh")
    for path in site.path.rglob("*"):
        if path.suffix in (".md", ".yaml", ".py", ".sh", ".html"):
            assert not re.search("[«¦»]|#include", path.read_text(encoding="utf-8")), path

    await site.start()
    opening, ending = REHEARSALS[name][language == "zh"]
    await site.api.post("/chat", text=opening)

    async def played():
        assert not site.rows("SELECT result FROM tasks WHERE state = 'failed'")
        for question in (await site.api.get("/questions"))["items"]:
            assert question["choices"][0] == "APPROVED", question
            await site.api.post(f"/questions/{question['id']}/answer", choice="APPROVED")
        return site.rows("SELECT 1 FROM messages WHERE instr(text, ?)", ending)

    await until(played)
    assert not site.rows("SELECT text FROM messages WHERE text LIKE '%has no reply%'")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("provider", "priced"), [("anthropic", True), ("kimi", True), ("qwen", False)]
)
def test_a_key_brings_its_model_and_caps_on_money_or_else_tokens(site, name, provider, priced):
    site.write(".env", f"{PRESETS[provider].key_variables[0]}=sk-test\n")
    assert write_team(Folder(site.path), name).priced == priced
    config = checked(Folder(site.path)).config
    assert {agent.model.partition("/")[0] for agent in config.agents} == {provider}
    assert (bool(config.budget.daily), bool(config.budget.daily_tokens)) == (priced, not priced)


def test_secrets_are_ignored_in_a_folder_that_is_a_repository_already(site):
    site.write(".gitignore", ".crewgate/\ndist")
    write_team(Folder(site.path))
    assert (site.path / ".gitignore").read_text() == ".crewgate/\ndist\n.env\n"


def test_the_terminal_reaches_the_assistant_whatever_the_words(site):
    write_team(Folder(site.path), "assistants")
    team, text = load_team(Folder(site.path)), "please review the news"
    assert ask_bindings(team, Probe(text=text)).agent == "assistant"
    assert ask_bindings(team, Probe(channel="feishu", text=text)).agent == "reviewer"


def test_without_git_the_development_team_says_so_and_writes_nothing(site, monkeypatch):
    monkeypatch.setenv("PATH", str(site.path))
    with pytest.raises(CrewgateError, match="Install git"):
        write_team(Folder(site.path), "dev-team")
    assert list(site.path.iterdir()) == []
