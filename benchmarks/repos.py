"""Clones of a large repository, and a push from one: python -m benchmarks.repos"""

import itertools
import subprocess
import time

from benchmarks.harness import median_ms, report, run, scratch_site
from tests.support.git import git
from tests.support.repos import in_clone, pull_request, start_team
from tests.support.tool_calls import one

SETUP = "mkdir -p deps && cd deps && seq 2000 | xargs touch"


def large_remote(site, count):
    (remote := site.path.with_name("shop.git")).mkdir()
    git(remote, "init", "-q", "--bare", "-b", "main")
    stream = ["commit refs/heads/main\ncommitter Pat <pat@example.invalid> 1 +0000\ndata 0\n"]
    for n in range(count):
        text = f"def function_{n}(value):\n    return value + {n}\n" * 40
        stream.append(f"M 644 inline p{n // 1000}/m{n // 25}/f{n}.py\ndata {len(text)}\n{text}")
    command = ["git", "fast-import", "--quiet"]
    subprocess.run(command, cwd=remote, input="".join(stream), text=True, check=True)
    return remote


async def measure(count):
    async with scratch_site() as site:
        repo = {"url": str(large_remote(site, count)), "setup": SETUP, "check": "ls deps/1"}
        await start_team(site, repo)
        chats = map(str, itertools.count())

        def show(what, took, at_most=None):
            report(f"{what} ({count} files)", took, "ms", at_most=at_most)

        async def read(chat):
            assert "function_1" in await one(site, "read", path="repos/shop/p0/m0/f1.py", chat=chat)

        async def push():
            await in_clone(site, "git commit -q --allow-empty -m More")
            assert "Pushed" in await pull_request(site)

        started = time.perf_counter()
        await read("")
        show("the first clone, with the mirror", 1000 * (time.perf_counter() - started))
        show("a new conversation's clone", await median_ms(lambda: read(next(chats)), 5), 3000)
        took = await median_ms(lambda: in_clone(site, "ls deps/1", chat=next(chats)), 3)
        show("the same with 2,000 files from `setup`", took, 3000)
        show("a later turn that reads a file", await median_ms(lambda: read(""), 5), 300)
        await in_clone(site, "git switch -qc feature/x")
        show("a commit, its check on a fresh clone and its push", await median_ms(push, 2))


async def main():
    for count in (20, 20_000):
        await measure(count)


if __name__ == "__main__":
    run(main)
