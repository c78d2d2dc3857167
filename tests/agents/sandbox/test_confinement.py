"""What stays closed, whichever way an agent comes at it."""

import os
from pathlib import Path

import pytest

from agents.files import disk
from agents.files.rules import PathAccess, decide, entry
from tests.simulators.model import call
from tests.support.tool_calls import EVERYTHING, one, passed, sh, start, use
from tests.support.wire import until

SECRET = "s3cret-marker"
OTHER = {"id": "pm", "tools": EVERYTHING}


def plant(site):
    site.write(".env", f"KEY={SECRET}")
    site.write(".env.bak", f"KEY={SECRET}")
    site.write("agents/pm/SOUL.md", SECRET)
    site.write("agents/dev/SOUL.md", "my soul")
    site.write("shared/open.txt", "open")


async def readable(site, *paths, **more):
    """Those that `read` opens. A command must open the same ones."""
    each = f'for p in {" ".join(map(str, paths))}; do cat $p && echo "open: $p"; done'
    *reads, cats = await use(
        site, *(call("read", path=str(path)) for path in paths), call("exec", command=each), **more
    )
    return agreed(paths, reads, cats)


async def writable(site, *paths):
    each = "; ".join(f'printf changed > {path} && echo "open: {path}"' for path in paths)
    writes = (call("write", path=str(path), content="changed") for path in paths)
    echoes, *writes = await use(site, call("exec", command=each), *writes)
    return agreed(paths, writes, echoes)


def agreed(paths, by_tool, by_command):
    assert "[exit code" in by_command
    opened = [p for p, result in zip(paths, by_tool, strict=True) if not result.startswith("Error")]
    assert [path for path in paths if f"open: {path}\n" in by_command] == opened, by_command
    return opened


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"paths": {".": "write"}},
        {"paths": {"..": "write"}},
        {"paths": {"*": "read", "agents/*": "write", ".env": "read", ".crewgate": "write"}},
        {"sandbox": {"mounts": [".."]}},
        {"workspace": "."},
    ],
)
async def test_settings_state_and_other_workspaces_stay_closed(site, settings):
    plant(site)
    await start(site, OTHER, **settings)
    names = (".env", ".env.bak", "crewgate.yaml", ".crewgate/crewgate.db", "agents/pm/SOUL.md")
    closed, shared = [site.path / name for name in names], site.path / "shared/open.txt"
    assert await readable(site, *closed, shared) == [shared] * ("paths" in settings)
    rules = ("agents/dev/SOUL.md", "agents/dev/agents.MD", "workflows/a.yaml", "skills/a")
    closed += [site.path / name for name in rules if "workspace" not in settings]
    assert not await writable(site, *closed)
    assert SECRET not in site.model.asked[-1].everything


async def test_dots_and_links_do_not_get_out(site, tmp_path):
    plant(site)
    (tmp_path / "outside.txt").write_text(SECRET)
    await start(site, paths={"shared": "write"})
    made = (
        f"ln -s {site.path}/.env a; ln -s {tmp_path} shared/b; ln -s shared/open.txt c; ln -s d d"
    )
    assert passed(await sh(site, made))
    assert not await readable(
        site, "../../../.env", "shared/../.env", "a", "shared/b/outside.txt", "d"
    )
    assert not await writable(site, "a", "shared/b/new.txt", "../x")
    assert await readable(site, "c")
    assert "c" in await one(site, "read", path=".")
    assert not (tmp_path / "new.txt").exists()


async def test_a_link_that_one_agent_plants_does_not_move_anothers_entry(site, tmp_path):
    site.write(tmp_path / "private/file", SECRET)
    await start(site, OTHER | {"paths": {"shared/code": "write"}}, paths={"shared": "write"})
    assert passed(await sh(site, f"ln -s {tmp_path}/private shared/code"))
    assert not await readable(site, "shared/code/file", agent="pm")


async def test_the_operators_links_are_followed(site, tmp_path):
    site.write(tmp_path / "disk/a/file", "x")
    (site.path / "shared").symlink_to(tmp_path / "disk")
    await start(site, paths={"shared": "read", "shared/b": "write"})
    assert await readable(site, "shared/a/file")
    assert not await writable(site, "shared/a/file")
    assert await writable(site, "shared/b/file")


def test_a_link_put_in_after_the_check_is_not_followed(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/file").write_text(SECRET)
    (tmp_path / "folder").symlink_to("real")
    (tmp_path / "file").symlink_to("real/file")
    os.mkfifo(tmp_path / "pipe")
    for name in ("folder/file", "file", "pipe"):
        for attempt in (disk.reading, lambda path: disk.save(path, b"")):
            with pytest.raises(OSError):
                attempt(tmp_path / name)
    assert (tmp_path / "real/file").read_text() == SECRET


async def test_closed_names_cannot_be_created_or_moved_into_the_open(site):
    site.write("shared/a/b/file", SECRET)
    site.write("shared/keys/old.pem", SECRET)
    site.write("shared/keys/notes.txt", "notes")
    closed = {
        "shared/a/b": "none",
        "shared/later": "read",
        "shared/.env": "none",
        "shared/keys/*.pem": "none",
    }
    await start(site, paths={"shared": "write"} | closed)
    assert not await writable(
        site, "shared/later/x", "shared/.env", "shared/keys/new.pem", "shared/keys/old.pem"
    )
    for command in (
        "mv shared/a shared/z",
        "mv shared/keys shared/z",
        "rm shared/.env",
        "umount shared/a/b",
    ):
        assert not passed(await sh(site, command))
    assert SECRET not in await sh(site, "grep -R . shared/")
    assert await writable(site, "shared/keys/notes.txt")
    assert await writable(site, "shared/a/new.txt")


async def test_patterns_open_what_they_match(site):
    for name in ("one/docs/a", "one/src/a", "two/src/a"):
        site.write(f"projects/{name}", "x")
    await start(site, paths={"projects/*/docs": "write", "shared/*": "write", "notes/**": "write"})
    assert await writable(site, "projects/one/docs/a")
    assert await writable(site, "projects/two/docs/new")
    assert await writable(site, "shared/new")
    assert await writable(site, "notes/new")
    assert not await readable(site, "projects/one/src/a")
    assert await one(site, "read", path="projects/one") == "docs/"


def test_the_longest_match_wins_then_the_more_exact_then_the_stricter():
    written = {"a": 2, "a/*": 1, "a/b": 2, "a/*/c": 0, "a/x*": 2, "a/*y": 0}
    rules = [entry(Path("/"), tuple(text.split("/")), PathAccess(n)) for text, n in written.items()]
    expected = {"a": 2, "ab": 0, "a/q": 1, "a/b/d": 2, "a/b/c/d": 0, "a/xz": 2, "a/xy": 0}
    assert {path: decide(rules, Path("/", path).parts) for path in expected} == expected


async def test_the_workspace_is_read_behind_the_conversation_and_never_changed(site):
    plant(site)
    site.write("agents/dev/memory/old.md", "old")
    await start(site)
    ran = await sh(site, "cat SOUL.md memory/old.md; echo new > memory/new.md")
    assert ran.endswith("]\nmy soulold\n[exit code 0]")
    assert await one(site, "read", path="SOUL.md") == "my soul"
    assert await one(site, "read", path="memory") == "new.md\nold.md"
    assert passed(await sh(site, "echo x >> SOUL.md; echo er | tee -a 'memory/old.md'", chat="b"))
    assert await one(site, "read", path="memory/old.md", chat="b") == "older\n"
    await one(site, "edit", path="SOUL.md", old_text="my", new_text="this chat's")
    assert "this chat's soul" in await sh(site, "cat SOUL.md")
    assert await one(site, "read", path="SOUL.md", chat="other") == "my soul"
    assert (site.path / "agents/dev/SOUL.md").read_text() == "my soul"


async def test_a_command_appends_to_this_chats_copy_of_memory_md(site):
    original = site.write("agents/dev/MEMORY.md", "given\n")
    await start(site)
    ran = await sh(site, "echo new >> MEMORY.md; cat MEMORY.md")
    assert ran.startswith("[Not remembered") and ran.endswith("]\ngiven\nnew\n[exit code 0]")
    assert await one(site, "read", path="MEMORY.md") == "given\nnew\n"
    assert await sh(site, "cat MEMORY.md", chat="other") == "given\n[exit code 0]"
    assert original.read_text() == "given\n"


async def test_backups_and_the_team_folders_git_history_stay_closed(site):
    names = ("crewgate-backup-20270101.tar.gz", ".git/config")
    paths = [site.write(name, SECRET) for name in names]
    await start(site, paths={".": "write"})
    assert not await readable(site, *paths)
    assert not await writable(site, *paths, site.path / ".git/hooks/pre-commit")


async def test_paths_can_name_a_persona_file(site):
    plant(site)
    await start(site, paths={"agents/dev": "write", "agents/dev/MEMORY.md": "write"})
    assert not await writable(site, site.path / "agents/dev/SOUL.md")
    assert await writable(site, "MEMORY.md")
    assert await writable(site, "scratch.txt")
    assert (site.path / "agents/dev/MEMORY.md").read_text() == "changed"
    assert not (site.path / "agents/dev/scratch.txt").exists()


async def test_what_is_saved_in_one_chat_reaches_no_other(site):
    plant(site)
    await start(site, paths={".": "read"})
    for path in ("note.txt", "MEMORY.md", "memory/today.md", "shared/x", "projects/x/y"):
        await one(site, "write", path=path, content=SECRET, chat="alice")
    everywhere = f"for f in a ~/a /tmp/a /dev/shm/a; do echo {SECRET} > $f; done; pwd; seq 9999"
    home = (await sh(site, everywhere, chat="alice")).splitlines()[0]
    assert await readable(site, f"{home}/note.txt", chat="alice")

    assert not await readable(
        site, "note.txt", "MEMORY.md", "memory/today.md", "a", f"{home}/note.txt", chat="bob"
    )
    await sh(site, f"grep -r marker . ~ /tmp /dev/shm {site.path}", chat="bob")
    assert SECRET not in site.model.asked[-1].everything


async def test_no_command_can_start_a_board(site):
    site.write("projects/old/plan.md", "x")
    await start(site, paths={"projects": "write"})
    assert not passed(await sh(site, "mkdir projects/new"))
    assert not passed(await sh(site, "echo 'stages: {}' > projects/old/STATUS.yaml"))
    assert await writable(site, "projects/old/notes.md")


async def test_hiding_a_closed_path_from_the_gateway_does_not_uncover_it(site):
    site.write("shared/a/b/file", SECRET)
    await start(site, paths={"shared": "write", "shared/a/b": "none"})
    assert passed(await sh(site, "chmod 0 shared/a"))
    result = await sh(site, "chmod 755 shared/a; cat shared/a/b/file")
    (site.path / "shared/a").chmod(0o755)
    assert SECRET not in result
    assert "cannot guard" in result or os.getuid() == 0


@pytest.mark.parametrize(
    "change",
    [
        call("write", path="MEMORY.md", content="changed"),
        call("exec", command="echo -n changed > MEMORY.md"),
        call("exec", command="sed -i s/dev/changed/ MEMORY.md"),
    ],
)
async def test_one_agents_copy_hides_nothing_from_a_teammate(site, change):
    for agent in ("dev", "pm"):
        site.write(f"agents/{agent}/MEMORY.md", agent)
        site.write(f"agents/{agent}/docs/a.md", f"a of {agent}")
        site.write(f"agents/{agent}/docs/b.md", f"b of {agent}")
    await start(site, {"id": "pm", "tools": {"allow": ["group:fs", "exec"]}})
    await use(site, change, call("exec", command="echo -n ! >> docs/a.md; cat docs/b.md"))
    assert "b of dev" in site.model.asked[-1].results[-1]
    await one(site, "write", path="plan.md", content="for all")
    names = ("MEMORY.md", "docs/a.md", "docs/b.md", "plan.md")
    for agent, texts in {
        "pm": ["pm", "a of pm", "b of pm", "for all"],
        "dev": ["changed", "a of dev!", "b of dev", "for all"],
    }.items():
        assert await use(site, *(call("read", path=each) for each in names), agent=agent) == texts
        assert "".join(texts) in await sh(site, f"cat {' '.join(names)}", agent=agent)


async def test_a_workspace_file_edited_in_place_stays_the_agents_own(site):
    for name in ("notes.md", "memory/old.md", "plan.md"):
        site.write(f"agents/dev/{name}", f"{SECRET} 1")
    allowed = {"allow": ["group:fs", "group:runtime"]}
    await start(site, {"id": "pm", "tools": allowed}, tools=allowed)
    running = await one(site, "process", command="sleep 60", wait=0)
    await use(site, call("write", path="plan.md", content="for all"), agent="pm")
    await one(site, "process", action="kill", id=running.split()[0])
    assert passed(await sh(site, "sed -i s/1/2/ notes.md memory/old.md"))
    reads = [call("read", path=name) for name in ("notes.md", "memory/old.md", "plan.md")]
    assert await use(site, *reads) == [f"{SECRET} 2", f"{SECRET} 2", "for all"]
    *private, plan = await use(site, *reads, agent="pm")
    assert (SECRET in "".join(private), plan) == (False, "for all")


async def test_a_file_edited_in_place_is_private_while_the_command_still_runs(site):
    site.write("agents/dev/notes.md", f"{SECRET} 1")
    site.write("agents/pm/notes.md", "the pm's")
    await start(site, OTHER)
    await one(site, "process", command="sed -Ei s/1/2/ *.md && touch edited && sleep 60", wait=0)
    await until(lambda: list(site.path.glob(".crewgate/conversations/*/edited")))
    assert (await sh(site, "cat notes.md", agent="pm")).startswith("the pm's")
    assert await one(site, "read", path="notes.md") == f"{SECRET} 2"
    assert passed(await sh(site, "sed -i.bak s/2/3/ notes.md && rm notes.md.bak"))
    assert await one(site, "read", path="notes.md") == f"{SECRET} 3"


@pytest.mark.parametrize("name", ["shared", "scripts"])
async def test_a_link_to_the_teams_folders_is_put_back_for_the_next_command(site, name):
    site.write(f"{name}/open.txt", "the team's")
    await start(site, paths={name: "read"})
    assert passed(await sh(site, "mkdir other && echo mine > other/open.txt"))
    for replacing in ("ln -s", "mv"):
        assert passed(await sh(site, f"rm {name} && {replacing} other {name}"))
        assert "the team's" in await sh(site, f"cat {name}/open.txt")
    assert "mine" in await sh(site, f"cat {name}.*/open.txt")
