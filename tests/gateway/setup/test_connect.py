"""`crewgate connect`."""

import asyncio
import base64
import gzip
import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from typer.testing import CliRunner

from crewgate.errors import CrewgateError, InputError
from gateway.app import load_team
from gateway.main import build_cli
from gateway.setup import feishu as connecting
from gateway.setup.bots import NewBot
from gateway.team.folder import Folder
from tests.simulators.feishu import MENTION_ONLY, FakeFeishu
from tests.simulators.feishu_api import CONTACTS, NAMES
from tests.support.teams import TEAM


async def connect(site, platform, *arguments, typed=None, url=None):
    words = ["connect", platform.channel, *arguments, "--base-url", url or platform.url]
    invoke, words = CliRunner().invoke, [*words, "--dir", str(site.path)]
    ran = await asyncio.to_thread(invoke, build_cli(), words, typed, catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    return ran.output


def config(site):
    return load_team(Folder(site.path)).config


async def test_a_scan_takes_an_empty_folder_to_a_team_that_answers(site, feishu, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    feishu.scan(scopes=MENTION_ONLY)
    output = await connect(site, feishu)
    assert "on script/rehearsal." in output
    assert 0 < max(len(line) for line in output.splitlines() if "█" in line) <= 80
    asked = parse_qs(urlsplit(re.search(r"http\S+launcher\S+", output)[0]).query)
    addons = json.loads(gzip.decompress(base64.urlsafe_b64decode(asked["addons"][0] + "==")))
    assert asked["name"] == ["Lead"]
    assert set(addons["scopes"]["tenant"]) > MENTION_ONLY
    assert addons["callbacks"]["items"] == ["card.action.trigger"]
    assert f"`im:message.group_msg` approved at {feishu.url}/app/cli_main/auth" in output

    written, env = (site.path / "crewgate.yaml").read_text(), site.path / ".env"
    assert "app-secret" not in written + output
    assert "# The starter team" in written
    assert env.stat().st_mode & 0o077 == 0
    [ann] = config(site).people
    assert (ann.name, ann.admin, ann.ids) == ("Ann", True, {"feishu": (feishu.ANN,)})
    await site.start()
    await feishu.say("/agents")
    await feishu.wait_for("PM")


async def test_each_agent_gets_its_own_app_and_the_scanner_is_listed_once(site, feishu):
    site.configure(TEAM, people={"name": "Boss", "feishu": feishu.ANN})
    feishu.scan("pm")
    feishu.scan("dev")
    output = await connect(site, feishu, "--agent", "pm", "--agent", "dev")
    assert "name=PM" in output
    team = load_team(Folder(site.path))
    assert team.crew.router.owners == {("feishu", "pm"): "pm", ("feishu", "dev"): "dev"}
    assert [(each.name, each.admin) for each in team.config.people] == [("Boss", True)]


async def test_without_the_contacts_scope_the_scanner_is_admitted_by_open_id(site, feishu):
    site.configure(people=[{"name": "Admin", "telegram": 1}])
    feishu.scan(scopes=MENTION_ONLY - {CONTACTS, NAMES})
    await connect(site, feishu)
    other, scanner = config(site).people
    assert (other.admin, scanner.admin) == (False, True)
    assert scanner.ids == {"feishu": (feishu.open_id(feishu.ANN),)}


async def test_the_app_lives_where_its_scanner_does(feishu, monkeypatch):
    bot = NewBot("feishu", "main", "Lead")
    async with FakeFeishu() as lark:
        monkeypatch.setattr(connecting, "FEISHU", feishu.url)
        monkeypatch.setattr(connecting, "LARK", lark.url)
        feishu.scans = [{"error": "authorization_pending", "user_info": {"tenant_brand": "lark"}}]
        lark.scans = [{"client_id": "cli_lark", "client_secret": "secret"}]
        app = await connecting.register(bot, feishu.url, print)
        assert (app.id, app.base_url) == ("cli_lark", lark.url)
        lark.scan()  # by someone in a Feishu tenant
        assert (await connecting.register(bot, lark.url, print)).base_url == feishu.url


async def test_a_declined_scan_or_a_wrong_secret_saves_nothing(site, feishu):
    before = site.configure().path / "crewgate.yaml"
    text, feishu.scans = before.read_text(), [{"error": "access_denied"}]
    with pytest.raises(CrewgateError, match="declined"):
        await connect(site, feishu)
    with pytest.raises(CrewgateError, match="app_secret is wrong"):
        await connect(site, feishu, "--app-id", feishu.account()["app_id"], typed="wrong\n")
    assert before.read_text() == text
    assert not (site.path / ".env").exists()


async def test_an_account_is_replaced_only_when_asked_and_keeps_its_settings(
    site, feishu, monkeypatch
):
    monkeypatch.setenv("FEISHU_SECRET", "another app's")
    old = feishu.account(groups="oc_a") | {"app_id": "cli_old"}
    site.configure(TEAM, channels={"feishu": {"main": old}})
    with pytest.raises(InputError, match="exists already"):
        await connect(site, feishu)
    with pytest.raises(InputError, match="Did you mean `dev`"):
        await connect(site, feishu, "--agent", "devv")
    with pytest.raises(InputError, match="cannot hold"):  # before any app is made
        await connect(site, feishu, "--account", "a/b")
    await connect(site, feishu, "--replace", "--app-id", "cli_main", typed="app-secret\n")
    account = config(site).account("feishu", "main")
    assert (account.app_id, account.groups) == ("cli_main", ("oc_a",))
    assert account.app_secret.get_secret_value() == "app-secret"


async def test_new_credentials_are_tried_through_the_accounts_proxy(site, telegram):
    account, nowhere = telegram.account(proxy=telegram.url), "http://telegram.test"
    site.configure(channels={"telegram": {"main": account | {"token": "1:old"}}})
    await connect(site, telegram, "--replace", account["token"], url=nowhere)
    assert config(site).account("telegram", "main").token.get_secret_value() == account["token"]


async def test_a_telegram_token_is_tried_saved_and_privacy_mode_explained(site, telegram):
    (env := site.write(".env", "")).chmod(0o644)
    token = telegram.account()["token"]
    telegram.bots["main"].privacy = True
    site.configure()
    with pytest.raises(InputError, match="not a bot token"):
        await connect(site, telegram, typed="hello\n")
    with pytest.raises(CrewgateError, match="Nothing was saved"):
        await connect(site, telegram, token + "x")
    output = await connect(site, telegram, typed=f"{token}\n")
    assert "/setprivacy" in output
    with pytest.raises(InputError, match=r"is channels\.telegram\.main already"):
        await connect(site, telegram, token, "--account", "second")
    assert token not in output + (site.path / "crewgate.yaml").read_text()
    assert config(site).account("telegram", "main").token.get_secret_value() == token
    assert env.stat().st_mode & 0o007 == 0
