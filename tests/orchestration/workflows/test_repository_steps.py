"""The keys `repo`, `runner` and `pull_request`. tests/gateway/templates/test_dev_team.py runs them."""

import pytest

from crewgate.schema import Invalid
from gateway.app import load_team, open_gateway
from gateway.team.folder import Folder
from orchestration.workflows import boards
from orchestration.workflows.boards import Stage
from orchestration.workflows.library import find_workflow, read_library
from orchestration.workflows.state import Run, RunInput
from orchestration.workflows.triggers import TEAM_ROOM
from store import pull_requests, tasks
from store.pull_requests import PullRequest
from store.tasks import Origin
from tests.gateway.templates.stage import CUE, Cast
from tests.simulators.github_pulls import FakeGitHubForge
from tests.simulators.model import call
from tests.support.repos import start_team
from tests.support.wire import until
from tests.support.workflows import TEAM, answer, last_run, rested, run_flow, write_flow

CONFIG = {"repos": {"shop": {"url": "shop.git"}}, "runners": {"deploy": {}}}
FAULTS = [
    ({"run": "make", "repo": "shpo"}, "has no `shpo`. Did you mean `shop`"),
    ({"run": "make", "runner": "writer"}, "`runners` in crewgate.yaml has no `writer`"),
    ({"check": "make", "runner": "deploy"}, "needs `run`"),
    ({"run": "make", "pull_request": "open"}, "needs `agent`"),
    ({"agent": "writer", "pull_request": "merged"}, "does nothing else"),
    ({"pull_request": True}, "merged"),
    ({"message": "Hello", "repo": "shop"}, "needs no repository"),
]


def test_a_fault_is_named(site):
    site.configure(TEAM, **CONFIG)
    for number, (step, _) in enumerate(FAULTS):
        write_flow(site, [{"id": "one", **step}], str(number))
    faults = load_team(Folder(site.path)).crew.part(read_library).faults
    for number, (_, words) in enumerate(FAULTS):
        assert words in faults[str(number)]


async def test_no_agent_can_get_round_the_merge_or_into_a_runner(site):
    site.configure(TEAM, **CONFIG)
    deploy = {"id": "deploy", "repo": "shop", "runner": "deploy", "run": "make"}
    write_flow(site, [{"id": "merge", "pull_request": "merged"}, deploy])
    wishes = [None, Stage(status="completed"), Stage(owner="lead"), Stage(check="true")]

    def meddle(tx, crew):
        flow, given = find_workflow(crew, "flow").workflow, RunInput(started_by="lead")
        key = boards.create(tx, crew, "p", {}, Origin(TEAM_ROOM, ""), given, flow).key
        changes = [{name: wish} for name in ("merge", "deploy") for wish in wishes]
        for change in (*changes, {"deploy": Stage(blocked_by=())}):
            with pytest.raises(Invalid):
                boards.change(tx, crew, Run.held(tx, key), change, author="lead")

    async with open_gateway(Folder(site.path)) as gateway:
        await gateway.store.run(meddle, gateway.team.crew)


async def test_with_nothing_to_merge_the_run_fails_before_it_deploys(site):
    site.configure(TEAM, **CONFIG)
    write_flow(site, [{"id": "merge", "pull_request": "merged"}, {"id": "deploy", "run": "true"}])
    run = await run_flow(await site.start())
    assert (run["state"], run["result"]) == ("failed", "merge: no pull request was opened")


async def test_with_no_forge_a_merge_is_seen_in_the_base_also_after_a_restart(site, tmp_path):
    async with FakeGitHubForge(tmp_path / "forge") as remote:
        remote.push("feature/cart", {"cart.py": "total = 1\n"})
        shop = {"url": str(remote.remote), "poll_every": 0.05}
        site.configure(TEAM, repos={"shop": shop})
        write_flow(
            site, [{"id": "go", "approve": "Go?"}, {"id": "merge", "pull_request": "merged"}]
        )
        run = await run_flow(await site.start())
        pushed = PullRequest(
            repo="shop",
            base="main",
            branch="feature/cart",
            commit=remote.head("feature/cart"),
            state="pushed",
            origin=(await site.gateway.store.read(tasks.get, run["questions"][0]["id"])).origin,
            **dict.fromkeys(("agent", "conversation", "request", "allowance"), ""),
        )
        await site.gateway.store.run(pull_requests.save, pushed)
        run = await answer(site, run, choice="APPROVED")
        assert "Merge with git" in run["questions"][0]["text"]
        await site.stop()
        await site.start()
        assert (await rested(site, run))["questions"] == run["questions"]
        remote.push("main", {"cart.py": "total = 1\n"})  # a squash
        await last_run(site, "done")
        assert site.rows(f"SELECT 1 FROM tasks WHERE result = '{remote.head('main')}'")
        await until(lambda: not site.rows("SELECT 1 FROM kv WHERE scope = 'asked to merge'"))


def commits(text, first="git fetch -q"):
    command = f"{first}; echo {text} >a && git add a && git commit -qm {text}"
    return [
        call("exec", command=command, cwd="repos/shop"),
        call("pull_request", repo="shop", title="A change"),
        "Pushed.",
    ]


async def test_a_late_commit_is_judged_again_before_anything_is_deployed(site, model, tmp_path):
    cast = Cast(
        model,
        planner=["APPROVED"],
        dev=[
            *commits("first", "git switch -qc feature/a"),
            *commits("commented"),
            *commits("resolved", "git fetch -q && git merge origin/main"),
        ],
        qa=[CUE, "APPROVED", "APPROVED", CUE, "APPROVED"],
    )
    steps = [
        {"id": "plan", "agent": "planner", "next": {"APPROVED": "develop"}},
        {"id": "develop", "agent": "dev", "pull_request": "open"},
        {"id": "test", "agent": "qa", "next": {"REVISE": "develop"}},
        {"id": "merge", "pull_request": "merged"},
        {"id": "deploy", "repo": "shop", "run": "cat a"},
    ]
    write_flow(site, steps)

    def told(words):
        return len(site.rows(f"SELECT 1 FROM messages WHERE instr(text, '{words}')"))

    async with FakeGitHubForge(tmp_path / "forge") as github:
        others = {"id": "planner"}, {"id": "qa", "repos": {"shop": "read"}}
        await start_team(site, github.repo_config(poll_every=0.05), *others)
        await site.api.post("/workflows/flow/runs")
        await cast.reaches_cue("qa")
        github.review(1, "ann", "Say more.")  # while QA is still at work on the first commit
        await until(lambda: len(cast.left["dev"]) == 3)
        cast.cue("qa")
        await until(lambda: told("waits for a person to merge"))
        assert f"at {github.head('feature/a')[:7]}" in model.asked_of("qa")[-1].last

        github.push("main", {"a": "theirs\n"})
        await cast.reaches_cue("qa")
        assert f"at {github.head('feature/a')[:7]}" in model.asked_of("qa")[-1].last
        github.merge(1)  # too early
        await until(lambda: site.rows("SELECT 1 FROM pull_requests WHERE state = 'merged'"))
        assert not site.rows("SELECT 1 FROM tasks WHERE kind = 'command'")
        cast.cue("qa")
        assert (await last_run(site, "done"))["result"].strip() == "resolved"
        cast.assert_played_once()
        assert (told("has changed since `test` began"), told("waits for a person")) == (2, 1)
        await site.stop()
