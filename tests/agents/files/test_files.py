"""The file tools, tool policy and skills."""

import base64
import json
import re

import pytest

from crewgate.errors import InputError
from gateway.app import load_team
from gateway.team.folder import Folder
from gateway.tools.files_and_shell import FileAndShellTools
from tests.simulators.model import call
from tests.support.pictures import PNG
from tests.support.tool_calls import EVERYTHING, one, passed, sh, start, use
from tests.support.wire import until

FILE_TOOLS = ["read", "write", "edit", "apply_patch"]


def skill(site, folder, description="Does it", body="The body"):
    site.write(f"{folder}/SKILL.md", f"---\nname: x\ndescription: {description}\n---\n{body}")


async def test_edits_in_one_response_all_hold(site):
    file = site.write("shared/a.txt", "")
    file.write_bytes("\ufeff一\r\ntwo\nx x\r\ngone".encode())
    await start(site, paths={"shared": "write"})
    edits = [("一\ntwo", "1\n2"), ("x", "y"), ("absent", ""), ("", "z"), ("\ngone", "")]
    calls = [call("edit", path="shared/a.txt", old_text=a, new_text=b) for a, b in edits]
    results = await use(
        site, *calls, call("edit", path="shared/a.txt", old_text="x", new_text="z\n", all=True)
    )
    assert [each.startswith("Error") for each in results] == [0, 1, 1, 1, 0, 0]
    assert file.read_bytes() == "\ufeff1\r\n2\nz\r\n z\r\n".encode()


async def test_a_patch_is_applied_whole_or_not_at_all(site):
    site.write("shared/a.py", "def f():\n    return 1\n\ndef g():\n    return 1\n")
    site.write("shared/old.txt", "x")
    await start(site, paths={"shared": "write"})
    patch = (
        "*** Begin Patch\n*** Add File: shared/d/new.txt\n+new\n*** Delete File: shared/old.txt\n"
        "*** Update File: shared/a.py\n*** Move to: shared/b.py\n@@ def g():\n-    return 1\n+    return 2\n"
    )

    def files():
        return {p.name: p.read_text() for p in (site.path / "shared").rglob("*.*")}

    before = files()
    for fault in (
        "@@\n-absent\n",
        f"*** Add File: {site.path}/x\n+x\n",
        "*** Delete File: none\n",
        "*** Add File: shared/d/new.txt/x\n+x\n",
        "*** Add File: shared\n+x\n",
        "oops",
    ):
        assert (await one(site, "apply_patch", input=patch + fault)).startswith("Error")
        assert files() == before
    await one(site, "apply_patch", input=patch + "*** End Patch")
    assert files() == {
        "new.txt": "new\n",
        "b.py": "def f():\n    return 1\n\ndef g():\n    return 2\n",
    }


async def test_a_long_file_is_read_in_pages_that_split_no_character(site):
    site.write("shared/long.txt", text := "长" * 25_000)
    await start(site, paths={"shared": "read"})
    read, offset = "", 0
    while offset is not None:
        page = await one(site, "read", path="shared/long.txt", offset=offset)
        page, offset = re.fullmatch(r"(.*)(?:\n\[.*offset=(\d+)\)\])?", page).groups()
        read += page
    assert read == text


async def test_what_cannot_be_read_or_written_says_why(site):
    for name in ("HEAD", "objects/x"):
        site.write(f"shared/origin.git/{name}", "")
    site.write("shared/binary", "a\0b")
    await start(site, paths={"shared": "write"})
    expected = [
        (call("read", path="missing"), "No such file"),
        (call("read", path="shared/binary"), "binary file of 3 bytes"),
        (call("read", path="shared/binary", offset=-1), "no offset -1"),
        (call("read", path="a\0b"), "cannot be stored"),
        (call("read", path="a" * 5000), "too long"),
        (call("write", path="shared", content=""), "Is a directory"),
        (call("write", path="shared/binary/x", content=""), "Not a directory"),
        (call("write", path="shared/a/.git/hooks/post-merge", content=""), "git's own"),
        (call("apply_patch", input="*** Delete File: shared/origin.git/HEAD"), "git's own"),
        (call("write", path="a"), "content: Field required"),
        (call("apply_patch", input="--- a\n+++ b"), "*** Update File"),
    ]
    results = await use(site, *(each for each, _ in expected))
    assert [
        (why, got) for (_, why), got in zip(expected, results, strict=True) if why not in got
    ] == []


async def test_an_image_is_shown_as_it_was_when_it_was_read(site, model):
    image = site.write("shared/picture", "")
    image.write_bytes(PNG)
    await start(site, paths={"shared": "read"})
    model.answer = lambda _: (
        call("read", path="shared/picture") if len(model.asked) == 1 else "seen"
    )
    await site.chat("look")
    image.write_bytes(b"changed")
    await site.chat("again")
    assert f"image/png;base64,{base64.b64encode(PNG).decode()}" in model.asked[-1].everything


@pytest.mark.parametrize(
    ("tools", "offered"),
    [
        (
            {"allow": ["group:fs", "bash"], "deny": "apply_*"},
            {"read", "search", "write", "edit", "exec"},
        ),
        ({"allow": ["READ", "exec"], "deny": "group:runtime"}, {"read"}),
        ({"allow": "*", "deny": "*"}, set()),
        ({"allow": []}, set()),
    ],
)
async def test_a_tool_that_is_not_allowed_is_neither_offered_nor_run(site, model, tools, offered):
    await start(site, tools=tools, paths={"shared": "write"})
    assert "no tool" in await one(site, "apply_patch", input="*** Add File: shared/x\n+x")
    assert set(model.asked[0].tools) == offered
    assert not (site.path / "shared/x").exists()


async def test_denying_exec_also_keeps_process_from_starting_commands(site):
    await start(site, tools={"allow": "group:runtime", "deny": "exec"})
    assert "denied" in await one(site, "process", command="true")


async def test_by_default_there_are_file_tools_and_no_commands(site, model):
    await site.configure().start()
    await site.chat("hello")
    (asked,) = model.asked
    assert {*FILE_TOOLS, "exec", "process"} & set(asked.tools) == set(FILE_TOOLS)
    ours = [each for each in asked.body["tools"] if each["function"]["name"] in FILE_TOOLS]
    assert len(json.dumps(ours, separators=(",", ":"))) < 1600


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tools": {"deny": ["exce"]}}, r"yaml:\d+: agents\[0\].tools.deny: .*Did you mean `exec`"),
        ({"tools": {"allow": "group:files"}}, "Did you mean `group:fs`"),
        ({"confirm": "nothing_*"}, "no tool or group"),
        ({"paths": {"**/.env": "none"}}, "cannot be enforced"),
        ({"env": {"A B": "x"}}, "write NAME: value"),
        ({"sandbox": {"mounts": "/a:/b:ro"}}, "write one path"),
    ],
)
def test_mistakes_are_errors(site, settings, message):
    site.configure([{"id": "dev"} | settings])
    with pytest.raises(InputError, match=message):
        load_team(Folder(site.path))


def test_eight_skills_are_many(site):
    for number in range(8):
        skill(site, f"skills/s{number}")
    site.configure([{"id": "all"}, {"id": "few", "skills": [f"s{n}" for n in range(7)]}])
    (warning,) = FileAndShellTools.lint(load_team(Folder(site.path)))
    assert warning.startswith("all: has 8 skills")


async def test_skills_are_indexed_and_read_on_demand(site, model):
    skill(site, "skills/summarize", "Use when: text is long", "Team body")
    skill(site, "skills/deploy", body="Hidden by its own")
    skill(site, "skills/unlisted", "Not for dev")
    skill(site, "agents/dev/skills/deploy", ">\n  Ships\n  it", "Own body")
    site.write("skills/summarize/scripts/run.sh", "echo ran")
    await start(site, skills=["summarize", "deploy"])
    assert "Team body" in await one(site, "read", path="skills/summarize/SKILL.md")
    system = model.asked[0].system
    assert "skills/summarize/SKILL.md: Use when: text is long" in system
    assert "skills/deploy/SKILL.md: Ships it" in system
    assert "body" not in system
    assert "unlisted" not in system
    assert re.match(
        r"(?s)ran\n.*Own body",
        await sh(site, "sh skills/summarize/scripts/run.sh; cat skills/deploy/*"),
    )
    assert not passed(await sh(site, f"cat {site.path}/skills/unlisted/SKILL.md"))
    assert "read-only" in await one(site, "write", path="skills/deploy/SKILL.md", content="")


def test_a_missing_skill_is_only_a_warning(site):
    team = load_team(Folder(site.configure([{"id": "dev", "skills": "absent"}]).path))
    assert "there is no skills/absent/SKILL.md" in next(FileAndShellTools.lint(team))


async def test_a_folders_name_makes_no_file_and_null_leaves_an_argument_out(site):
    await start(site)
    assert "name a file" in await one(site, "write", path="docs/", content="")
    await one(site, "write", path="docs/a", content="text")
    assert await one(site, "read", path="docs/a", offset=None) == "text"


async def test_a_file_is_replaced_whole_unless_a_sandbox_holds_it_by_a_mount(site):
    names = ("run.sh", "linked.txt", "secret.txt", "keys/open.txt")
    script, linked, *_ = (site.write(f"shared/{name}", "old text") for name in names)
    script.chmod(0o750)
    (twin := site.path / "twin.txt").hardlink_to(linked)
    paths = {"shared": "write", "shared/secret.txt": "none", "shared/keys/*.pem": "none"}
    other = {"id": "pm", "tools": EVERYTHING, "paths": paths}
    await start(site, other, paths={"shared": "write"})
    look = "touch up; until test -e go; do sleep .02; done; cat secret.txt keys/* >seen; touch done"
    await one(site, "process", agent="pm", command=look, cwd="shared", wait=0)
    await until((site.path / "shared/up").exists)
    with script.open() as before:  # never written to, so a kill at any moment leaves it whole
        await use(site, *(call("write", path=f"shared/{name}", content=name) for name in names))
        assert before.read() == "old text"
    assert (script.read_text(), script.stat().st_mode & 0o777) == ("run.sh", 0o750)
    assert twin.read_text() == "linked.txt" and not list(script.parent.glob(".*"))
    site.write("shared/go", "")
    await until((site.path / "shared/done").exists)
    assert (site.path / "shared/seen").read_text() == "keys/open.txt"
