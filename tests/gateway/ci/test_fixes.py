"""A failed run becomes a fix's pull request, when a person asks."""

import shutil

import pytest

from tests.simulators.github import REPOSITORY, deliver, run_event
from tests.simulators.github_pulls import FakeGitHubForge
from tests.simulators.github_schemas import reply
from tests.simulators.model import call
from tests.support.git import git
from tests.support.wire import need, until

FIX = "echo 2 >answer && git commit -qam 'Mend the answer'"


@pytest.fixture
def chat(request, platforms):
    return platforms[request.param]


@pytest.fixture
async def github(site, chat, model, tmp_path):
    need(shutil.which("bwrap"), "bubblewrap")

    def answer(asked):
        if asked.agent == "ci":
            return "The answer is wrong."
        if not asked.results:
            return [call("exec", command=FIX, cwd="repos/shop")]
        if "exit code" in asked.results[-1]:
            return [call("pull_request", repo="shop", title="Mend the answer", body="It was 1.")]
        return asked.results[-1]

    model.answer = answer
    async with FakeGitHubForge(tmp_path, {"answer": "2\n"}) as forge:
        to = {"channel": chat.channel, "chat": chat.GROUP}
        tools = {"allow": ["exec", "group:repo"]}
        await site.configure(
            [{"id": "dev", "tools": tools, "repos": {"shop": "write"}}, {"id": "ci"}],
            repos={"shop": forge.repo_config(check="grep -q 2 answer")},
            channels={
                chat.channel: {"main": chat.account(groups="*")},
                "github": {"ci": forge.account(deliver_to=to)},
            },
            bindings=[{"agent": "ci", "match": {"channel": "github"}}],
            people=[
                {"name": "Ann", "admin": True, chat.channel: chat.ANN},
                {"name": "Bob", chat.channel: chat.BOB},
            ],
        ).start()
        yield forge
        await site.stop()


async def fail(site, chat, github, branch, source=REPOSITORY):
    """Returns the commit and its card."""
    commit = github.push(branch, {"answer": "1\n"})
    github.commit(commit, "carol", "Change the answer", "answer")
    run = {"head_sha": commit, "head_branch": branch}
    event = run_event(**run)
    event["workflow_run"]["head_repository"]["full_name"] = source
    await deliver(site, reply("WebhookWorkflowRunCompleted", **event))
    await site.settled()
    return commit, chat.posts(chat.GROUP)[-1]


@pytest.mark.parametrize("chat", ["feishu"], indirect=True)
async def test_the_button_turns_a_failed_run_into_a_pull_request(site, chat, model, github):
    commit, card = await fail(site, chat, github, "release")
    github.push("release", {"later": "work\n"})
    await chat.say("why? Don't fix it yet", chat=chat.GROUP, reply_to=card)
    await until(lambda: len(model.asked) == 2)
    await site.settled()
    assert not model.asked_of("dev")

    await chat.press(card, "Fix it", user=chat.BOB)
    await chat.wait_for("is open at", chat.GROUP)
    (pull,) = github.pulls
    assert (pull.base, pull.body) == ("release", "It was 1.\n\ncc @carol")
    assert git(github.remote, "rev-parse", f"{pull.branch}^") == commit
    assert "assert 1 == 2" in model.asked_of("dev")[0].last
    await chat.press(card, "Fix it")
    await chat.wait_for("already has a pull request", chat.GROUP)


@pytest.mark.parametrize("chat", ["feishu", "telegram"], indirect=True)
async def test_a_reply_does_the_same_but_a_fork_needs_an_admin(site, chat, model, github):
    commit, card = await fail(site, chat, github, "theirs", "stranger/octo-repo")
    git(github.remote, "update-ref", "refs/pull/7/head", commit)
    git(github.remote, "update-ref", "-d", "refs/heads/theirs")
    await chat.say("请修复一下", chat=chat.GROUP, user=chat.BOB, reply_to=card)
    await chat.wait_for("Only an admin", chat.GROUP)
    assert not model.asked_of("dev")

    await chat.say("Please fix it, and be brief", chat=chat.GROUP, reply_to=card)
    await chat.wait_for("is open at", chat.GROUP)
    assert "be brief" in model.asked_of("dev")[0].last and github.pulls[0].base == "main"
