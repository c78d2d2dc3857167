"""`search`. The scan runs in other processes, where it holds up nobody and can be ended."""

import asyncio
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from agents.files import disk
from agents.files.scan import MOST_LINES, Line, Query
from agents.files.view import Files, as_tool_errors
from agents.tools.output import LONGEST
from agents.tools.tool import ToolError

SECONDS = 10.0

_START = "import sys; sys.path += sys.argv[1:]; from agents.files.scan import main; main()"
_MORE = "[There are more. Narrow `pattern`, `path` or `glob`.]"
_PARTS = 2  # processes that share the files
_scanners = ThreadPoolExecutor(4, "search")


async def search_files(files: Files, pattern: str, path: str, glob: str) -> str:
    with as_tool_errors(path):
        roots = list(_roots(files, os.path.normpath(path)))
    scans = (
        _scanners.submit(
            _scan, Query(pattern, glob, roots, files.policy.rules, SECONDS, part, _PARTS)
        )
        for part in range(_PARTS)
    )
    found = await asyncio.gather(*map(asyncio.wrap_future, scans))
    lines = dict.fromkeys(sorted(chain(*found), key=lambda line: line[0].split("/")))
    text = "\n".join(line for _, line in islice(lines, MOST_LINES))
    if len(text) > LONGEST:
        return f"{text[: text.rfind(chr(10), 0, LONGEST)]}\n{_MORE}"
    return f"{text}\n{_MORE}" if len(lines) > MOST_LINES else text or "Nothing was found."


def _roots(files: Files, path: str) -> Iterator[tuple[str, Path]]:
    """The scan follows no link, so the folders that the gateway links in are named here."""
    policy, shown = files.policy, "" if path == "." else path
    clones = [f"repos/{name}" for name in policy.agent.repos if shown in ("", "repos")]
    if shown == "repos" and clones:
        linked = clones
    else:
        real = files.readable(path)
        if shown and not real.exists():
            raise ToolError(f"there is no {path[:200]}.")
        layers = (policy.home, policy.copies, policy.workspace)
        if real.is_relative_to(policy.home) and not real.is_file():
            yield from ((shown, each / real.relative_to(policy.home)) for each in layers)
        else:
            yield shown, real
        teams = [] if shown else filter(policy.is_team_name, disk.names_in(policy.team))
        linked = [*clones, *teams]
    for name in linked:
        with suppress(ToolError):
            yield name, files.readable(name)


def _scan(query: Query) -> list[Line]:
    places = [str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)]
    argv = [sys.executable, "-I", "-S", "-c", _START, *places]  # -S: it starts sooner
    try:
        output = subprocess.run(
            argv, input=pickle.dumps(query), capture_output=True, timeout=query.seconds, check=True
        ).stdout
    except subprocess.TimeoutExpired as late:
        note = f"\0[Stopped after {query.seconds:g} s. Narrow `path` or `glob`.]\0"
        output = (late.stdout or b"") + note.encode()
    fields = output.decode(errors="replace").split("\0")
    return list(zip(fields[::2], fields[1::2], strict=False))
