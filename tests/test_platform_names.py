"""The core knows no platform by name: a channel declares its `ChannelTraits` instead."""

import re
from pathlib import Path

from channels import traits_of
from crewgate.message import LOCAL, ChannelTraits

ROOT = Path(__file__).parents[1]
CORE = ("agents", "gateway/core", "gateway/team", "orchestration", "routing", "store")
# The table of tool groups lists every tool by the name that users write.
TOOL_NAMES = re.compile(r'^    "group:\w+": \(.*\),$', re.MULTILINE)


def test_no_platform_is_named_in_the_core():
    # "webhook" is also a plain word, and a kind of trigger.
    platforms = {path.parent.name for path in ROOT.glob("channels/*/__init__.py")} - {"webhook"}
    name = re.compile(rf"(?<![a-z])({'|'.join(platforms)}|lark)(?![a-z])")
    files = [file for package in CORE for file in (ROOT / package).rglob("*.py")]
    assert "telegram" in platforms and files
    texts = {str(file): TOOL_NAMES.sub("", file.read_text().lower()) for file in files}
    found = {file: name.findall(text) for file, text in texts.items()}
    assert not {file: names for file, names in found.items() if names}


def test_a_channel_that_declares_nothing_has_the_plain_traits():
    assert traits_of("slack") == traits_of(LOCAL) == traits_of("unknown") == ChannelTraits()
