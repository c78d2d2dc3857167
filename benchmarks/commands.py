"""Each CLI command, from start to exit: with a server running, and without."""

import re
import shutil
import subprocess
import sys
import time

from benchmarks.harness import median_ms, report, run, scratch_site
from tests.simulators.telegram import FakeTelegram
from tests.support.gateways import Site

FILES_ONLY = ["check", "route hello", "agents list"]
ON_THE_STORE = [
    "chat hello",
    "agents status",
    "pair list",
    "costs",
    "project list",
    "workflow list",
    "workflow run one",
]
ONE_STEP = "steps: [{id: a, agent: main, task: go}]"
APPROVAL = "steps: [{id: a, approve: Go, next: {REJECTED: complete}}]"


async def timed(site, command, note="", times=3):
    async def once():
        ran = await site.cli(*command.split())
        assert ran.code == 0, ran.err

    report(f"crewgate {command}{note}", await median_ms(once, times), "ms")


async def time_changes():
    """Those that need something to act on run once each, with a server."""

    async def once(*commands):
        for command in commands:
            started = time.perf_counter()
            ran = await site.cli(*command.split())
            assert ran.code == 0, ran.err
            report(f"crewgate {command}, once", 1000 * (time.perf_counter() - started), "ms")

    async with scratch_site() as site, FakeTelegram() as telegram:
        site.configure(channels={"telegram": {"main": telegram.account()}})
        site.write("workflows/one.yaml", ONE_STEP)
        site.write("workflows/gate.yaml", APPROVAL)
        site.write("projects/site/STATUS.yaml", "stages: {a: {approve: Start}}")
        await site.spawn()
        await site.chat("hello")
        await once("console", "agents add pm", "agents stop main")
        await site.api.post("/workflows/one/runs")
        await once("workflow status one", "workflow cancel one")
        await once("agents start main", "workflow retry one")
        for decision in ("approve gate", "reject gate no", "answer gate APPROVED"):
            await site.api.post("/workflows/gate/runs")
            await site.settled()
            await once(decision)
        await once("questions", "project show site")
        await telegram.say("let me in")
        [code] = re.findall(r"pair approve (\w+)", (await telegram.wait_for("pair approve")).text)
        await once(f"pair approve {code}", f"pair revoke {telegram.ANN}")


async def show_help():
    subprocess.run([sys.executable, "-m", "gateway", "--help"], check=True, capture_output=True)


async def main():
    async with scratch_site() as site:
        site.configure().write("workflows/one.yaml", ONE_STEP)
        report("crewgate --help", await median_ms(show_help, 9), "ms", at_most=150)
        for command in FILES_ONLY:
            await timed(site, command)
        for command in ON_THE_STORE:
            await timed(site, command, ", no server", times=1)
        await site.spawn()
        await site.chat("hello")
        for command in (*ON_THE_STORE, f"trace {site.last_request}"):
            await timed(site, command, ", with a server")
        fresh = Site(site.path.parent / "fresh")

        async def init():
            shutil.rmtree(fresh.path)
            assert (await fresh.cli("init")).code == 0

        report("crewgate init", await median_ms(init, 3), "ms")
    await time_changes()


if __name__ == "__main__":
    run(main)
