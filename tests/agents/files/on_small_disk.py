"""Run by test_full_disk.py, which mounts the disk."""

import os
import shutil
from pathlib import Path

import pytest

from agents.memory.files import append
from crewgate.errors import InputError
from gateway.team.editing import edit_config
from gateway.team.folder import Folder
from gateway.team.starter import write_team
from tests.simulators.model import call
from tests.support.disks import fill
from tests.support.tool_calls import one, passed, sh, start
from tests.support.wire import until

ROWS = "".join(f"row {number}\n" for number in range(5000))
PAGE = 4096


@pytest.fixture
def disk():
    path = Path(os.environ["SMALL_DISK"])
    for each in path.iterdir():
        shutil.rmtree(each) if each.is_dir() else each.unlink()
    return path


@pytest.fixture
def team(site, disk, tmp_path):
    """On the small disk, but for its state, so that the gateway goes on when that is full."""
    (state := site.path / ".crewgate").mkdir()
    site.path = disk / "team"
    site.path.mkdir()
    (site.path / ".crewgate").symlink_to(state)
    return site


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_file_tools_change_all_or_nothing(team, disk):
    rows = team.write("shared/rows.csv", ROWS)
    team.write("shared/small.txt", "old\n")
    team.write("shared/doomed.txt", "still here\n")
    with team.write("shared/sparse", "start").open("r+") as sparse:
        sparse.truncate(len(ROWS))
    await start(team, paths={"shared": "write"})
    before = files_in(rows.parent)
    fill(disk, leaving=2 * PAGE)
    patch = (
        "*** Delete File: shared/doomed.txt\n*** Update File: shared/small.txt\n@@\n-old\n+new\n"
        f"*** Add File: shared/fits.txt\n+x\n*** Add File: shared/long.txt\n+{'x' * 5 * PAGE}"
    )
    longer = {"old_text": "row", "new_text": "a longer row", "all": True}
    for tool, arguments in (
        ("edit", {"path": "shared/rows.csv"} | longer),
        ("write", {"path": "shared/rows.csv", "content": ROWS.upper() * 2}),
        ("write", {"path": "shared/new.csv", "content": ROWS}),
        ("write", {"path": "shared/sparse", "content": ROWS}),
        ("apply_patch", {"input": patch}),
    ):
        assert "No space left" in await one(team, tool, **arguments)
        assert files_in(rows.parent) == before
    assert "Wrote" in await one(team, "write", path="shared/rows.csv", content="shorter")
    assert rows.read_text() == "shorter"


async def test_a_status_file_stays_whole_and_catches_up(team, disk):
    stages = "stages:\n  plan: {owner: dev, task: Plan it, status: completed}\n"
    await start(team, tools={"allow": ["project_update"]})
    status = team.write("projects/site/STATUS.yaml", stages)
    await until(lambda: "revision" in status.read_text())
    before, filler = status.read_text(), fill(disk)
    touched = status.stat().st_mtime_ns
    added = {"name": "site", "stage": "s8", "owner": "dev", "task": "x" * 2 * PAGE}
    answers = [call("project_update", **added)]
    team.model.answer = lambda _: answers.pop() if answers else "done"
    await team.chat("add a stage")
    await team.settled()
    await until(lambda: status.stat().st_mtime_ns != touched)
    await until(lambda: status.read_text() == before, seconds=5)
    filler.unlink()
    await until(lambda: "s8" in status.read_text(), seconds=20)


def test_a_shared_memory_gets_no_half_note(team, disk):
    notes = team.write("memory/team.md", "- first\n")
    fill(disk)
    with pytest.raises(InputError, match="No space left"):
        append(team.path, "team", "long " * PAGE)
    assert notes.read_text() == "- first\n"


def test_the_configuration_and_its_secrets_change_together(team, disk):
    team.configure().write(".env", "OLD=1\n")
    before = files_in(team.path)
    fill(disk, leaving=2 * PAGE)
    for name, secret in (("x" * 3 * PAGE, "short"), ("short", "x" * 3 * PAGE)):
        with pytest.raises(OSError, match="No space left"):
            edit_config(
                Folder(team.path),
                lambda data, name=name: data["agents"][0].update(env={"A": name}),
                {"NEW": secret},
            )
        assert files_in(team.path) == before


def test_init_finishes_once_there_is_room(disk, tmp_path):
    write_team(whole := Folder(tmp_path / "whole"), "studio")
    filler = fill(disk, leaving=3 * PAGE)
    with pytest.raises(InputError, match=r"Cannot write /.*No space left"):
        write_team(Folder(disk / "team"), "studio")
    filler.unlink()
    write_team(Folder(disk / "team"), "studio")
    assert sorted(files_in(disk / "team").values()) == sorted(files_in(whole.path).values())


async def test_the_floor_does_not_sink(site, disk):
    site.path = disk / "team"
    await start(site, sandbox={"mode": "off"})
    results = [await sh(site, f"head -c 3M /dev/zero > big{n}") for n in range(13)]
    assert passed(results[0]) and "disk is nearly full" in results[-1]
    written = sum(path.stat().st_size for path in disk.rglob("big*"))
    assert written <= 12 << 20
    assert passed(await sh(site, "ls && rm big*"))
    assert passed(await sh(site, "echo again > small"))
