import pytest
from pydantic import SecretStr

from channels.forges import ForgeError, locate, open_forge
from channels.forges.gitea import Gitea
from channels.forges.github import GitHub
from tests.simulators.github import TOKEN
from tests.simulators.github_pulls import FakeGitHubForge


@pytest.mark.parametrize(
    ("adapter", "url", "api"),
    [
        (GitHub, "https://github.com/acme/shop", "https://api.github.com"),
        (GitHub, "git@github.com:acme/shop.git", "https://api.github.com"),
        (GitHub, "ssh://git@git.example:2222/acme/shop.git", "https://git.example/api/v3"),
        (Gitea, "http://git.example:3000/tea/acme/shop.git/", "http://git.example:3000/tea/api/v1"),
    ],
)
def test_the_api_and_the_name_come_from_the_url(adapter, url, api):
    site, name = locate(url)
    assert (adapter.api_url(site, ""), name) == (api, "acme/shop")


async def test_github_from_opening_to_merging(tmp_path):
    async with FakeGitHubForge(tmp_path) as github:

        def forge_with(token):
            return open_forge("github", str(github.remote), github.url, SecretStr(token))

        async with forge_with("wrong") as forge:
            with pytest.raises(ForgeError, match="missing, wrong or expired"):
                await forge.repository()

        async with forge_with(TOKEN) as forge:
            assert (await forge.repository()).can_push
            commit = github.push("feature/cart", {"cart.py": "total = 1\n"})
            await forge.open_or_update("feature/cart", "main", "A cart", "")
            await forge.open_or_update("feature/cart", "main", "Add a cart", "Why")
            assert [each.title for each in github.pulls] == ["Add a cart"]

            github.review(1, "ann", "Unsent", "PENDING", [("cart.py", 1, "Unsent")])
            for number in range(51):
                github.comment(1, "ann", str(number))
            listed = await forge.comments(1)
            assert [each.text for each in listed] == list(map(str, range(51)))
            github.answered.clear()
            assert await forge.comments(1) == listed
            assert {status for *_, status in github.answered} == {304}

            with pytest.raises(ForgeError, match="Head branch was modified"):
                await forge.merge(1, github.head("main"), "merge")
            await forge.merge(1, commit, "merge")
            assert (await forge.pull(1)).merged_commit == github.head("main")
            with pytest.raises(ForgeError, match="No commits between"):
                await forge.open_or_update("feature/cart", "main", "Again", "")

            github.limited_for, asked = 90, len(github.answered)
            for _ in range(2):
                with pytest.raises(ForgeError, match=r"rate limit .* about 2 min"):
                    await forge.pull(1)
            assert len(github.answered) == asked + 1
