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
from store.tasks import Origin
from tests.support.workflows import TEAM, run_flow, write_flow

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
