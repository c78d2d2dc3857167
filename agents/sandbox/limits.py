"""Keeps a command from taking the memory, processes, time and disk that the gateway needs."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agents.tools.config import Sandbox
from crewgate.phrases import Reason

KEPT_FREE = 512 << 20  # or a quarter of a small disk
_MARGIN = 1 << 20  # what the gateway itself may write while a command cleans up
_BLOCK = 512
_NICENESS = 10
# A limit fails to be set only if a lower one is in force. The score has the kernel, when memory
# runs out, end the command and not the gateway. `read` holds the command until `lower_priority`
# is done: a process that is forked meanwhile would keep the old priority.
_LIMITED = (
    "{ ulimit -d $0; ulimit -f $1; echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; "
    'read _; shift; exec "$@"'
)


class ResourceLimits:
    """The kernel limits each process. `exceeded` checks the total of a command's processes."""

    def __init__(self, sandbox: Sandbox, folder: Path) -> None:
        half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 21
        self._memory = (sandbox.memory_mb or min(4096, half)) << 20
        self.scratch = self._memory // 4  # for /tmp, and again for /dev/shm
        self._sandbox, self._folder = sandbox, folder
        disk = shutil.disk_usage(folder)
        self._floor = min(KEPT_FREE, disk.total // 4)
        # Below the floor a command can write to no file, but may look around and delete.
        self._largest_file = max(0, disk.free - self._floor)
        self._least_free = self._floor if self._largest_file else disk.free - _MARGIN

    def is_disk_full(self) -> bool:
        return shutil.disk_usage(self._folder).free < self._floor + _MARGIN

    def wrap_argv(self, argv: list[str]) -> list[str]:
        amounts = (self._memory >> 10, self._largest_file // _BLOCK)
        return ["/bin/sh", "-c", _LIMITED, *map(str, amounts), *argv]

    def wrap_script(self, script: str) -> str:
        """Caps the processes that can start between two checks. Root is exempt from the cap.

        Before Linux 5.14, and without a sandbox, it would count all of the user's processes.
        """
        linux = [int(each) for each in re.findall(r"\d+", os.uname().release)[:2]]
        if self._sandbox.mode == "off" or linux < [5, 14]:
            return script
        most = 2 * self._sandbox.processes
        return f"{{ ulimit -u {most} || ulimit -p {most}; }} 2>/dev/null; {script}"  # bash, dash

    def exceeded(self, root: int) -> Reason | None:
        """Why the command must end now, if it must. It reads many files, so run it on a thread."""
        if shutil.disk_usage(self._folder).free < self._least_free:
            return Reason("the disk is nearly full", "磁盘快满了")
        threads = list(islice(threads_under(root), self._sandbox.processes + 1))
        if len(threads) > self._sandbox.processes:
            return Reason(
                f"it had over {self._sandbox.processes} processes and threads",
                f"进程和线程超过了 {self._sandbox.processes} 个",
            )
        # RSS is quick, but counts a shared page once for each process. PSS is slow and exact.
        measures = (("status", "VmRSS"), ("smaps_rollup", "Pss"))
        if all(sum(_bytes(pid, *each) for pid in set(threads)) > self._memory for each in measures):
            return Reason(
                f"it used over {self._memory >> 20} MB of memory",
                f"内存用量超过了 {self._memory >> 20} MB",
            )
        return None


def lower_priority(group: int) -> None:
    """Have a process group yield the processors to the gateway."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PGRP, group, os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS)


def threads_under(root: int) -> Iterator[int]:
    """The id of each process in a tree, once for each of its threads. Nothing without /proc."""
    ahead = [root]
    while ahead:
        with suppress(OSError):  # it has ended
            for thread in Path(f"/proc/{(pid := ahead.pop())}/task").iterdir():
                yield pid
                with suppress(OSError):
                    ahead += map(int, (thread / "children").read_bytes().split())


def _bytes(pid: int, file: str, field: str) -> int:
    with suppress(OSError):
        text = Path(f"/proc/{pid}/{file}").read_text(errors="replace")
        if found := re.search(rf"^{field}:\s*(\d+) kB", text, re.MULTILINE):
            return int(found[1]) << 10
    return 0
