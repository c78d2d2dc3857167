"""Importing and checking a small and a large OpenClaw configuration, process start included."""

import json
import time

from benchmarks.harness import report, run, scratch_site


def openclaw(agents, bindings):
    def group(number):
        return {"channel": "telegram", "peer": {"kind": "group", "id": str(-1000 - number)}}

    return {
        "agents": {"list": [{"id": f"a{n}", "model": "zai/glm-5"} for n in range(agents)]},
        "bindings": [{"agentId": f"a{n % agents}", "match": group(n)} for n in range(bindings)],
    }


async def main():
    for agents, bindings in ((10, 20), (500, 10_000)):
        async with scratch_site() as site:
            source = site.path.with_name("openclaw.json")
            source.write_text(json.dumps(openclaw(agents, bindings)))
            started = time.perf_counter()
            ran = await site.cli("import", source)
            assert ran.code == 0, ran.err
            taken = time.perf_counter() - started
            report(f"import {agents} agents and {bindings} bindings", taken, "s")
            started = time.perf_counter()
            assert (await site.cli("check")).code == 0
            report("  then check", time.perf_counter() - started, "s")


if __name__ == "__main__":
    run(main)
