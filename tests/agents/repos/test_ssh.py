"""A remote that is reached over SSH. A script stands in for `ssh`, with OpenSSH's own words."""

from tests.support.git import git
from tests.support.repos import in_clone, make_remote, pull_request, start_team
from tests.support.tool_calls import one

REFUSALS = {
    "Host key verification failed.": "host key is unknown or has changed",
    "git@git.example: Permission denied (publickey).": "accepts no SSH key",
}


async def test_a_refusal_names_its_cause_and_then_a_branch_is_pushed(site, tmp_path, monkeypatch):
    remote, ssh = make_remote(site), tmp_path / "ssh"
    monkeypatch.setenv("GIT_SSH_COMMAND", f"sh {ssh}")
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    await start_team(site, {"url": f"git@git.example:{remote}"})
    for said, cause in REFUSALS.items():
        ssh.write_text(f"echo '{said}' >&2; exit 255")
        assert cause in await one(site, "read", path="repos/shop/a.txt")

    ssh.write_text('exec sh -c "$2"')
    await in_clone(site, "git switch -qc feature/x; echo two >a.txt; git commit -qam Two")
    assert "Pushed" in await pull_request(site)
    assert git(remote, "show", "feature/x:a.txt") == "two"
