"""The team folder's files, as people save and mistype them."""

import json
import sys
from contextlib import ExitStack
from functools import partial

import pytest
from typer.testing import CliRunner

from crewgate.errors import CrewgateError, InputError
from gateway.app import load_team
from gateway.cli.connection import connect
from gateway.main import build_cli, own_gateway
from gateway.reload import Reload
from gateway.team.folder import Folder
from tests.support.chinese import english_in
from tests.support.wire import free_port, until

SECRET = "sk-very-secret-123"
HEAD = "defaults: {model: ollama/small}\nagents:\n  - id: lead\n"


def load(site, text, env=""):
    site.write("crewgate.yaml", text)
    site.write(".env", env)
    return load_team(Folder(site.path))


@pytest.mark.parametrize(
    ("rest", "line", "words"),
    [
        ("    modle: x/y", 4, "agents[0].modle: unknown key. Did you mean `model`?"),
        ("    model: gpt", 4, "agents[0].model: write it as provider/model"),
        ("    model: deepsek/x", 4, "Did you mean `deepseek`?"),
        ("    talks_to: [leed]", 4, "agents[0].talks_to: no agent has the id `leed`"),
        ("    timeout: soon", 4, "such as 90s"),
        ("    sandbox: {network: none}", 4, "true, false or a list of hosts"),
        ("people:\n  - name: A\n    agents:\n    # - lead", 6, "people[0].agents: is empty"),
        ("repos:\n  a: {url: x, branches: fix/* feature/*}", 5, "has no spaces"),
        ("repos:\n  a:\n    url: x\n    check:\n      make lint\n      make test", 8, "Put `|`"),
        ("    talks_to: *", 4, 'as in "*"'),
        ("  - {id: b, name: LEAD}", 4, "`LEAD` already names agents[0]"),
        ("\tname: x", 4, "Indent with spaces"),
        ("timezone: Beijing", 4, "Asia/Shanghai"),
        ("bindings:\n  - {agent: led}", 5, "bindings[0].agent: no agent"),
        ("bindings:\n  - {agent: lead, match: {regex: '('}}", 5, "not a regular expression"),
        ("bindings:\n  - {agent: lead, match: {channel: telgram}}", 5, "`telegram`"),
        (
            "people:\n  - {name: A, admn: true}",
            5,
            "people[0].admn: unknown key. Did you mean `admin`?",
        ),
        ("bindings:\n  - {agent: lead, match: {contains: ''}}", 5, "is empty"),
        ("channels:\n  webhook:\n    a/b: {secret: SECRET}", 6, "rename it"),
        ("channels:\n  github:\n    a: {secret: SECRET, events: ci_fail}", 6, "`ci_failure`?"),
        ("channels:\n  github:\n    a: {mode: polling, repos: a/b, events: push}", 6, "a webhook"),
        ("people:\n  - {name: A, telegran: 5}", 5, "Did you mean `telegram`?"),
        (
            "channels:\n  telegram:\n    main: {}",
            6,
            "channels.telegram.main.token: this key is required",
        ),
        ("channels:\n  telegram:\n    token: SECRET", 6, "under an account's name"),
        ("channels:\n  telegram:\n    main: {token:SECRET}", 6, "a space"),
        ("channels:\n  telegram:\n    main: {tokn: SECRET}", 6, "Did you mean `token`?"),
        ("channels:\n  telegram:\n    main: {token: [SECRET]}", 6, "expected text"),
        ("channels:\n  telegram:\n    main: {token: SECRET, token: SECRET2}", 6, "duplicate key"),
        ("channels:\n  telegram:\n    main: {token: *SECRET}", 6, "Quote a value"),
        ("channels:\n  telegram:\n    main: {token: ${TOKEN}}", 6, "quote a reference"),
        (
            "channels:\n  telegram:\n    main:\n      token: ${NO_SUCH}",
            7,
            "Add NO_SUCH=... to .env",
        ),
        ("channels:\n  webhook:\n    a: {}", 6, "channels.webhook.a.secret: this key is required"),
        ("channels:\n  webhook:\n    a: {secret: ' '}", 6, "this secret is empty"),
        (
            "channels:\n  webhook:\n    a: {secret: SECRET, deliver_to: {channel: feishu, chat: c}}",
            6,
            "no `feishu` bot",
        ),
    ],
)
def test_a_wrong_file_is_explained_without_its_secrets(site, rest, line, words):
    with pytest.raises(InputError) as refusal:
        load(site, HEAD + rest.replace("SECRET", SECRET) + "\n")
    assert f"crewgate.yaml:{line}: " in str(refusal.value)
    assert words in str(refusal.value)
    assert SECRET not in str(refusal.value)


def test_files_saved_on_windows_read_like_clean_ones(site):
    text = (
        HEAD + "    name: ${NAME}\n    aliases: 组长\n    prompt: $${KEPT}\n  - id: 7\nbindings:\n"
    )
    site.write("agents/lead/soul.MD", "\ufeff你很耐心。\r\n")
    team = load(site, "\ufeff" + text.replace("\n", "\r\n"), "\ufeffNAME = 老张 # 注释\r\n")
    lead, other = team.config.agents
    assert (lead.name, lead.aliases, lead.prompt, other.id) == ("老张", ("组长",), "${KEPT}", "7")
    assert "\n你很耐心。\n" in team.crew.personas["lead"]


def test_a_persona_that_would_be_missed_is_pointed_out(site):
    site.write("agents/lead/SOUL.md.txt", "Saved by Notepad.")
    team = load(site, HEAD + "  - {id: dev, workspace: nowhere}\n  - id: qa\n")
    misnamed, missing = Reload.lint(team)
    assert misnamed.endswith("SOUL.md.txt is not read; rename it SOUL.md.")
    assert missing.startswith("dev: its workspace")


def test_the_environment_wins_over_the_env_file(site, monkeypatch):
    monkeypatch.setenv("NAME", "Outer")
    assert load(site, HEAD + "    name: ${NAME}\n", "NAME=Inner").config.agents[0].name == "Outer"


def test_a_wrong_env_line_is_named_but_not_shown(site):
    with pytest.raises(InputError, match=r"\.env:3: write each line as NAME=value$"):
        load(site, HEAD, f"A=1\n\nKEY: {SECRET}\n")


def test_an_agent_keeps_the_defaults_that_it_does_not_override(site):
    text = (
        "defaults: {model: ollama/a, tools: {deny: exec}}\nagents: [{id: a, tools: {allow: '*'}}]"
    )
    [agent] = load(site, text).config.agents
    assert (agent.model, agent.tools.allow, agent.tools.deny) == ("ollama/a", ("*",), ("exec",))


def test_a_disabled_account_needs_no_credentials(site):
    text = HEAD + "channels:\n  telegram:\n    main: {enabled: no, token: '${LATER}'}\n"
    assert list(load(site, text).config.accounts()) == []


async def test_a_wrong_configuration_exits_2(site):
    site.write("crewgate.yaml", HEAD + "    modle: x/y\n")
    served, checked = await site.cli("serve"), await site.cli("check", "--json")
    assert (served.code, checked.code) == (2, 2)
    assert "crewgate.yaml:4" in served.err
    assert json.loads(checked.out)["errors"] == [served.err.strip()]


@pytest.mark.parametrize(
    ("module", "extra"), [("slack_sdk", "slack"), ("psycopg", "cluster"), ("redis", "cluster")]
)
def test_check_fails_for_want_of_an_extra(site, monkeypatch, module, extra):
    nowhere = f"127.0.0.1:{free_port()}"
    account = {"bot_token": "a", "app_token": "b", "base_url": f"http://{nowhere}"}
    site.configure(channels={"slack": {"main": account}})
    monkeypatch.setenv("CREWGATE_DATABASE_URL", f"postgresql://{nowhere}/team")
    monkeypatch.setenv("CREWGATE_REDIS_URL", f"redis://{nowhere}")
    check = partial(CliRunner().invoke, build_cli(), ["check", "--dir", str(site.path)])
    assert check().exit_code == 0  # nothing is connected to
    for name in [name for name in sys.modules if name.partition(".")[0] == module] or [module]:
        monkeypatch.setitem(sys.modules, name, None)
    ran = check()
    assert ran.exit_code == 1 and f"`{extra}` extra" in ran.output


async def test_a_first_run_without_a_key_rehearses(site):
    site.shortcuts = False
    await site.spawn()
    await until(lambda: "crewgate chat" in site.log_file.read_text())  # once it is serving
    ran = await site.cli("chat", "@Lead build a login system")
    said = [line.partition(":")[0] for line in ran.out.splitlines() if line]
    assert sorted(said) == ["*Rehearsal", *["*Rehearsal*"] * 3, "Dev", "Lead", "Lead", "PM"]


async def test_chat_writes_the_starter_team_into_a_new_folder_and_answers_in_chinese(site):
    site.path.rmdir()
    ran = await site.cli("chat", "@Lead 做一个登录系统")
    assert ran.code == 0 and "Wrote the starter team" in ran.err
    assert "PM: 需求" in ran.out and "Dev: 设计" in ran.out and "下一步由你决定" in ran.out
    assert not english_in(ran.out)


async def test_init_takes_the_first_key_and_replaces_nothing(site):
    site.env["DEEPSEEK_API_KEY"] = SECRET
    assert (await site.cli("init", "--language", "zh")).code == 0
    config = load_team(Folder(site.path)).config
    assert (config.language, config.default_agent.model.split("/")[0]) == ("zh", "deepseek")
    assert (await site.cli("init")).code == 2
    assert (await site.cli("agent", "add", "qa", "--name", "测试")).code == 0
    edited = (site.path / "crewgate.yaml").read_text()
    assert "# 入门团队" in edited
    assert SECRET not in edited
    listed = json.loads((await site.cli("agents", "list", "--json")).out)
    assert [agent["name"] for agent in listed] == ["Lead", "PM", "Dev", "测试"]


async def test_chat_needs_no_server(site, model):
    site.shortcuts = False
    site.configure([{"id": "lead"}, {"id": "pm"}])
    ran = await site.cli("chat", "--agent", "pm", stdin="one\ntwo\n")
    assert (ran.code, ran.out) == (0, "pm: echo: one\n\npm: echo: two\n\n")
    assert "echo: one" in model.asked[1].everything


async def test_a_gateway_elsewhere_needs_no_team_folder(site, tmp_path, monkeypatch):
    await site.configure().start()
    monkeypatch.setenv("CREWGATE_URL", str(site.http.base_url))
    async with connect(Folder(tmp_path / "none"), own_gateway) as gateway:
        assert [each["id"] for each in await gateway.get("/agents")] == ["main"]
    monkeypatch.setenv("CREWGATE_TOKEN", "another")
    async with connect(Folder(tmp_path / "none"), own_gateway) as gateway:
        with pytest.raises(CrewgateError, match="Check CREWGATE_TOKEN"):
            await gateway.get("/agents")


async def test_a_command_waits_for_one_that_took_the_folder_first(site, monkeypatch):
    folder, looks = Folder(site.configure().path), []

    async def found_free(_):
        looks.append(other.enter_context(folder.lock()) if not looks else other.close())

    monkeypatch.setattr("gateway.cli.connection.server_url", found_free)
    monkeypatch.setattr("gateway.observability.logs.set_up_logging", lambda _: None)
    with ExitStack() as other:
        async with connect(folder, own_gateway) as gateway:
            assert (gateway.is_own, len(looks)) == (True, 2)
