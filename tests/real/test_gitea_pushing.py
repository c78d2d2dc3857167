"""What an agent is told when a real Gitea refuses its push, and that no commit is lost."""

import pytest

from agents.repos.config import Repository
from agents.repos.mirror import Mirror
from agents.tools.tool import ToolError
from tests.real.gitea import gitea  # noqa: F401
from tests.support.repos import in_clone, pull_request, start_team


async def test_refusals_are_named_and_the_work_still_becomes_one_pull_request(site, gitea):  # noqa: F811
    await start_team(site, gitea.repo_config(check="cat a.txt"))
    for keys, message in (
        ({"token": "wrong"}, "refused its `token`"),
        ({"token": None}, "wants a login"),
        ({"url": f"{gitea.url}/boss/shp.git"}, "no such repository"),
    ):
        with pytest.raises(ToolError, match=message):
            await Mirror(site.path, "other", Repository(**gitea.repo_config(**keys))).refresh()

    await in_clone(
        site, "git switch -qc hotfix/x; echo mine >a.txt; git add .; git commit -qm Mine"
    )
    await gitea.api("PUT", "collaborators/bot", permission="read")
    assert "what its `token` may do" in await pull_request(site)
    await gitea.api("PUT", "collaborators/bot", permission="write")
    await gitea.api("POST", "branch_protections", rule_name="hotfix/*")
    refusal = await pull_request(site)
    assert "`git branch -m`" in refusal and "protected branch hotfix/x" in refusal
    await in_clone(site, "git branch -m feature/x")

    gitea.commit("main", {"a.txt": "moved\n"})
    assert "conflicts with your branch in a.txt." in await pull_request(site)
    rebase = "! git rebase origin/main && echo both >a.txt && git add . && git rebase --continue"
    await in_clone(site, rebase)
    assert "/pulls/1" in await pull_request(site)

    gitea.commit("feature/x", {"b.txt": "theirs\n"}, "A person's")
    await in_clone(site, "git commit -q --allow-empty -m More")
    assert "someone else has pushed" in await pull_request(site)
    await in_clone(site, "git pull -q origin feature/x")
    assert "/pulls/1" in await pull_request(site)

    assert len(await gitea.pulls()) == 1
    head = await in_clone(site, "git rev-parse HEAD")
    assert gitea.head("feature/x") == head
    assert await in_clone(site, "cat a.txt b.txt") == "both\ntheirs"
