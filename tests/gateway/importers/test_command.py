"""`crewgate import`: what it writes, and what it leaves alone."""

import json
import shutil

import pytest

from crewgate.errors import InputError
from gateway.importers.importing import import_team
from gateway.team.folder import Folder

FILES = {"openclaw.json": {"gateway": {"port": 1}}, "workspace/SOUL.md": "Be kind."}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def test_it_reports_saves_the_report_and_never_overwrites(site, source):
    before = contents(root := source(FILES))
    ran = await site.cli("import", root, "--json")
    assert [each["setting"] for each in json.loads(ran.out)["left_behind"]] == ["gateway"]
    assert "`gateway`" in (site.path / "IMPORT.md").read_text()
    written = contents(site.path)
    again = await site.cli("import", root)
    assert (again.code, "already exists" in again.err) == (2, True)
    assert (contents(root), contents(site.path)) == (before, written)


async def test_a_team_with_no_model_says_so(site, imported):
    imported(FILES)
    await site.start()
    assert "no model yet" in (await site.chat("hello"))[0]["text"]


@pytest.mark.parametrize(
    ("given", "target"),
    [("", "team"), ("openclaw.json", "workspace"), (".openclaw/openclaw.json", ".openclaw")],
)
def test_the_source_is_not_a_place_for_the_team(source, given, target):
    root = source(FILES | {".openclaw/openclaw.json": {}})
    with pytest.raises(InputError, match="part of the source"):
        import_team(root / given, Folder(root / target))


def test_an_existing_env_file_is_added_to_and_other_files_are_never_replaced(site, imported):
    site.write(".env", "MINE=1")
    soul = site.write("agents/main/SOUL.md", "Mine")
    files = FILES | {"openclaw.json": {"channels": {"telegram": {"botToken": "1:a"}}}}
    before = contents(site.path)
    with pytest.raises(InputError, match=r"SOUL\.md already exists"):
        imported(files)
    assert contents(site.path) == before
    soul.unlink()
    assert imported(files).folder.env_file.read_text() == "MINE=1\nTELEGRAM_DEFAULT_TOKEN=1:a\n"


def test_a_team_that_would_not_load_is_not_written(claw, tmp_path):
    with pytest.raises(InputError, match=r"nothing was written.\n.*unknown time zone"):
        claw(agents={"defaults": {"userTimezone": "Mars/Base"}})
    assert not (tmp_path / "team").exists()


def test_a_full_disk_leaves_nothing_half_written(imported, tmp_path, monkeypatch):
    def copy(source, target, real=shutil.copyfile):
        if source.name == "crewgate.yaml":
            raise OSError(28, "No space left on device")
        real(source, target)

    monkeypatch.setattr(shutil, "copyfile", copy)
    with pytest.raises(InputError, match="No space left"):
        imported(FILES)
    assert not (tmp_path / "team").exists()
