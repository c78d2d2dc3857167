"""Runs git unconfined. Give it only folders that no agent can write."""

import asyncio
import os
import re
import signal
import subprocess
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO

from filelock import FileLock, Timeout

from agents.tools.tool import ToolError
from crewgate.phrases import Phrase, Reason

_SECONDS = 600.0
_OLDEST = (2, 38)  # for `merge-tree --write-tree`
_LOCK_POLL_SECONDS = 0.03
_OPTIONS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.quotePath=false")
WITHOUT_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
# These say how to reach a remote. Git's other variables could point it at another repository.
_KEPT = ("GIT_SSH", "GIT_SSL", "GIT_PROXY", "GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL")
_FAILED = Phrase("git failed: {why}", "git 出错：{why}")
_MISSING = Reason(
    "git is not installed on the gateway's machine (`apt install git`).",
    "网关所在的机器没有安装 git（`apt install git`）。",
)


@dataclass(frozen=True, slots=True)
class GitResult:
    code: int
    out: str
    err: str

    def checked(self) -> str:
        if self.code:
            raise ToolError(_FAILED.reason(why=Reason.quoted(self.err.strip()[-600:])))
        return self.out.rstrip("\n")


def why_git_is_unfit() -> str:
    """Empty if the installed git will do. It blocks."""
    try:
        said = subprocess.run(["git", "--version"], capture_output=True, text=True, check=False)
    except OSError:
        return str(_MISSING)
    found = re.search(r"(\d+)\.(\d+)", said.stdout)
    if found and (int(found[1]), int(found[2])) < _OLDEST:
        return f"git {found[0]} is too old. Install {_OLDEST[0]}.{_OLDEST[1]} or later."
    return ""


async def run_git(
    folder: Path,
    *arguments: str,
    env: Mapping[str, str] = WITHOUT_SETTINGS,
    stdin: IO[bytes] | int = DEVNULL,
    seconds: float = _SECONDS,
) -> GitResult:
    """Raises `TimeoutError`. Git reads the operator's own settings only if `env` is given."""
    inherited = {k: v for k, v in os.environ.items() if k[:4] != "GIT_" or k.startswith(_KEPT)}
    try:
        child = await asyncio.create_subprocess_exec(
            *("git", "-C", str(folder), *_OPTIONS, *arguments),
            env={**inherited, "LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", **env},
            stdin=stdin,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,  # ssh then has no terminal to ask at
        )
    except FileNotFoundError:
        raise ToolError(_MISSING) from None
    try:
        out, err = await asyncio.wait_for(child.communicate(), seconds)
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGTERM)  # on which git removes its lock files
        await child.wait()
        raise
    return GitResult(await child.wait(), os.fsdecode(out), err.decode(errors="replace"))


async def git(folder: Path, *arguments: str) -> str:
    return (await run_git(folder, *arguments)).checked()


def split_names(output: str) -> list[str]:
    """Of a command that was given `-z`."""
    return [name for name in output.split("\0") if name]


@asynccontextmanager
async def locked(path: Path) -> AsyncIterator[None]:
    """Keeps out other tasks, and the other nodes of a cluster."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{path}.lock")
    while not lock.is_locked:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            await asyncio.sleep(_LOCK_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
