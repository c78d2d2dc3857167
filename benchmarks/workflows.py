"""Workflows and boards: the gap between steps, wide and large runs, and hundreds of each."""

import json
import statistics
import time
from functools import partial
from itertools import pairwise, product
from uuid import uuid4

from benchmarks.harness import median_ms, report, run, scratch_site
from tests.simulators.model import call
from tests.support.wire import until
from tests.support.workflows import TEAM, run_flow, write_flow

SIZES = (5, 500)
MANY = 300


def board_of(size):
    stages = (f"  s{n}: {{owner: writer, blocked_by: [s{n - 1}]}}\n" for n in range(1, size))
    return "stages:\n  s0: {owner: writer}\n" + "".join(stages)


async def chains():
    async with scratch_site() as site:
        asked_at = []
        site.model.answer = lambda _: asked_at.append(time.perf_counter()) or "done"

        def report_gaps(what):
            gaps = [1000 * (later - earlier) for earlier, later in pairwise(asked_at)]
            report(f"{what}: end to next model request", statistics.median(gaps), "ms", at_most=50)
            asked_at.clear()

        for size in SIZES:
            steps = [{"id": f"s{n}", "agent": "writer"} for n in range(size)]
            write_flow(site, steps, name=f"chain{size}")
        await site.configure(TEAM).spawn()
        await site.chat("warm up")
        asked_at.clear()

        for size in SIZES:
            assert (await run_flow(site, f"chain{size}"))["state"] == "done"
            report_gaps(f"workflow of {size} steps")
        for size in SIZES:
            site.write(f"projects/p{size}/STATUS.yaml", board_of(size))
            await until(lambda: len(asked_at) == size)  # noqa: B023
            report_gaps(f"board of {size} stages")

        for size, history in product(SIZES, (False, True)):
            look = call("project_status", name=f"p{size}", history=history)
            site.model.answer = lambda a: "ok" if a.results else look  # noqa: B023
            taken = await median_ms(lambda: site.chat("look", "lead", chat=uuid4().hex))
            report(f"turn with project_status, {size} stages, history={history}", taken, "ms")


async def follow(site):
    """As `crewgate workflow run` does. Returns the seconds taken."""
    started, run = time.perf_counter(), await site.api.post("/workflows/flow/runs")
    while run["state"] == "working":
        run = await site.api.get(f"/runs/{run['id']}", wait=30, since=run["updated_at"])
    assert run["state"] == "done", run["result"]
    return time.perf_counter() - started


async def wide():
    async with scratch_site() as site:
        site.model.answer = lambda a: listed if a.agent == "lead" else "word " * 400
        each = {"id": "each", "agent": "writer", "for_each": "${plan}", "task": "${item} ${plan}"}
        write_flow(site, [{"id": "plan", "agent": "lead"}, each, {"id": "sum", "agent": "artist"}])
        await site.configure(TEAM).spawn()
        await site.chat("warm up", "writer")
        for size in (100, 1000):
            listed = json.dumps([f"{n} {'x' * 300}" for n in range(size)])
            report(f"for_each over {size} items: each", 1000 * await follow(site) / size, "ms")


async def large():
    async with scratch_site() as site:
        text = " ".join(map(str, range(100_000, 170_000)))
        site.model.answer = lambda _: f"{len(site.model.asked)} {text}"
        write_flow(site, [{"id": f"s{n}", "agent": "writer"} for n in range(20)])
        await site.configure(TEAM).spawn()
        await site.chat("warm up", "writer")
        report("steps with 500 KB of output: each", 1000 * await follow(site) / 20, "ms")


async def many():
    async with scratch_site() as site:
        steps = [{"id": f"s{n}", "agent": "writer"} for n in range(6)]
        for n in range(MANY):
            write_flow(site, steps, name=f"flow{n}", trigger={"cron": f"{n % 60} 8 29 2 *"})
        await site.configure([each | {"heartbeat": {"every": "1s"}} for each in TEAM]).spawn()
        started = time.perf_counter()
        for n in range(MANY):
            site.write(f"projects/p{n}/STATUS.yaml", f"stages: {{a: {{approve: Start {n}}}}}")
        await until(lambda: len(site.rows("SELECT 1 FROM runs")) == MANY)
        report(f"take up {MANY} new boards", time.perf_counter() - started, "s")
        for path in ("/workflows", "/projects", "/questions"):
            taken = await median_ms(partial(site.api.get, path))
            report(f"GET {path}, with {MANY} schedules and boards", taken, "ms")


async def main():
    for part in (chains, wide, large, many):
        await part()


if __name__ == "__main__":
    run(main)
