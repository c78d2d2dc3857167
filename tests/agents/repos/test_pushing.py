"""What `pull_request` pushes, and what it refuses."""

from tests.support.git import commit_files, git
from tests.support.repos import in_clone, make_remote, pull_request, start_team
from tests.support.tool_calls import one, passed, sh


async def test_only_a_commit_that_passes_reaches_only_an_allowed_branch(site):
    remote, escaped = make_remote(site), site.path.with_name("escaped")
    repo = {"url": str(remote), "check": "cat needed.txt", "branches": ["feature/*", "main"]}
    await start_team(site, repo)
    refs = git(remote, "show-ref")
    await in_clone(site, "echo two >a.txt; git commit -qam Two; echo here >needed.txt")
    assert "`main` is the base" in await pull_request(site)
    directly = (
        f"git push origin main || git push ../.origin/shop.git main || git push {remote} main"
    )
    assert not passed(await sh(site, directly, cwd="repos/shop"))
    await in_clone(site, "git switch -qc release")
    assert "`release` is not a branch that may be pushed" in await pull_request(site)

    await in_clone(site, "git switch -qc feature/x")
    refusal = await pull_request(site)  # it passes in the clone, but the file is not committed
    assert "`cat needed.txt` failed" in refusal and "No such file" in refusal
    assert "?? needed.txt" in refusal
    assert git(remote, "show-ref") == refs

    commit = await in_clone(
        site,
        f"""git add -A; git commit -qm Needed; git tag -am v1 v1; mkdir .git/hooks
        printf '#!/bin/sh\\ntouch {escaped}\\n' >.git/hooks/pre-push; chmod +x .git/hooks/pre-push
        for name in post-checkout reference-transaction; do cp .git/hooks/{{pre-push,$name}}; done
        for key in core.fsmonitor uploadpack.packObjectsHook filter.x.clean core.sshCommand; do
          git config $key $PWD/.git/hooks/pre-push; done
        mkdir .git/info; echo '* filter=x' >.git/info/attributes; git rev-parse HEAD""",
    )
    for _ in range(2):  # as after a crash
        assert f"Pushed {commit[:7]} to feature/x" in await pull_request(site)
    assert git(remote, "show-ref") == f"{commit} refs/heads/feature/x\n{refs}"
    assert git(remote, "log", "-1", "--format=%an", commit) == "dev"
    assert not escaped.exists()


async def test_no_commit_is_lost_to_a_person_a_conflict_or_a_protected_branch(site):
    remote = make_remote(site)
    await start_team(site, {"url": str(remote)})
    await in_clone(site, "git switch -qc feature/x; echo mine >a.txt; git commit -qam Mine")
    assert "Pushed" in await pull_request(site)
    await in_clone(site, "git commit -q --amend -m Reworded")
    assert "Pushed" in await pull_request(site)  # its own commits it may replace

    theirs = commit_files(remote, "feature/x", {"b.txt": "theirs\n"}, "A person's")
    await in_clone(site, "git fetch -q; git commit -q --allow-empty -m More")
    refusal = await pull_request(site)
    assert "Pat: A person's" in refusal and "`git merge origin/feature/x`" in refusal

    commit_files(remote, "main", {"a.txt": "moved\n"})
    await in_clone(site, "git merge -q origin/feature/x")
    assert "conflicts with your branch in a.txt." in await pull_request(site)
    await in_clone(site, "! git merge origin/main")
    assert "a merge is not finished" in await pull_request(site)
    await in_clone(site, "echo both >a.txt; git commit -qa")

    (hook := remote / "hooks/pre-receive").write_text("#!/bin/sh\necho It is protected; exit 1")
    hook.chmod(0o755)
    refusal = await pull_request(site)
    assert "declined the push" in refusal and "It is protected" in refusal
    assert git(remote, "rev-parse", "feature/x") == theirs
    hook.unlink()
    assert "Pushed" in await pull_request(site)
    assert theirs in git(remote, "rev-list", "feature/x")
    assert git(remote, "show", "feature/x:a.txt") == "both"


async def test_paths_bind_the_file_tools_the_commands_and_the_push(site):
    remote = make_remote(site, {"docs/a.md": "one\n", "src/a.py": "one\n"})
    paths = {"repos/shop": "read", "repos/shop/docs": "write"}
    paths["repos/shop/docs/absent.md"] = "read"  # no stand-in for it may get into a commit
    writer = {"id": "writer", "repos": {"shop": "write"}, "paths": paths}
    pm = {"id": "pm", "repos": {"shop": "read"}, "paths": {"repos/*/src": "none"}}
    await start_team(site, {"url": str(remote)}, writer, pm)
    assert "read-only" in await one(site, "write", "writer", path="repos/shop/src/a.py", content="")
    await in_clone(
        site,
        """! touch src/a.py && git switch -qc feature/x && echo two >docs/a.md && git add docs &&
        git update-index --force-remove src/a.py && git commit -qm Both""",
        agent="writer",
    )
    assert "does not let you change src/a.py" in await pull_request(site, agent="writer")
    await in_clone(site, "git add src && git commit -q --amend", agent="writer")
    commit_files(remote, "main", {"docs/a.md": "moved\n", "src/a.py": "moved\n"})
    assert "was run for you" in await pull_request(site, agent="writer")
    await in_clone(site, "echo both >docs/a.md && git commit -qa", agent="writer")
    assert "Pushed" in await pull_request(site, agent="writer")

    commit_files(remote, "feature/x", {"src/a.py": "hidden\n"})
    diff = await one(site, "read_branch", "pm", repo="shop", branch="feature/x")
    assert "+both" in diff and "hidden" not in diff
    await in_clone(site, "! cat src/a.py && ! git log && ! ls ../.origin/shop.git", agent="pm")
