"""Runs the `crewgate` command in a process forked from one that has done the slow imports."""

import asyncio
import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.preloaded"])


class ForkedCommand:
    """As much of `asyncio.subprocess.Process` as the tests use. The streams are files' paths."""

    def __init__(self, arguments, env, cwd, stdin, stdout, stderr):
        given = arguments, env, cwd, stdin, stdout, stderr
        self._process = _FORKS.Process(target=_run, args=given, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, how):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, how)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.01)
        return self.returncode


def _run(arguments, env, cwd, stdin, stdout, stderr):
    from gateway.main import main

    sys.argv = ["crewgate", *arguments]
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    for number, (path, mode) in enumerate([(stdin, "rb"), (stdout, "ab"), (stderr, "ab")]):
        with path.open(mode) as file:
            os.dup2(file.fileno(), number)
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    main()
