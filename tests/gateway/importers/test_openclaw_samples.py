"""Whole configurations: ours, and published ones with the answers of OpenClaw's own resolver."""

import json
import re

import pytest
from typer.testing import CliRunner

from gateway.app import load_team
from gateway.main import build_cli
from tests.payloads import openclaw
from tests.support.wire import sample, sample_path

SIX_IN_ONE_GROUP = "shenhao-stu__openclaw-agents"
NINE_APPS = "wanikua__danghuangshang"
LEFT_BEHIND = {
    "ours": "channels.feishu.typingIndicator",
    "MontellaGreat__openclaw-agent-team": "channels.feishu.typingIndicator",
    "raulvidis__openclaw-multi-agent-kit": "bindings[9]",
    SIX_IN_ONE_GROUP: "channels.feishu.blockStreaming",
    NINE_APPS: "agents.list[9].runTimeoutSeconds",
}


def output_of(result, *words, typed=None):
    return CliRunner().invoke(build_cli(), [*words, "--dir", str(result.folder.path)], typed).stdout


def whole(name):
    if name == "ours":
        return {"openclaw.json": openclaw.config()}
    return sample_path(f"openclaw/configs/{name}.json")


@pytest.mark.parametrize("name", LEFT_BEHIND)
def test_a_whole_config_imports_passes_check_and_reports(imported, name):
    result = imported(whole(name))
    assert LEFT_BEHIND[name] in [each["setting"] for each in result.report["left_behind"]]
    assert "Fill in" in result.notes("to_do", "channels.")
    assert not list(result.team.config.accounts())
    checked = output_of(result, "check", "--json")
    assert json.loads(checked)["ok"]
    assert "never applies" not in checked


@pytest.mark.parametrize("name", LEFT_BEHIND)
def test_its_bots_load_once_the_report_is_followed(imported, name):
    result = imported(whole(name))
    env, config = result.folder.env_file, result.folder.config_file
    env.write_text(re.sub(r"(\w+)=\n", r"\1=1:\1\n", env.read_text()))
    config.write_bytes(re.sub(rb"enabled: false,?", b"", config.read_bytes()))
    written = sum(map(len, result.written["channels"].values()))
    assert len(list(load_team(result.folder).config.accounts())) == written > 0


def as_probe(message):
    return {
        "channel": message["channel"],
        "account": message["accountId"],
        "kind": "direct" if message["peer"]["kind"] == "direct" else "group",
        "peer": message["peer"]["id"],
        "parent": message.get("parentPeer", {}).get("id", ""),
        "guild": message.get("guildId", ""),
        "team": message.get("teamId", ""),
        "roles": message.get("memberRoleIds", []),
    }


def test_the_narrowest_binding_wins_and_agents_that_share_a_group_are_reached_by_name(imported):
    result = imported(whole("ours"))
    group = {"channel": "feishu", "kind": "group", "peer": "oc_kitchen"}
    assert result.route(**group, text="hello") == "cook"
    assert result.route(**group, text="@Baker ask the cook") == "baker"
    assert result.route(**group, text="@Buyer hello") == "cook"
    assert "share this group" in result.notes("changed", "bindings[1]")
    assert "`accountId`" in result.notes("changed", "bindings[2].match.account")
    probes = [
        {"channel": "feishu", "account": "market", "kind": "direct", "peer": "ou_1"},
        {"channel": "feishu", "account": "default", "kind": "direct", "peer": "ou_1"},
        {"channel": "telegram", "account": "any", "kind": "direct", "peer": "640"},
        {"channel": "telegram", "account": "any", "kind": "direct", "peer": "641"},
    ]
    assert routed_by_command(result, probes) == ["buyer", "host", "cook", "baker"]


def routed_by_command(result, probes):
    lines = "\n".join(map(json.dumps, probes))
    routed = output_of(result, "route", "--batch", "--bindings-only", typed=lines)
    return [json.loads(line)["agent"] for line in routed.splitlines()]


def test_every_message_goes_to_the_agent_that_openclaw_chose(imported):
    recorded = sample("openclaw/routing.json")
    for number, each in enumerate(recorded["sets"]):
        config = {"agents": recorded["agents"], "bindings": each["bindings"]}
        result = imported({"openclaw.json": config}, f"team{number}")
        probes = [as_probe(case["message"]) for case in each["cases"]]
        expected = [case["agent"] for case in each["cases"]]
        assert [result.route(**probe) for probe in probes] == expected
    assert routed_by_command(result, probes) == expected


def test_six_agents_bound_to_one_group_are_all_reached_by_name(imported):
    result = imported(whole(SIX_IN_ONE_GROUP))
    group = {"channel": "feishu", "kind": "group", "peer": "oc_YOUR_GROUP_ID"}
    for agent in ("planner", "ideator", "critic", "surveyor", "writer", "reviewer"):
        assert result.route(**group, text=f"@{agent.title()} ask the planner") == agent
    assert result.route(**group, text="hello") == "planner"
    assert result.route(**group, text="@coder hello") == "planner"
    assert "share this group" in result.notes("changed", "bindings[1]")


def test_account_is_read_as_the_account_id_that_was_meant(imported):
    result = imported(whole(NINE_APPS))
    assert result.route(channel="feishu", account="hubu", peer="ou_1") == "hubu"
    assert "`accountId`" in result.notes("changed", "bindings[4].match.account")
