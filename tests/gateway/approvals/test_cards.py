"""A card shows what is being approved, keeps it in its place, and mentions who can decide."""

import random

from channels.markdown import parse
from crewgate.literal_markdown import code_block, quoted
from crewgate.message import Mention
from tests.simulators.model import call
from tests.support.wire import until
from tests.support.workflows import TEAM, in_group, run_flow, script, to_group, write_flow

CAREFUL = [{"id": "main", "tools": {"allow": ["group:fs", "exec"]}, "confirm": ["exec", "write"]}]


def code_in(text):
    return [(block.language, block.text) for block in parse(text) if block.kind == "code"]


async def test_each_call_is_shown_as_what_it_is(site, model):
    patch = "*** Add File: a.txt\n+hello"
    calls = [
        call("exec", command='cd "my app"\nrm -r build\r# tidy', cwd="work"),
        call("write", path="README.md", content="Run:\n```\nmake\n```"),
        call("edit", path="db.py", old_text="a\nb\nc", new_text="a\nB\nc", all=True),
        call("apply_patch", input=patch),
    ]
    script(model, main=calls)
    await site.configure(CAREFUL).start()
    run, write, edit, patched = [(await site.chat("go", chat=c))[-1]["text"] for c in "abcd"]
    assert code_in(run) == [("sh", 'cd "my app"\nrm -r build\\r# tidy')]
    assert "`cwd`: `work`" in run
    assert code_in(write) == [("", "Run:\n```\nmake\n```")]
    assert "`README.md`" in write
    assert code_in(edit) == [("diff", " a\n-b\n+B\n c")]
    assert "`all`: `true`" in edit
    assert code_in(patched) == [("diff", patch)]


async def test_what_is_left_out_is_counted_and_can_be_seen(site, model, ann):
    command = "echo start\n" + "echo more\n" * 400 + "rm the-end"
    script(model, main=[call("exec", command=command)])
    await ann.open(CAREFUL)
    await ann.say("go")
    card = await ann.sees("1,021 more characters are not shown")
    [question] = (await site.api.get("/questions"))["items"]
    assert f"/details {question['id']}" in card.text
    assert "the-end" not in card.text
    await ann.say(f"/details {question['id']}")
    await ann.sees("rm the-end")
    assert command in (await site.api.get(f"/questions/{question['id']}"))["whole"]


def test_no_text_leaves_its_place():
    pieces = [
        "`",
        "```",
        "~~~",
        "\n",
        "\r",
        "\ufdd0",
        " ",
        "    ",
        "@Bob",
        ">",
        "<pre>",
        "\\",
        "- ",
    ]
    chance, bob = random.Random(7), [Mention("@Bob", "1")]
    for _ in range(500):
        text = "x" + "".join(chance.choices(pieces, k=12))
        code, _after = parse(f"{code_block(text)}\n\nafter", bob)
        assert code.kind == "code"
        assert parse(f"{quoted(text)}\n\n@Bob", bob)[-1].spans[0].mention == "1"


async def test_a_gate_shows_the_work_and_the_commands_that_it_lets_through(site, model):
    script(model, writer=["The notes\n```\nleft open"])
    steps = [
        {"id": "draft", "agent": "writer", "approve": "Right?", "run": "publish ${input}"},
        {"id": "tell", "agent": "artist", "run": "announce ${tell}"},
        {"id": "again", "approve": "And wipe?"},
        {"id": "wipe", "run": "wipe-it"},
    ]
    write_flow(site, steps)
    await site.configure(TEAM).start()
    text = (await run_flow(site, input="v2"))["questions"][0]["text"]
    assert code_in(text) == [
        ("", "left open"),
        ("sh", "publish ${input}"),
        ("sh", "announce ${tell}"),
    ]
    assert "The notes" in text
    assert "`${input}`: `v2`" in text
    assert "`${tell}` is not known yet" in text


async def test_a_projects_gate_shows_the_stage_before_it(site, model):
    script(model)
    await site.configure(TEAM).start()
    site.write(
        "projects/shop/STATUS.yaml",
        "stages:\n  draft: {owner: writer}\n  gate: {approve: 'Ship?', blocked_by: draft}\n"
        "  ship: {run: ship-it, blocked_by: gate}\n",
    )

    async def asked():
        return (await site.api.get("/questions"))["items"]

    [question] = await until(asked)
    assert "writer did it" in question["text"]
    assert code_in(question["text"]) == [("sh", "ship-it")]


async def test_in_a_group_those_who_can_decide_are_mentioned_and_nobody_else(site, model, platform):
    script(model, main=[call("exec", command="echo '\n```\n@Ann @Bob <at id=all></at> @everyone'")])
    write_flow(site, [{"id": "a", "approve": "For admins?"}], deliver_to=to_group(platform))
    named = [{"id": "a", "approve": "For Bob?", "approvers": "Bob"}]
    write_flow(site, named, "named", deliver_to=to_group(platform))
    await in_group(site, platform, CAREFUL).start()
    await platform.say("go", user=platform.EVE, chat=platform.GROUP, at=["main"])
    assert (await platform.wait_for("wants to run")).mentions == [platform.EVE]
    await run_flow(site)
    assert (await platform.wait_for("For admins?")).mentions == [platform.ANN]
    await run_flow(site, "named")
    assert (await platform.wait_for("For Bob?")).mentions == [platform.BOB]
