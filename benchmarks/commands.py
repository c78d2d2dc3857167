"""Each CLI command, from start to exit: with a server running, and without."""

import shutil
import subprocess
import sys

from benchmarks.harness import median_ms, report, run, scratch_site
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


async def timed(site, command, note="", times=3):
    async def once():
        ran = await site.cli(*command.split())
        assert ran.code == 0, ran.err

    report(f"crewgate {command}{note}", await median_ms(once, times), "ms")


async def show_help():
    subprocess.run([sys.executable, "-m", "gateway", "--help"], check=True, capture_output=True)


async def main():
    async with scratch_site() as site:
        site.configure().write("workflows/one.yaml", "steps: [{id: a, agent: main, task: go}]")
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


if __name__ == "__main__":
    run(main)
