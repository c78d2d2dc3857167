"""Who gets which clone, what `setup` leaves in it, and when it goes."""

import time

import pytest

from agents.repos.clones import start_at
from crewgate.errors import InputError
from gateway.app import load_team
from gateway.data.backups import back_up, restore
from gateway.data.retention import Retention
from gateway.team.folder import Folder
from tests.simulators.model import call
from tests.support.capabilities import capability
from tests.support.git import commit_files, git
from tests.support.repos import in_clone, make_remote, pull_request, start_team
from tests.support.tool_calls import last_context, one, sh, use
from tests.support.workflows import run_flow, write_flow

READER = {"id": "reader", "repos": {"shop": "read"}}


async def test_conversations_get_their_own_copies_of_one_setup(site):
    remote = make_remote(site)
    setup = "mkdir deps && echo $PWD $HOME $(date +%N) | tee deps/made >~/cache"
    await start_team(site, {"url": "../shop.git", "setup": setup}, READER, {"id": "other"})
    await site.chat("hello")
    assert not (site.path / ".crewgate/mirrors").exists()
    assert await one(site, "read", path="repos/shop/a.txt") == "one\n"
    assert "repos/" in await one(site, "read", path=".")
    made = await in_clone(
        site, "cat deps/made; git status --short; echo mine | tee deps/made ~/cache"
    )
    made = made.removesuffix("\nmine")
    await one(site, "write", path="/repos/shop/a.txt", content="changed\n")
    assert "repos/shop/a.txt:1" in await one(site, "search", pattern="changed")
    seen = await in_clone(site, "cat deps/made ~/cache a.txt", chat="second")
    assert seen.split("\n") == [made, made, "one"]

    assert await in_clone(site, "cat a.txt; ! touch a.txt 2>&-", agent="reader") == "changed"
    assert "read-only" in await one(site, "write", "reader", path="repos/shop/b", content="")
    assert "no tool" in await pull_request(site, agent="reader")
    assert "closed" in await one(site, "read", "other", path="repos/shop/a.txt")
    assert "changed" not in await sh(site, "cat repos/shop/a.txt /repos/*/*", agent="other")

    commit_files(remote, "main", {"a.txt": "newer\n"})
    assert await one(site, "read", path="repos/shop/a.txt", chat="second") == "newer\n"
    assert await one(site, "read", path="repos/shop/a.txt") == "changed\n"
    assert await in_clone(site, "cat deps/made; rm -rf $PWD 2>&-; true", chat="third") != made
    assert await one(site, "read", path="repos/shop/a.txt", chat="third") == "newer\n"
    git(remote, "update-ref", "refs/heads/main", "main~")  # the base is rewritten
    assert await one(site, "read", path="repos/shop/a.txt", chat="second") == "one\n"


async def test_each_stage_has_a_clone_and_a_reviewer_reads_what_was_pushed(site):
    work = "cd repos/shop; git switch -qc feature/x; echo two | tee a.txt >价格"
    work += "; git add .; git commit -qm Two"
    look = call("read", path="repos/shop/a.txt")
    plans = {
        "dev": [call("exec", command=work), call("pull_request", repo="shop", title="Two")],
        "reader": [look, call("read_branch", repo="shop", branch="feature/x"), look],
    }
    results = {"dev": [], "reader": []}

    def answer(asked):
        results[asked.agent] += asked.results
        return plans[asked.agent].pop(0) if plans[asked.agent] else "done"

    site.model.answer = answer
    build = {"id": "build", "agent": "dev", "task": "Go", "check": "grep two repos/shop/a.txt"}
    write_flow(
        site, [build, {"id": "review", "agent": "reader", "task": "Go", "blocked_by": "build"}]
    )
    await start_team(site, {"url": str(make_remote(site))}, READER)
    assert (await run_flow(site))["state"] == "done"
    before, diff, after = results["reader"]
    assert (before, after) == ("one\n", "two\n") and "-one\n+two" in diff and "b/价格" in diff


async def test_a_clone_starts_at_a_commit_and_expires_only_once_its_work_is_pushed(site):
    remote = make_remote(site)
    fork = commit_files(remote, "fork", {"a.txt": "fork\n"})
    git(remote, "update-ref", "refs/pull/1/head", fork)
    git(remote, "branch", "-D", "fork")
    await start_team(site, {"url": str(remote), "setup": "touch made; grep -q f a.txt"})
    first, second = await use(site, *[call("exec", command="true")] * 2)
    assert "grep -q f a.txt`, failed" in first + second and "not tried again" in first + second
    assert (first + second).count("failed") == 1
    await start_at(context := await last_context(site), "shop", fork, "bugfix/x")
    fix = "grep -q fork a.txt && ls made && echo fixed >a.txt && git status --short"
    assert await in_clone(site, fix) == "made\n M a.txt"

    async def is_kept():
        await capability(site, Retention).sweep(time.time() + 60)
        return any(site.path.glob(".crewgate/conversations/*.repos/*/repos/shop"))

    assert await is_kept()
    await in_clone(site, "git commit -qam Fix")
    await start_at(context, "shop", fork, "bugfix/x")  # as after a crash
    assert await is_kept()

    await site.stop()  # its unpushed commit must outlive a backup, in another folder
    back_up(Folder(site.path), archive := site.path.with_name("backup.tar.gz"))
    restore(Folder(moved := site.path.with_name("moved")), archive, force=False)
    (copy,) = moved.glob(".crewgate/conversations/*.repos/*/repos/shop")
    aside = (site.path / ".crewgate/mirrors").rename(site.path / "aside")
    assert git(copy, "log", "--format=%s").split("\n") == ["Fix", "A change", "A change"]
    aside.rename(site.path / ".crewgate/mirrors")
    await site.start()
    assert "Pushed" in await pull_request(site)
    assert not await is_kept()
    assert await in_clone(site, "git branch --show-current; cat a.txt") == "bugfix/x\nfixed"


@pytest.mark.parametrize(
    ("url", "agent", "message"),
    [
        ("https://ann:secret@example.org/a.git", {}, "give it as `token`"),
        ("a.git", {"repos": {"shp": "read"}}, "Did you mean `shop`"),
        ("shared/a.git", {"paths": {"shared": "write"}}, "agents may write `shared`"),
        ("a.git", {"paths": {"a.git/hooks": "write"}}, "agents may write `a.git/hooks`"),
    ],
)
def test_a_wrong_setting_is_named(site, url, agent, message):
    site.configure([{"id": "dev"} | agent], repos={"shop": {"url": url}})
    with pytest.raises(InputError, match=message) as raised:
        load_team(Folder(site.path))
    assert "secret" not in str(raised.value)
