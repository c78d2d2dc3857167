"""What the proxy adds to the time from a coding agent's request to its first token."""

import asyncio
import json
import statistics
import time

import aiohttp

from benchmarks.harness import report, run, scratch_site
from tests.support.model_proxy import STAND_IN, open_turn

ROUNDS = 50


def request_of(steps):
    """About 90 KB at first, as Claude Code's is, and 4 KB more for each step."""
    function = {"description": "word " * 500, "parameters": {"type": "object"}}
    tools = [{"type": "function", "function": function | {"name": f"t{n}"}} for n in range(25)]
    step = [{"role": role, "content": "line\n" * 330} for role in ("assistant", "user")]
    messages = [{"role": "system", "content": "rule " * 5000}, *step * steps]
    return json.dumps({"model": "m", "stream": True, "tools": tools, "messages": messages}).encode()


async def first_token_ms(http, url, token, body):
    started, headers = time.perf_counter(), {"Authorization": f"Bearer {token}"}
    async with http.post(f"{url}/v1/chat/completions", data=body, headers=headers) as response:
        while b"first" not in (line := await response.content.readline()):
            assert line, "the answer has no token"
        taken = time.perf_counter() - started
        await response.read()
    await asyncio.sleep(0.01)  # the program runs a tool
    return 1000 * taken


async def pieces():
    yield "first"
    await asyncio.sleep(0.005)
    yield " and last"


async def main():
    async with scratch_site() as site, aiohttp.ClientSession() as http:
        site.model.answer = lambda asked: site.model.asked.clear() or {"content": pieces()}
        coder = {"model": "fake/m"} | STAND_IN
        agents = [coder | {"id": "free"}, coder | {"id": "capped", "budget": {"daily": 1000}}]
        await site.configure(agents, prices={"fake/m": {"input": 3, "output": 15}}).spawn()
        for agent, cap in (("free", "no cap"), ("capped", "under a cap")):
            async with open_turn(site, agent) as turn:
                for body in map(request_of, (1, 80)):
                    added = [
                        await first_token_ms(http, turn.url, turn.token, body)
                        - await first_token_ms(http, site.model.url, "direct", body)
                        for _ in range(ROUNDS)
                    ]
                    what = f"added to the first token of {len(body) // 1000} KB, {cap}"
                    report(what, statistics.median(added), "ms", at_most=5)


if __name__ == "__main__":
    run(main)
