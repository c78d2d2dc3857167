"""A repository with a submodule and a Git LFS file."""

import os
import subprocess

from gateway.team.starter import TeamRepository
from tests.gateway.templates.stage import install
from tests.support.git import commit_files, git
from tests.support.repos import make_remote, pull_request, start_team
from tests.support.tool_calls import one, sh

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 5\n"
LACKS = "submodules are empty folders (lib); Git LFS files are only pointers (art/标志.png)"


def make_incomplete_remote(site, work):
    files = {"art/.gitattributes": "*.png filter=lfs\n", "art/标志.png": POINTER.format("a" * 64)}
    git(work.parent, "clone", "-q", remote := make_remote(site, files), work)
    git(work, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    git(work, "commit", "-qm", "Add a submodule")
    git(work, "push", "-q")
    return remote


async def in_clone(site, command):
    said = await sh(site, f"set -e; {command}", cwd="repos/shop")
    assert "[exit code 0]" in said and "repos/shop is incomplete" in said


async def test_the_agent_and_the_chat_are_told_and_no_broken_pointer_is_pushed(site, tmp_path):
    remote = make_incomplete_remote(site, tmp_path / "work")
    await start_team(site, {"url": str(remote)})
    assert "repos/shop is incomplete" in await one(site, "read", path="repos/shop/art/标志.png")

    nested = "git init -q other; git -C other commit -q --allow-empty -m A; git add other"
    for path, change in {
        "art/标志.png": "echo drawn >art/标志.png",
        "art/new.png": "echo drawn >art/new.png; git add art",
        "logo.png": "git mv art/标志.png logo.png",
        "lib": f"git update-index --cacheinfo 160000,{'2' * 40},lib",
        "other": nested,
    }.items():
        await in_clone(site, f"git switch -qC feature/x origin/main; {change}; git commit -qam A")
        assert f"your commits add or change {path}." in await pull_request(site)
    assert git(remote, "branch", "--list", "feature/*") == ""

    commit_files(remote, "feature/art", {"art/theirs.png": POINTER.format("b" * 64)})
    await in_clone(
        site,
        """rm -rf other; git fetch -q; git reset -q --hard origin/main; git mv art/{标志,logo}.png
        git commit -qm Rename; git merge -q origin/feature/art; echo 1 >lib/unseen.c""",
    )
    said = await pull_request(site)
    assert "Pushed" in said and "left out:\n?? lib/unseen.c" in said
    assert git(remote, "rev-parse", "feature/x:lib") == "1" * 40
    assert site.rows("SELECT 1 FROM messages WHERE instr(text, 'Made without the repository')")


async def test_set_up_says_so_and_the_template_deploys_no_such_clone(site, tmp_path):
    remote = make_incomplete_remote(site, work := tmp_path / "work")
    install(site, "dev-team", repository=TeamRepository("shop", {"url": str(remote)}))
    assert LACKS in (await site.cli("connect", "repo", remote, "--name", "second")).out
    assert f"Clones of `shop` are incomplete: {LACKS}" in (await site.cli("check", "--online")).out

    (site.path / "production").mkdir(exist_ok=True)
    script, env = ["sh", site.path / "scripts/deploy.sh"], {"CREWGATE_TEAM": str(site.path)}
    ran = subprocess.run(script, cwd=work, env=os.environ | env, capture_output=True, check=False)
    assert ran.returncode and b"Not deployed" in ran.stdout
    assert not (site.path / "production/current").exists()
