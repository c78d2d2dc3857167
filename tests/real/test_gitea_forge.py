"""The Gitea adapter against a real Gitea."""

import pytest
from pydantic import SecretStr

from channels.forges import ForgeError, open_forge
from tests.real.gitea import gitea  # noqa: F401
from tests.simulators.github import SECRET
from tests.support.wire import until


def forge_of(url, token):
    return open_forge("gitea", url, None, SecretStr(token))


async def test_a_pull_request_is_opened_once_reviewed_and_merged_at_one_commit(gitea):  # noqa: F811
    async with forge_of(gitea.remote, "wrong") as forge:
        with pytest.raises(ForgeError, match="`token` for boss/shop is missing, wrong or expired"):
            await forge.repository()
    async with forge_of(gitea.remote, gitea.tokens["guest"]) as forge:
        assert not (await forge.repository()).can_push

    async with forge_of(gitea.remote, gitea.tokens["bot"]) as forge:
        assert vars(await forge.repository()) == {"default_branch": "main", "can_push": True}
        first = gitea.commit("feature/cart", {"cart.py": "total = 1\n"})
        await forge.open_or_update("feature/cart", "main", "A cart", "")
        pull = await forge.open_or_update("feature/cart", "main", "Add a cart", "Why")
        assert [each["title"] for each in await gitea.pulls()] == ["Add a cart"]
        assert (pull.number, pull.state, pull.commit) == (1, "open", first)
        assert await forge.files(1) == ["cart.py"]

        await gitea.review(1, "Not yet", lines=[("cart.py", 1, "Start at 0")])
        await gitea.review(1, "A draft", "PENDING", [("cart.py", 1, "Unsent")], user="guest")
        await forge.comment(1, "Will do")
        assert [(c.author, c.text, c.verdict, c.path, c.line) for c in await forge.comments(1)] == [
            ("boss", "Not yet", "changes requested", "", 0),
            ("boss", "Start at 0", "", "cart.py", 1),
            ("bot", "Will do", "", "", 0),
        ]
        logins = ("boss", "bot", "guest", "nobody")
        assert [await forge.may_write(each) for each in logins] == [True, True, False, False]

        assert await forge.checks(first) == []
        await gitea.api("POST", f"statuses/{first}", state="failure", context="ci", description="2")
        [check] = await forge.checks(first)
        assert (check.name, check.outcome, check.summary) == ("ci", "failed", "2")
        assert await forge.log(first, check) == ""

        second = gitea.commit("feature/cart", {"cart.py": "total = 0\n"})

        async def is_ready():
            pull = await forge.pull(1)
            return pull.commit == second and not pull.may_conflict

        await until(is_ready)
        with pytest.raises(ForgeError):
            await forge.merge(1, first, "merge")
        await gitea.api("POST", "branch_protections", rule_name="main", required_approvals=1)
        with pytest.raises(ForgeError, match="approvals"):
            await forge.merge(1, second, "merge")
        await gitea.review(1, "Good", "APPROVED")
        assert [c.commit for c in await forge.comments(1) if c.verdict] == [first, second]
        await until(is_ready)
        await forge.merge(1, second, "squash")
        pull = await forge.pull(1)
        assert (pull.state, pull.merged_commit) == ("merged", gitea.head("main"))

        # Work that goes on in the branch was not merged, though Gitea names it as the head.
        gitea.commit("feature/cart", {"more.py": ""})
        assert (await forge.pull(1)).commit == second
        assert (await forge.last_merged("feature/cart", "main")).commit == second
        await gitea.api("DELETE", "branches/feature/cart")
        assert (await forge.last_merged("feature/cart", "main")).commit == second

    # Gitea lists a team that only reads among those who can be assigned.
    await gitea.api("POST", "/orgs", username="acme")
    await gitea.api("POST", "/orgs/acme/repos", name="site")
    await gitea.api("PUT", "/repos/acme/site/collaborators/bot", permission="write")
    async with forge_of(f"{gitea.url}/acme/site", gitea.tokens["bot"]) as forge:
        assert await forge.may_write("boss")
        units = {"units_map": {"repo.code": "read", "repo.pulls": "read"}, "permission": "read"}
        team = await gitea.api(
            "POST", "/orgs/acme/teams", name="readers", includes_all_repositories=True, **units
        )
        await gitea.api("PUT", f"/teams/{team['id']}/members/guest")
        with pytest.raises(ForgeError, match="only an admin"):
            await forge.may_write("guest")
        await gitea.api("PUT", "/repos/acme/site/collaborators/bot", permission="admin")
        assert [await forge.may_write(each) for each in ("boss", "guest")] == [True, False]


async def test_its_webhooks_reach_a_github_account(gitea, site):  # noqa: F811
    await site.configure(channels={"github": {"hooks": {"secret": SECRET}}}).start()
    hook = {"url": f"{site.url}/channels/github/hooks", "content_type": "json", "secret": SECRET}
    await gitea.api("POST", "hooks", type="gitea", active=True, events=["push"], config=hook)
    gitea.commit("main", {"cart.py": ""})
    await until(lambda: "boss/shop" in str(site.rows("SELECT * FROM receipts")))
