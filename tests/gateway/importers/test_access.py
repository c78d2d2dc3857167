"""An imported bot hears whom it heard before, and nobody else."""

import pytest

from channels import traits_of
from crewgate.message import Address, Inbound, Sender
from routing.access import check_access

CREDENTIALS = {
    "telegram": {"botToken": "1:abc"},
    "feishu": {"appId": "cli_1", "appSecret": "abc"},
    "slack": {"botToken": "xoxb-1", "appToken": "xapp-1"},
    "discord": {"token": "abc"},
}
OPEN = {"groupPolicy": "open"}


def is_heard(account, channel, where):
    """`where` is a sender alone for a direct chat, or sender@chat/topic#server."""
    sender, _, place = where.partition("@")
    place, _, guild = place.partition("#")
    chat, _, topic = place.partition("/")
    address = Address(channel, "default", chat or sender, "group" if chat else "direct", topic)
    return check_access(
        Inbound(id="1", address=address, sender=Sender(sender), text="", guild=guild),
        traits_of(channel),
        person=None,
        allow_from=account.allowed_senders,
        groups=account.allowed_groups,
        paired_as=None,
        group_admitted=False,
    ).heard


@pytest.mark.parametrize(
    ("channel", "settings", "heard", "unheard"),
    [
        ("telegram", {"allowFrom": ["tg:1"]}, "1", "2 1@-7"),
        ("telegram", {"dmPolicy": "open", "allowFrom": ["*"]}, "1 2", "1@-7"),
        (
            "telegram",
            {"dmPolicy": "disabled", "allowFrom": [1], "groups": {"-7": {}}},
            "1@-7",
            "1 2@-7 1@-8",
        ),
        (
            "telegram",
            {"groupAllowFrom": [2], "allowFrom": [1], "groups": {"*": {}}},
            "1 2@-7",
            "2 1@-7",
        ),
        ("telegram", {"groups": {"-7": {}, "*": {}}}, "1@-7", "1@-8 1"),
        ("telegram", {"groupPolicy": "disabled", "groups": {"-7": {}}}, "", "1@-7"),
        ("telegram", OPEN, "1@-7", "1"),
        ("telegram", OPEN | {"groups": {"-7": {"allowFrom": [1]}}}, "1@-7", "2@-7 1@-8 1"),
        (
            "telegram",
            OPEN | {"groups": {"*": {}, "-7": {"enabled": False}, "-8": {}}},
            "1@-8",
            "1@-7",
        ),
        ("telegram", OPEN | {"groups": {"-7": {"tools": {"deny": ["exec"]}}}}, "", "1@-7"),
        (
            "telegram",
            OPEN
            | {
                "groups": {
                    "-7": {"topics": {"1": {}, "4": {"enabled": False}, "5": {"allowFrom": [2]}}}
                }
            },
            "1@-7 2@-7/5",
            "1@-7/4 1@-7/5",
        ),
        (
            "telegram",
            {"groups": {"-7": {"groupPolicy": "disabled", "topics": {"4": {"allowFrom": [1]}}}}},
            "",
            "1@-7/4",
        ),
        ("feishu", {"groupAllowFrom": ["oc_1"], "groups": {"*": {}}}, "a@oc_1", "a@oc_2 oc_1"),
        ("feishu", OPEN | {"groupSenderAllowFrom": ["a"]}, "a@oc_1", "b@oc_1 a"),
        ("feishu", OPEN | {"groups": {"oc_1": {"allowFrom": ["a"]}}}, "a@oc_1", "b@oc_1"),
        (
            "slack",
            {"dm": {"allowFrom": ["U1"]}, "channels": {"C1": {"users": ["U2"]}}},
            "U1 U2@C1",
            "U1@C1 U2@C2",
        ),
        (
            "discord",
            {"guilds": {"G": {}, "H": {"channels": {"5": {}}}}},
            "1@4#G 1@5#H",
            "1@6#H 1@7#I",
        ),
        ("discord", {"guilds": {"G": {"roles": ["R"]}}}, "", "1@4#G"),
    ],
)
def test_who_is_heard(claw, channel, settings, heard, unheard):
    result = claw(channels={channel: CREDENTIALS[channel] | settings})
    account = result.team.config.account(channel, "default")
    everyone = f"{heard} {unheard}".split()
    assert [each for each in everyone if is_heard(account, channel, each)] == heard.split()


def test_a_mention_is_needed_unless_no_group_needed_one(claw):
    accounts = {"all": {}, "some": {"groups": {"oc_1": {"requireMention": True}}}}
    result = claw(channels={"feishu": CREDENTIALS["feishu"] | OPEN | {"accounts": accounts}})
    assert [each.require_mention for *_, each in result.team.config.accounts()] == [False, True]


def test_credentials_at_the_root_are_the_default_account(claw):
    accounts = {"Second": {"botToken": "2:b", "allowFrom": [501.0]}, "old": {"enabled": False}}
    config = claw(channels={"telegram": {"botToken": "1:a", "accounts": accounts}}).team.config
    assert [name for _, name, _ in config.accounts()] == ["default", "second"]
    assert config.account("telegram", "second").allow_from == ("501 in direct",)


def test_whatsapp_waits_for_cloud_credentials_and_keeps_its_list(claw):
    result = claw(channels={"whatsapp": {"allowFrom": ["+15550001"]}, "signal": {"account": "x"}})
    account = result.written["channels"]["whatsapp"]["default"]
    assert (account["enabled"], account["allow_from"]) == (False, ["15550001 in direct"])
    assert "no such channel" in result.notes("left_behind", "channels.signal")
