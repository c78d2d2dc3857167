import os
import shutil
import subprocess

from tests.simulators.model import call
from tests.support.tool_calls import one, use
from tests.support.wire import need


async def test_search_finds_names_and_lines_within_paths(site, tmp_path, set_constant):
    for name in ("src/a.py", "src/needle.md", "src/key.pem", "private/b.py", "private/open/c.py"):
        site.write(f"shared/{name}", "one\r\na needle(here)\r\n")
    site.write("closed/d.py", "needle")
    site.write(".env", "needle=1")
    site.write("shared/binary", "needle\0")
    site.write("shared/long", "a" * 5000 + "!tail\n" + "row\n" * 1000)
    (site.path / "shared/gbk.txt").write_bytes("你好，世界".encode("gbk"))
    (site.path / "shared/folder").symlink_to(site.path / "closed")
    (site.path / "shared/file").symlink_to(site.path / ".env")
    os.mkfifo(site.path / "shared/pipe")
    paths = {"shared": "read", "shared/private": "none", "shared/private/open": "read"}
    await site.configure([{"id": "dev", "paths": paths | {"shared/src/*.pem": "none"}}]).start()
    everywhere, literal, names, chinese, link, missing, long, many = await use(
        site,
        call("search", pattern="needle"),
        call("search", pattern="needle(", path="shared/src", glob="*.{py,js}"),
        call("search", glob="src/**/*.md", path="shared"),
        call("search", pattern="世.$"),
        call("search", pattern="needle", path="shared/folder"),
        call("search", pattern="needle", path="shared/nowhere"),
        call("search", pattern="(a+)+$|tail"),
        call("search", pattern="row", path="shared/long"),
    )
    assert everywhere.splitlines() == [
        "shared/private/open/c.py:2: a needle(here)",
        "shared/src/a.py:2: a needle(here)",
        "shared/src/needle.md",
        "shared/src/needle.md:2: a needle(here)",
    ]
    assert (
        literal.endswith("plain text.]\nshared/src/a.py:2: a needle(here)")
        and names == "shared/src/needle.md"
    )
    assert chinese == "shared/gbk.txt:1: 你好，世界"
    assert "closed to you" in link and "there is no shared/nowhere" in missing
    assert long.endswith("a!tail") and len(long) < 250
    assert len(many.splitlines()) == 201 and "There are more" in many
    site.write("shared/" + "a" * 200, "")
    set_constant("agents.files.search.SECONDS", 0.2)
    assert "Stopped after" in await one(site, "search", glob="*a" * 20 + "b")


async def test_search_ignores_what_git_ignores(site):
    need(shutil.which("git"), "git")
    lines = "*.log\n!keep.log\n/top\nbuild/\ndocs/**/x\n[a-c].tmp\n\\#odd\n[z-a]\nout/**\n**/gen\n"
    site.write("shared/.gitignore", lines)
    site.write("shared/sub/.gitignore", "!a.log\nonly/here \n")
    names = (
        "a.log keep.log top build/a docs/x docs/a/b/x docs/y b.tmp d.tmp #odd out/a gen only/here"
    )
    for name in (*names.split(), "lib/build"):
        for folder in ("shared", "shared/sub"):
            site.write(f"{folder}/{name}", "")
    blind = {"id": "blind", "tools": {"deny": "read"}}
    listing = "git init -q && git ls-files --others --exclude-standard"
    kept = subprocess.check_output(listing, shell=True, cwd=site.path / "shared", text=True).split()
    await site.configure([{"id": "dev", "paths": {"shared": "read"}}, blind]).start()
    whole, part = await use(site, *(call("search", path=at) for at in ("shared", "shared/sub")))
    assert sorted(whole.split()) == sorted(f"shared/{name}" for name in kept)
    assert part.split() == [name for name in whole.split() if name.startswith("shared/sub/")]
    assert "you have no tool" in await one(site, "search", agent="blind")
