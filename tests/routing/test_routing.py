"""Who answers, and why."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crewgate.errors import InputError
from crewgate.message import Address, Inbound, Mention, Sender
from gateway.app import all_commands, load_team
from gateway.core.chat_commands import parse_command
from gateway.routing_checks.explain import Probe, ask_bindings
from gateway.routing_checks.lint import RoutingLint
from gateway.team.folder import Folder
from routing.bindings import Bindings, Place
from routing.config import Binding, Match
from routing.mentions import NameIndex
from routing.router import typed_text

IDS = {
    "lead": "lead",
    "组长": "lead",
    "pm": "pm",
    "Dev": "dev",
    "Dev Lead": "chief",
    "José": "jose",
}
NAMES = NameIndex(IDS, others=["Dev Patel", "PM"])
AGENTS = [
    {"id": name}
    for name in [
        "default",
        "peer",
        "parent",
        "star",
        "roles",
        "guild",
        "team",
        "account",
        "channel",
        "word",
    ]
]
BINDINGS = [
    {"agent": "channel", "match": {"channel": "telegram"}},
    {"agent": "word", "match": {"channel": "telegram", "contains": ["PR", "代码"]}},
    {"agent": "account", "match": {"account": "second"}},
    {"agent": "team", "match": {"team": "T"}},
    {"agent": "guild", "match": {"guild": -7}},
    {"agent": "roles", "match": {"guild": -7, "roles": ["ops", "dev"]}},
    {"agent": "star", "match": {"peer": "*", "sender": "张三"}},
    {"agent": "parent", "match": {"peer": -5}},
    {"agent": "peer", "match": {"peer": "-5:topic:2"}},
]


def mentioned(text):
    return [mention.id for mention in NAMES.mentioned_in(text)]


@pytest.mark.parametrize(
    ("text", "agents"),
    [
        ("@Lead, @PM: go", ["lead", "pm"]),
        ("请＠组长看一下，@pm写需求", ["lead", "pm"]),
        ("**@PM** and _@Dev_", ["pm", "dev"]),
        ("@PM/@Dev", ["pm", "dev"]),
        ("@Dev Lead please", ["chief"]),
        ("Done.@PM. Next", ["pm"]),
        ("> quoted\n@PM not quoted", ["pm"]),
        ("| who |\n|---|\n| @PM |", ["pm"]),
        ("@PMs @leader @dev-ops @dev_null", []),
        ("ann@pm.com 张三@dev.example.cn ann@pm", []),
        ("npm i @dev/tools, https://example.com/@lead", []),
        ("`@PM`\n\n```\n@Lead\n```\n> @Dev", []),
        ('He wrote "@PM do it" and “@Dev too”', []),
        (r'{"said": "she wrote \"hi @PM\"", "in": "C:\\"} @Dev "x"', ["dev"]),
        ("```\nnever closed @PM", []),
        ("＠ＰＭ　＠Ｄｅｖ\u00a0Ｌｅａｄ。@ＰＭｓ", ["pm", "chief"]),
        ("\u200b@\u200bPM\u200b, \u2068@Le\u200dad\u2069 @Dev\u200bops", ["pm", "lead"]),
        ("@Dev Leader, @PM's turn! (@lead)", ["dev", "pm", "lead"]),
        ("这个bug@组长看一下", ["lead"]),
        ("@Dev Patel knows, @Jose\u0301 too", ["jose"]),
        ("see youtube.com/@dev and [this](/@pm); [@Lead](https://example.com)", ["lead"]),
        ("see ```one\n@PM two``` and ``a ` @Dev``\r\n~~~\r\n@PM\r\n~~~\r\n@Lead", ["lead"]),
        ("Run `git log\n--author @PM` and `x`, @Lead", ["lead"]),
        ("one ` here\n\n@PM a `b\n- @Dev c`\n# @Lead `", ["pm", "dev", "lead"]),
        ("Use ``` fences, @PM:\n```sh\n@Dev\n```", ["pm"]),
        ("Code:\n\n    @Dev\n\n1. Then\n\n    - @PM go\n    ```\n    @Lead\n    ```", ["pm"]),
    ],
)
def test_mentions(text, agents):
    assert mentioned(text) == agents


@given(st.text(st.characters(exclude_characters="`~"), max_size=200))
def test_nothing_in_a_code_block_is_a_mention_and_one_before_any_text_is(text):
    assert mentioned(f"```\n{text}@PM\n```") == []
    assert mentioned(f"@PM go\n\n{text}")[0] == "pm"


@st.composite
def as_typed(draw, text):
    """In any case and width, with what phones put between the letters."""

    def forms(letter):
        wide = chr(ord(letter) + 0xFEE0) if "!" <= letter <= "~" else letter
        return [" ", "\u00a0", "\u3000"] if letter == " " else [letter, letter.swapcase(), wide]

    unseen = st.sampled_from(["", "", "\u200b", "\ufeff", "\u200e", "\u2060"])
    return "".join(draw(unseen) + draw(st.sampled_from(forms(letter))) for letter in text)


@settings(max_examples=50)
@given(st.data(), st.lists(st.sampled_from(sorted(IDS)), min_size=1, max_size=3, unique=True))
def test_names_are_found_however_they_are_typed(data, names):
    gaps = st.sampled_from(
        [" ", "\u00a0", "\n", ", ", "，", "、", ": ", "！", ". ", "和", "/", "🙂"]
    )
    text = "".join(data.draw(as_typed(f"@{name}")) + data.draw(gaps) for name in names)
    assert mentioned(text) == [IDS[name] for name in names]


@given(st.lists(st.sampled_from(["@", "＠", "pm", "Dev", " Lead", "组长", *'`~"“”>\n\t_.[]() '])))
def test_a_mention_stands_in_the_text_under_a_known_name(pieces):
    for mention in NAMES.mentioned_in(text := "".join(pieces)):
        assert mention.label in text and NAMES.get(mention.label) == mention.id


@settings(max_examples=50)
@given(st.data(), st.sampled_from(sorted(all_commands())), st.text("Ab1 ，/@\n中").map(str.strip))
def test_a_command_is_read_however_it_is_typed_and_keeps_its_argument(data, name, argument):
    gap = data.draw(st.sampled_from([" ", "\u00a0", "\u3000", "\n", ": ", "。 ", "!\u200b "]))
    typed = data.draw(as_typed(f"/{name}")) + gap + argument
    assert parse_command(typed, all_commands()) == (all_commands()[name], argument)


@given(st.sampled_from(sorted(all_commands())), st.text(max_size=20))
def test_what_only_looks_like_a_command_is_text(name, rest):
    for goes_on in (".md", "/1", "-x", "_x", "x", "2", "=1", "?a=1", "页面", "@other_bot"):
        assert parse_command(f"/{name}{goes_on}{rest}", all_commands()) is None
    assert parse_command(f"{rest}x /{name}", all_commands()) is None


def test_a_native_mention_is_not_cut_from_a_longer_name():
    place, ann, dev = Address("feishu", "main", "oc"), Sender("1"), Mention("@Dev", "ou_1")
    assert (
        typed_text(Inbound(place, "1", ann, "@DevOps ask @Dev", mentions=(dev,))) == "@DevOps ask"
    )
    assert typed_text(Inbound(place, "1", ann, "@Dev/stop", mentions=(dev,))) == "/stop"


@pytest.mark.parametrize("match", [{"peer": None}, {"sender": []}, {"contains": ["a", " "]}])
def test_a_field_left_empty_does_not_match_everything(site, match):
    with pytest.raises(InputError, match="empty"):
        load_team(Folder(site.configure(bindings=[{"agent": "main", "match": match}]).path))


@pytest.mark.parametrize(
    ("probe", "agent", "tier"),
    [
        ({"channel": "feishu"}, "default", "default"),
        ({"text": "the price"}, "channel", "channel"),
        ({"text": "看看pr吧"}, "word", "channel"),
        ({"text": "看看ＰＲ吧"}, "word", "channel"),
        ({"text": "这段代码"}, "word", "channel"),
        ({"account": "second", "text": "PR"}, "account", "account"),
        ({"account": "second", "team": "T"}, "team", "team"),
        ({"team": "T", "kind": "group", "peer": -7}, "guild", "guild"),
        ({"guild": -7, "roles": ["dev"]}, "roles", "guild"),
        ({"guild": -7, "roles": ["dev"], "sender": 501}, "star", "peer"),
        ({"kind": "group", "peer": "-5:topic:1", "sender": 501}, "parent", "peer"),
        ({"kind": "group", "peer": "-5:topic:2", "parent": -5}, "peer", "peer"),
        ({"text": "@word hi"}, "word", "mention"),
        ({"text": "@peer hi"}, "channel", "channel"),
    ],
)
def test_tiers(site, probe, agent, tier):
    site.configure(AGENTS, bindings=BINDINGS, people=[{"name": "张三", "telegram": 501}])
    found = ask_bindings(
        load_team(Folder(site.path)), Probe.model_validate({"channel": "telegram"} | probe)
    )
    assert (found.agent, found.tier) == (agent, tier)
    assert found.why


async def test_route_explains_a_batch_and_names_a_bad_line(site):
    site.configure(AGENTS, bindings=BINDINGS)
    lines = '\ufeff{"channel": "telegram", "text": "PR", "guild": null}\r\n\n{"chanel": "x"}\n'
    ran = await site.cli("route", "--batch", "--bindings-only", stdin=lines)
    why = "binding 2 (channel: telegram; contains: PR, 代码) matched"
    assert json.loads(ran.out) == {
        "agent": "word",
        "tier": "channel",
        "why": why,
        "agents": ["word"],
    }
    assert (ran.code, ran.err) == (2, "line 3: chanel: unknown key. Did you mean `channel`?\n")


def test_bindings_and_agents_that_cannot_come_into_play_are_flagged(site, telegram):
    bindings = [
        {"agent": "a", "match": {"peer": 1}},
        {"agent": "b", "match": {"peer": 1, "channel": "telegram"}},
        {"agent": "b", "match": {"peer": 1, "contains": "help"}},
        {"agent": "b", "match": {"account": "mian"}},
    ]
    agents = [{"id": "a"}, {"id": "b", "talks_to": "c"}, {"id": "c"}, {"id": "d"}]
    site.configure(agents, bindings=bindings, channels={"telegram": {"main": telegram.account()}})
    shadowed, missing, unreachable = RoutingLint.lint(load_team(Folder(site.path)))
    assert "bindings[1]: never applies: binding 1" in shadowed
    assert "Did you mean `main`?" in missing
    assert "d is unreachable" in unreachable


WORDS = st.sampled_from(["pr", "PR review", "代码", "码", "Go", "c++", "x"])
FILTERS = {"contains": st.lists(WORDS, min_size=1, max_size=2), "sender": st.sampled_from("12")}
RULES = st.fixed_dictionaries({}, optional=FILTERS).map(Match.model_validate)


@settings(max_examples=50)
@given(st.lists(RULES, max_size=6), st.lists(WORDS | st.just(" "), max_size=4).map("".join))
def test_a_long_list_of_bindings_chooses_as_a_short_one_does(matches, text):
    short = [Binding(agent=str(number), match=match) for number, match in enumerate(matches)]
    padding = [Binding(agent="never", match=Match(contains=f"zz{number}")) for number in range(60)]
    place = Place("telegram", "main", senders=("1",))
    assert Bindings(short + padding, "d").choose(place, text) == Bindings(short, "d").choose(
        place, text
    )


def test_a_bot_or_a_person_that_is_listed_twice_is_flagged(site, telegram):
    bots = {"one": telegram.account(), "two": telegram.account()}
    people = [{"name": "Ann", "telegram": 501}, {"name": "Bob", "telegram": 501}]
    team = load_team(Folder(site.configure(channels={"telegram": bots}, people=people).path))
    bot, person = RoutingLint.lint(team)
    assert ("the same bot as `one`" in bot, "Bob has this id too" in person) == (True, True)
