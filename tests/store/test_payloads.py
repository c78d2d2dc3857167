"""A task's payload and its attempt are read through their classes."""

import re
from dataclasses import fields, replace
from pathlib import Path

from crewgate.message import Address
from gateway.budget.cost_report import CostReportPayload
from gateway.ci.pipeline import CiPayload, TimerPayload
from orchestration.payloads import FetchPayload, JobPayload, QuestionPayload, RoutePayload
from store import tasks
from store.tasks import Attempt, Origin, Parked, RunPayload, TurnPayload
from tests.upgrade.generate import KEYS

ROOT = Path(__file__).parents[2]
ORIGIN = Origin(Address("telegram", "main", "1"), "scope")


async def test_what_is_saved_is_read_back(store):
    job = JobPayload(step="build", retries=0, output="half a pair \ud83d and a \0")
    attempt = Attempt(tried=("a",), outage=(1.5, 2), parked=Parked(3.0, ["p/m"]), probes={"1": ""})

    def save_and_read(tx):
        task = tasks.start(tx, ORIGIN, turns=1, payload=JobPayload(started=True))
        job.put_in(task)
        task.attempt = attempt
        tasks.save(tx, task)
        return tasks.get(tx, task.id)

    task = await store.run(save_and_read)
    assert (JobPayload.of(task), task.attempt) == (job, attempt)


async def test_a_task_keeps_the_payload_of_the_kind_that_it_will_become(store):
    route = RoutePayload(then="turn", among=("a", "b"))
    stored = route.added_to(TurnPayload(speaks=True, joins=True).encode())
    task = await store.run(lambda tx: tasks.start(tx, ORIGIN, turns=1, payload=stored))
    replace(TurnPayload.of(task), joins=False).put_in(task)
    assert (RoutePayload.of(task), TurnPayload.of(task)) == (route, TurnPayload(speaks=True))


def test_every_key_that_the_release_stored_has_a_field():
    shapes = [Attempt, RunPayload, RoutePayload, FetchPayload, QuestionPayload, JobPayload]
    shapes += [CiPayload, TimerPayload, CostReportPayload]
    known = {field.name for shape in shapes for field in fields(shape)}
    assert set(KEYS.split(",")) - known == {"told_up_to"}  # nothing needs it any more


def test_only_the_payload_classes_parse_a_payload():
    """It is text, so mypy refuses a string key. This closes the way round through `json`."""
    parses = re.compile(r"(loads|validate_json)\([\w.]+\.(payload|attempt)\)")
    packages = ("agents", "gateway", "orchestration", "store")
    sources = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    assert sources
    assert [path for path in sources if parses.search(path.read_text(encoding="utf-8"))] == []
