"""Limits that OpenClaw keeps outside its tool lists still hold after an import."""

import pytest

from agents.tools.toolbox import allows

OFF = {"enabled": False}
BOT = {"botToken": "1:s3cret"}


def test_an_agent_without_exec_cannot_start_commands_through_process(claw):
    result = claw(agents={"list": [{"id": "a", "tools": {"deny": ["exec"]}}, {"id": "b"}]})
    assert [allows(result.agent(each), "process") for each in "ab"] == [False, True]


def test_a_tool_that_is_switched_off_is_not_granted(claw):
    result = claw(
        agents={"defaults": {"memorySearch": OFF}},
        tools={"web": {"search": OFF, "fetch": OFF}, "exec": {"applyPatch": OFF}},
        browser=OFF,
    )
    tools = ("web_search", "web_fetch", "apply_patch", "browser", "memory_search", "read")
    assert [each for each in tools if allows(result.agent("main"), each)] == ["read"]


@pytest.mark.parametrize(
    ("own", "stored", "expected"),
    [
        ({"mode": "deny"}, {}, (False, ())),
        ({"mode": "auto"}, {}, (True, ("exec",))),
        ({"mode": "full"}, {"defaults": {"security": "full"}}, (True, ())),
        ({"security": "full"}, {"defaults": {"security": "deny"}}, (False, ())),
        ({"ask": "off"}, {"agents": {"main": {"ask": "always"}}}, (True, ("exec",))),
    ],
)
def test_the_stricter_policy_for_commands_holds(claw, own, stored, expected):
    agent = claw({"exec-approvals.json": stored}, tools={"exec": own}).agent("main")
    assert (allows(agent, "exec"), agent.confirm) == expected


@pytest.mark.parametrize("plugins", [{"entries": {"telegram": OFF}}, {"deny": ["telegram"]}])
def test_a_channel_whose_plugin_is_off_does_not_listen(claw, plugins):
    result = claw(channels={"telegram": BOT}, plugins=plugins)
    assert not list(result.team.config.accounts())
    assert "plugin is switched off" in result.notes("changed", "channels.telegram")


def test_a_direct_chat_with_limits_of_its_own_stays_closed(claw):
    bot = BOT | {"allowFrom": [1, 2, "*"], "direct": {"2": {"tools": {"deny": ["exec"]}}}}
    written = claw(channels={"telegram": bot}).written["channels"]["telegram"]["default"]
    assert written["allow_from"] == ["1 in direct"]


def test_a_list_of_blank_ids_does_not_open_a_group(claw):
    result = claw(channels={"telegram": BOT | {"allowFrom": [""], "groups": {"-7": {}}}})
    assert "groups" not in result.written["channels"]["telegram"]["default"]
    assert "blank" in result.notes("to_do", "allowFrom")


def test_settings_that_have_no_effect_are_reported(claw):
    result = claw(channels={"telegram": BOT | {"groups": {"*": {}}}}, tools={"deny": ["exce"]})
    assert "denies nothing" in result.notes("left_behind", "tools.deny")
    assert "No senders" in result.notes("changed", "groups.*")
    assert "pair again" in result.notes("changed", "telegram.dmPolicy")


def test_feishu_s_old_word_for_open_groups_is_read(claw):
    result = claw(channels={"feishu": {"groupPolicy": "allowall"}})
    assert result.written["channels"]["feishu"]["default"]["groups"] == ["*"]


def test_a_heartbeat_with_no_active_hours_does_not_beat(claw):
    beat = {"every": "1h", "activeHours": {"start": "08:00", "end": "08:00"}}
    assert claw(agents={"defaults": {"heartbeat": beat}}).agent("main").heartbeat is None


def test_any_argument_of_a_server_that_could_be_a_secret_goes_to_the_env_file(claw):
    plain = ["npx", "-y", "@acme/server-db@1.2", "--read-only", "--password"]
    hidden = [
        "--hunter",
        "hunter",
        "-phunter",
        "DB=hunter2",
        "/hunter",
        "./...",
        "me:hunter@${HOME}",
    ]
    servers = {
        "one": {"command": "npx", "args": plain[1:] + hidden},
        "two": {"command": "db", "args": ["hunter"]},
        "crewgate": {"url": "https://a.example/hunter"},
    }
    result = claw(mcp={"servers": servers})
    assert result.written["mcp"]["one"]["command"][:5] == plain
    assert list(result.team.config.mcp["one"].command[:-1]) == plain + hidden[:-1]
    assert "hunter" not in f"{result.written} {result.report}"
    assert "CREWGATE_URL" not in result.folder.variables()
