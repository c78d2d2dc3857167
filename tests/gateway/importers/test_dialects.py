"""A team of each dialect at work after its import, and the YAML dialects' settings."""

import pytest

from agents.tools.toolbox import allows
from crewgate.errors import InputError
from crewgate.files import YamlFile
from gateway.app import load_team
from gateway.importers.importing import import_team
from gateway.team.editing import edit_config
from gateway.team.folder import Folder
from tests.support.wire import until

FOLDERS = {
    "agents/lead/agent.yaml": """\
model: {provider: openai, model: gpt-4o}
soul: ./persona.md
description: Spends ${HOME} wisely
channels: [telegram]
skills: [core/delegate, core/webhook, github]
allowed_delegates: [dev, ghost]
storage: {type: kv, backend: redis}
colour: blue
""",
    "agents/lead/persona.md": "You lead.",
    "workspace/agents/dev/agent.yaml": "model: {provider: openai, model: gpt-4o-mini}",
    "workspace/agents/dev/memory.md": "We use Go.",
    "skills/github/SKILL.md": "---\ndescription: GitHub\n---\n",
    "team.md": "Ship on Fridays.",
    "global.yaml": """\
agents:
  per_agent_quota: {requests_per_minute: 20, cost_per_day: 10}
  total_quota: {cost_per_day: 50}
  shared_memory: ./team.md
  dev: {costLimit: {perTask: 0.1, daily: 1}}
project: {costLimit: {perProject: 10}}
""",
    "telegram.yaml": """\
routing:
  - match: {contains: [代码]}
    agent: dev
  - match: {chat_id: -100777}
    agent: lead
  - match: {user_id: 9, weekday: 1}
    agent: dev
  default_agent: lead
""",
    "feishu.yaml": "routing: {mode: llm, router_agent: lead, available_agents: [lead, dev]}",
    "workflows/日报.yaml": """\
name: 日报
steps:
  - {id: 收集, agent: dev, task: "Collect ${input}", output: out}
  - id: write
    agent: lead
    input: { a: ${收集.out}, b: [${input}, "${input}"], c: see ${input} too }  # both
""",
    "workflows/broken.yaml": "steps: [{id: a, agent: nobody}]",
}
HAGICODE = """\
agents:
  - name: editor
    role: 主编
    model: gpt-editor
    system_prompt: Plan ${topic}.
    temperature: 0.3
    input_from: [user, checker]
    output_to: [reporter, illustrator]
  - {name: reporter, model: gpt-reporter, input_from: [editor], output_to: [checker]}
  - {name: checker, model: gpt-checker, input_from: [], output_to: [editor], output_format: "verdict: ..."}
global_context: {magazine: Night Shift, due: 2026-01-02}
runtime: {max_concurrency: 4, max_retries: 1, timeout_seconds: 90}
workflow:
  - {step: assign, agent: editor, next: produce}
  - {step: produce, agent: [reporter, illustrator], mode: parallel, next: verify}
  - {step: verify, agent: checker, next: {APPROVED: complete, REVISE: fix}, max_loop: 3}
  - {step: fix, agent: [reporter, illustrator], next: verify}
"""


def connect(result, model, **more):
    provider = {"base_url": f"{model.url}/v1", "api_key": "fake"}
    edit_config(result.folder, lambda data: data.update(providers={"openai": provider}, **more))


async def said_in_group(site, telegram, text, **how):
    before = len(telegram.posted)
    await telegram.say(text, chat=telegram.GROUP, **how)
    await until(lambda: len(telegram.posted) > before)
    await site.settled()
    return telegram.posted[-1].text


async def run_workflow(site, name):
    ran = await site.cli("workflow", "run", name, "--input", "tides")
    assert ran.code == 0, ran.err
    return ran.out


async def test_an_openclaw_team_answers_in_a_group_and_keeps_people_apart(
    site, claw, model, telegram
):
    model.answer = lambda asked: f"{asked.agent} here"
    group = {"channel": "telegram", "peer": {"kind": "group", "id": telegram.GROUP}}
    bot = {
        "botToken": telegram.account()["token"],
        "apiRoot": telegram.url,
        "allowFrom": [telegram.ANN, telegram.BOB],
        "streaming": "off",
        "groups": {telegram.GROUP: {"topics": {"1": {"agentId": "qa"}}}},
    }
    result = claw(
        models={"providers": {"fake": {"baseUrl": f"{model.url}/v1", "apiKey": "fake"}}},
        agents={"entries": {name: {"model": f"fake/{name}"} for name in ("lead", "dev", "qa")}},
        channels={"telegram": bot},
        bindings=[{"agentId": name, "match": group} for name in ("lead", "dev")],
    )
    await site.start()
    assert "qa here" in await said_in_group(site, telegram, "hello", at=["main"])
    assert "dev here" in await said_in_group(site, telegram, "@dev hello", thread="4")

    await telegram.say("my salary is 7", user=telegram.ANN)
    await until(lambda: model.asked_of("lead"))
    await telegram.say("what do you know?", user=telegram.BOB)
    await until(lambda: len(model.asked_of("lead")) == 2)
    assert "salary" not in model.asked_of("lead")[1].everything
    assert "shared one conversation" in result.notes("changed", "session.dmScope")


async def test_a_folder_team_answers_in_a_group_and_its_workflow_runs(
    site, imported, model, telegram
):
    lead, dev = "gpt-4o", "gpt-4o-mini"
    model.answer = lambda asked: "lead here" if asked.agent == lead else "dev here"
    bot = f"bot_token: {telegram.account()['token']}\nbase_url: {telegram.url}\n"
    routing = FOLDERS["telegram.yaml"].replace("-100777", telegram.GROUP)
    connect(imported(FOLDERS | {"telegram.yaml": bot + routing}), model)
    await site.start()
    assert "lead here" in await said_in_group(site, telegram, "hello", at=["main"])
    assert "dev here" in await said_in_group(site, telegram, "看代码", at=["main"])
    assert "You lead." in model.asked_of(lead)[0].system
    assert "We use Go." in model.asked_of(dev)[0].system
    assert "lead here" in await run_workflow(site, "日报")
    assert "dev here" in model.asked_of(lead)[-1].last
    assert "see tides too" in model.asked_of(lead)[-1].last


async def test_a_hagicode_team_answers_in_a_group_and_its_workflow_runs(
    site, imported, model, telegram
):
    verdicts = iter(["REVISE: longer", "APPROVED"])
    model.answer = lambda a: next(verdicts) if a.agent == "gpt-checker" else f"{a.agent} here"
    bot = telegram.account(groups=[telegram.GROUP])
    connect(imported({"magazine.yaml": HAGICODE}), model, channels={"telegram": {"main": bot}})
    await site.start()
    assert "gpt-editor here" in await said_in_group(site, telegram, "@主编 hello")
    await run_workflow(site, "magazine")
    first, again = model.asked_of("gpt-reporter")
    assert all(text in first.everything for text in ("tides", "gpt-editor here", "Night Shift"))
    assert "longer" in again.last
    assert len(model.asked_of("gpt-checker")) == 2


def test_a_cap_on_a_model_of_unknown_price_waits_for_the_real_one(source, tmp_path):
    folder = Folder(tmp_path / "team")
    files = FOLDERS | {"agents/lead/agent.yaml": "model: {provider: anthropic, model: dearest}"}
    report = import_team(source(files), folder)
    assert "anthropic/dearest: {input" in report.as_text()
    with pytest.raises(InputError, match="price of anthropic/dearest is not known"):
        load_team(folder)
    price = {"anthropic/dearest": {"input": 100, "output": 500}}
    edit_config(folder, lambda data: data.update(prices=price))
    assert load_team(folder).config.budget.daily == 50


def test_the_folder_style_s_settings(imported):
    result = imported(FOLDERS)
    config, lead, dev = result.team.config, result.agent("lead"), result.agent("dev")
    assert (lead.talks_to, lead.skills, lead.description) == (
        ("dev",),
        ("github",),
        "Spends ${HOME} wisely",
    )
    assert (allows(lead, "kv_set"), allows(dev, "kv_set"), allows(dev, "write")) == (
        True,
        False,
        False,
    )
    assert (config.currency.code, config.budget.daily, config.budget.per_project) == ("CNY", 50, 71)
    assert (lead.budget.daily, dev.budget.daily, dev.budget.per_task) == (10, 7.1, 0.71)
    assert dev.shared_memory == ("team",)
    assert (result.folder.path / "memory/team.md").read_text() == "Ship on Fridays."
    assert config.bindings[0].llm.among == ("lead", "dev")
    for setting in ("skills[1]", "allowed_delegates[1]", "colour", "routing[2]"):
        assert result.notes("left_behind", setting)
    assert "repaired" in result.notes("changed", "telegram.yaml:8")
    assert "repaired" in result.notes("changed", "日报.yaml:6")
    assert "nobody" in result.notes("to_do", "broken.yaml")
    assert (result.folder.path / "workflows/broken.yaml.off").is_file()


def test_a_limit_that_is_not_understood_admits_nobody(imported):
    result = imported(FOLDERS | {"telegram.yaml": "whitelist: [1]\n" + FOLDERS["telegram.yaml"]})
    assert not result.written["channels"]["telegram"]["main"].keys() & {"groups", "allow_from"}


def test_a_chat_routed_to_a_missing_agent_does_not_fall_to_a_mightier_one(imported):
    routing = "groups: [-7]\ndefault_agent: lead\nrouting: [{match: {chat_id: -7}, agent: ghost}]"
    result = imported(FOLDERS | {"telegram.yaml": routing})
    assert "agents/ghost/agent.yaml" in result.notes("to_do", "routing[0].agent")
    assert result.route(channel="telegram", kind="group", peer="-7") == "ghost"
    assert (result.agent("ghost").tools.allow, result.agent("ghost").budget.daily) == ((), 10)


def test_a_rule_for_one_person_in_one_group_admits_only_that(imported):
    routing = "routing: [{match: {chat_id: -7, user_id: 9}, agent: dev}]"
    account = imported(FOLDERS | {"telegram.yaml": routing}).written["channels"]["telegram"]["main"]
    assert (account["allow_from"], account.get("groups")) == (["9 in -7"], None)


@pytest.mark.parametrize("channels", ["[{type: feishu, x: 1}]", "{Feishu: {x: 1}}"])
def test_an_agent_s_channels_may_be_tables(imported, channels):
    result = imported({"agents/a/agent.yaml": f"channels: {channels}"})
    assert list(result.written["channels"]) == ["feishu"]
    assert "Not carried" in result.notes("left_behind", "channels")


def test_hagicode_s_settings(imported):
    result = imported({"magazine.yaml": HAGICODE})
    config, editor = result.team.config, result.agent("editor")
    assert (editor.name, editor.model, editor.prompt) == (
        "主编",
        "openai/gpt-editor",
        "Plan ${topic}.",
    )
    assert config.teammates == {
        "editor": ("reporter",),
        "reporter": (),
        "checker": ("editor",),
        "illustrator": (),
    }
    assert "reporter -> checker" in result.notes("left_behind")
    assert "`illustrator` is named but not defined" in result.notes("to_do")
    assert (config.context.writers, config.context.values["due"]) == (("editor",), "2026-01-02")
    assert (config.limits.concurrency, config.limits.retries, editor.timeout) == (4, 1, 90)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("telegram.yaml", ":8: .*move `default_agent`"),
        ("workflows/日报.yaml", ":6: .*quote a reference"),
    ],
)
def test_check_gives_the_line_and_the_remedy_for_the_tutorials_mistakes(source, name, advice):
    with pytest.raises(InputError, match=advice):
        YamlFile(source(FOLDERS) / name).data()


def test_an_agent_named_in_another_case_is_the_same_agent(imported, source):
    shouted = {
        name: text.replace("agent: dev", "agent: ＤＥＶ.")
        .replace("[dev,", "[Dev,")
        .replace(" dev: {", " Dev: {")
        for name, text in FOLDERS.items()
        if name.endswith(".yaml") and not name.startswith("workflows/")
    }
    assert imported(FOLDERS | shouted, "a").written == imported(FOLDERS, "b").written
    typed = HAGICODE.replace("[user, checker]", "[User, Checker]").replace(
        "agent: editor", "agent: Editor"
    )
    plain, other = (
        imported(source({"roles.yaml": text}) / "roles.yaml", name)
        for name, text in (("c", HAGICODE), ("d", typed))
    )
    assert other.written == plain.written
