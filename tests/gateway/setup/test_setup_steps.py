"""Set-up's steps that the browser's test does not take."""

from functools import partial

import pytest

from crewgate.errors import InputError
from gateway.app import load_team
from gateway.setup.model import ModelChoice, connect_model
from gateway.setup.template import apply_template
from gateway.team.folder import Folder
from gateway.team.starter import write_team
from orchestration.workflows.library import read_library
from tests.simulators.github_pulls import FakeGitHubForge

KEY = "sk-zebrafish-0123456789"


async def test_a_stored_key_never_goes_to_a_new_address(site, model):
    site.write(".env", f"DEEPSEEK_API_KEY={KEY}\nCUSTOM_API_KEY={KEY}\n")
    other = {"base_url": f"{model.url}/other", "api_key": "${CUSTOM_API_KEY}"}
    for name in ("deepseek", "custom"):
        site.configure(providers={"custom": other, "fake": other})
        choice = ModelChoice(name, f"{model.url}/v1", model="small")
        assert f"{name}-2/small answered" in str(
            (await connect_model(Folder(site.path), choice))[0]
        )
    for wrong, said in (
        (ModelChoice("", model.url + "/${CUSTOM_API_KEY}"), "the value itself"),
        (ModelChoice("custom/x", model.url), "provider's name"),
        (ModelChoice("", "http://[x"), "as a URL"),
        (ModelChoice("custom", key="密钥：sk-1"), "stray character"),
    ):
        with pytest.raises(InputError, match=said):
            await connect_model(Folder(site.path), wrong)
    assert len(model.asked) == 2 and KEY not in str([each.headers for each in model.asked])


async def test_caps_outlive_a_model_without_a_price(site, model):
    write_team(folder := Folder(site.path), "studio")
    with folder.config_file.open("a") as file:
        file.write(f"providers:\n  doubao: {{base_url: {model.url}/v1}}\n")
    said = await connect_model(folder, ModelChoice("doubao", model="unlisted", key=KEY))
    config = load_team(folder).config
    assert "caps on tokens" in str(said[1]) and config.budget.daily_tokens
    assert {agent.model for agent in config.agents} == {"doubao/unlisted"}
    assert folder.variables()["ARK_API_KEY"] == KEY

    site.configure(budget={"daily": 1}, providers={"doubao": {"base_url": f"{model.url}/v1"}})
    with pytest.raises(InputError, match="Give its price"):
        await connect_model(folder, ModelChoice("doubao", model="unlisted"))
    price = {"input": 1, "output": 2}
    await connect_model(folder, ModelChoice("doubao", model="unlisted", price=price))
    assert load_team(folder).config.budget.daily == 1


async def test_a_repository_and_then_the_dev_team_on_it(site, model, tmp_path):
    site.write("agents/lead/SOUL.md", "My own words.")
    site.write("workflows/old.yaml", "steps: [{id: a, agent: gone, task: Go}]")
    bindings = [{"agent": each, "match": {"peer": each}} for each in ("lead", "gone")]
    people = [{"name": "Ann", "telegram": 501}]
    await site.configure([{"id": "lead"}, {"id": "gone"}], bindings=bindings, people=people).start()
    async with FakeGitHubForge(tmp_path, {"Makefile": "test:\n\ttrue\n"}) as forge:
        added = await site.api.post("/setup/repository", url=str(forge.remote), agents=["lead"])
        assert {"ok": True, "text": "check: make test"} in added["remarks"]
        [name] = site.gateway.team.config.by_id["lead"].repos
        await site.api.post("/setup/template", template="dev-team", repo=name)
    team = site.gateway.team
    assert team.config.by_id["backend"].repos == {name: "write"} and list(team.config.repos) == [
        name
    ]
    assert team.config.by_id["backend"].model == "fake/lead"
    assert [each.agent for each in team.config.bindings if each.match.peer] == ["lead"]
    assert team.config.people[0].name == "Ann" and "My own" not in team.crew.personas["lead"]
    assert [each["name"] for each in await site.api.get("/workflows")] == ["change", "feature"]
    [kept] = (site.path / ".crewgate/replaced").iterdir()
    assert (kept / "agents/lead/SOUL.md").read_text() == "My own words."
    assert (kept / "workflows/old.yaml").exists() and "gone" in (kept / "crewgate.yaml").read_text()


def test_any_template_can_follow_another(site):
    write_team(folder := Folder(site.path))
    for name in ("studio", "assistants", "ci-monitor", "content", "research", "starter"):
        apply_template(folder, partial(load_team, folder, None), name, "zh", None)
        team = load_team(folder)
        assert team.config.language == "zh" and not read_library(team.crew).faults
