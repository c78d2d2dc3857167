"""Server processes that are forked from one which has done the imports, since a case kills many."""

import multiprocessing
import os
import sys

from tests.support.wire import until

_FORKS = multiprocessing.get_context("forkserver")
_SLOW = "gateway.cli gateway.server gateway.api.chat agents.models.pool agents.models.completions"
_FORKS.set_forkserver_preload([__name__, "alembic.command", *_SLOW.split()])


class ForkedServer:
    """As much of `asyncio.subprocess.Process` as a `Site` uses."""

    def __init__(self, site, arguments):
        command = ["crewgate", *arguments, "--dir", str(site.path)]
        given = command, os.environ | site.env, site.path.parent, site.log_file
        self._process = _FORKS.Process(target=_run, args=given)
        self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, how):
        os.kill(self._process.pid, how)

    async def wait(self):
        await until(lambda: self.returncode is not None)
        return self.returncode


def _run(command, env, folder, log_file):
    from gateway.cli import main

    sys.argv = command
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    with log_file.open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    main()
