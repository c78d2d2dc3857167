"""Case 3: a failed build reaches its author, as a card or through three agents."""

import json

from tests.gateway.templates.stage import Cast, bot, install, rewrite
from tests.simulators.github import REPOSITORY, SECRET, TOKEN, FakeGitHub, deliver, run_event
from tests.simulators.model import call
from tests.support.wire import until

LOG = b"""##[group]Run pytest
FAILED tests/test_login.py::test_password - assert 401 == 200
##[error]Process completed with exit code 1.
"""


async def test_a_failure_is_announced_once_by_the_card_or_by_the_workflow(site, model, feishu):
    cast = Cast(
        model,
        ci=["Restore the password rule.", "It is in login.py."],
        collector=[
            call("ci_failure", repository=REPOSITORY, run=2),
            lambda asked: json.dumps({"facts": asked.last, "author": "Bob"}),
        ],
        analyst=["A test fails on the password rule."],
        notifier=["The login test is red."],
    )
    async with FakeGitHub() as github:
        github.log = LOG
        github.commit("a" * 40, "bob", "Tighten passwords", "src/login.py")
        github.commit("b" * 40, "ann", "Fix a typo", "README.md")

        def connect(config):
            group = {"channel": "feishu", "chat": feishu.GROUP}
            config["channels"].update(bot(feishu))
            config["channels"]["github"]["ci"].update(
                enabled=True, base_url=github.url, deliver_to=group
            )

        people = [
            {"name": "Ann", "feishu": feishu.ANN, "github": "ann"},
            {"name": "Bob", "feishu": feishu.BOB, "github": "bob"},
        ]
        site.write(".env", f"GITHUB_HOOK_SECRET={SECRET}\nGITHUB_TOKEN={TOKEN}\n")
        await install(site, "ci-monitor", change=connect, people=people).spawn()

        await deliver(site, failure := run_event(id=1))
        card = await feishu.wait_for("Restore the password rule.")
        await site.settled()
        assert feishu.posts() == [card] and card.mentions == [feishu.BOB]
        for part in (REPOSITORY, "Test", "master", "Kind: test", "assert 401 == 200"):
            assert part in card.text
        assert failure["workflow_run"]["html_url"] in json.dumps(card.raw)
        await feishu.say("Where?", chat=feishu.GROUP, reply_to=card)
        await feishu.wait_for("It is in login.py.")

        rewrite(site, "workflows/triage.yaml", "# trigger:", "trigger:")

        async def triggered():
            return "github" in (await site.api.get("/workflows"))[0]["trigger"]

        await until(triggered)
        for _ in range(2):
            await deliver(site, run_event(id=2, html_url=f"https://github.com/{REPOSITORY}/2"))
        alert = await feishu.wait_for("The login test is red.")
        await site.settled()

    cast.assert_played_once()
    assert (alert.chat, alert.mentions, len(feishu.posts())) == (feishu.GROUP, [feishu.BOB], 3)
    assert card.edits == 0 and f"{REPOSITORY}/2" in cast.heard("collector")
    assert "Likely author: @Bob" in cast.heard("analyst") and "401" in cast.heard("analyst")
    assert "fails on the password rule" in cast.heard("notifier")
