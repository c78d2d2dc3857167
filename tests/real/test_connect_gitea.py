"""`connect repo` and `check --online` on a real Gitea."""

from tests.real.gitea import gitea  # noqa: F401

TEST = (
    "import unittest\nclass Sums(unittest.TestCase):\n    def test_one(self): assert 1 + 1 == 2\n"
)


async def test_access_is_checked_and_the_proposal_works(site, model, gitea):  # noqa: F811
    site.configure([{"id": "dev"}])
    gitea.commit("main", {"tests/test_sums.py": TEST})

    async def connect(token):
        options = "--agent", "dev", "--replace", "--token", "-"
        ran = await site.cli("connect", "repo", gitea.remote, *options, stdin=token)
        assert token not in ran.out + ran.err
        return ran

    wrong = await connect("made-up-token")
    assert wrong.code and "`token`" in wrong.err and "Traceback" not in wrong.err
    assert "may only read" in (await connect(gitea.tokens["guest"])).out
    added = await connect(gitea.tokens["bot"])
    assert "forge: gitea" in added.out and "FIX" not in added.out
    tried = await site.cli("check", "--online")
    assert not tried.code and "-m unittest discover -s tests` passes" in tried.out
    assert [each["name"] for each in await gitea.api("GET", "branches")] == ["main"]
