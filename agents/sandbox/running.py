"""One running command: its output, and the end of its whole process tree."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from agents.sandbox.limits import ResourceLimits, lower_priority
from crewgate.phrases import Reason

MAX_KEPT = 1 << 20  # of the start, and again of the end
MAX_OUTPUT = 100 << 20
_WATCH_SECONDS = 0.2
STOPPED = Reason("stopped", "已被停止")
_DISK_FULL = "\n[The disk is nearly full. Commands can delete files, but not write to them.]"

_waiters = ThreadPoolExecutor(4096, "command")


class RunningCommand:
    """Start it on the event loop's thread: the sandbox dies with the thread that started it."""

    def __init__(
        self,
        argv: list[str],
        seconds: float,
        limits: ResourceLimits,
        *,
        env: Mapping[str, str],
        cwd: Path | None = None,
        descriptors: Sequence[int] = (),
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._head, self._tail, self._size, self._taken = bytearray(), bytearray(), 0, 0
        self.began, self._final_note = False, ""
        self.ended_by: Reason | None = None
        self._child = subprocess.Popen(
            limits.wrap_argv(argv),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env=env,
            cwd=cwd,
            pass_fds=descriptors,
            start_new_session=True,
        )
        assert self._child.stdin and self._child.stdout
        self.pid, self._input, self._output = self._child.pid, self._child.stdin, self._child.stdout
        for pipe in (self._input, self._output):
            os.set_blocking(pipe.fileno(), False)
        lower_priority(self.pid)
        self.send("\n")  # it may begin
        self._loop.add_reader(self._output.fileno(), self._read)
        self._timer = self._loop.call_later(
            seconds,
            self.kill,
            Reason(f"timed out after {seconds:g} s", f"超过 {seconds:g} 秒仍未结束"),
        )
        self.done = asyncio.create_task(self._finish(limits))

    def kill(self, why: Reason) -> None:
        if self._child.returncode is None:
            self.ended_by = self.ended_by or why
            self._kill_group()

    def send(self, text: str) -> bool:
        data = text.encode(errors="replace")
        try:
            return self._input.write(data) == len(data)
        except (OSError, ValueError):
            return False

    async def wait(self, seconds: float | None = None) -> None:
        await asyncio.wait([self.done], timeout=seconds)

    def take(self) -> str:
        """The output since the last time."""
        dropped = self._size - self._taken - len(self._head) - len(self._tail)
        gap = f"\n[{dropped} bytes not kept]\n".encode() if dropped else b""
        text = (self._head + gap + self._tail).decode(errors="replace").replace("\0", "\ufffd")
        self._head, self._tail, self._taken = bytearray(), bytearray(), self._size
        text, self._final_note = text + self._final_note, ""
        return text

    @property
    def state(self) -> str:
        if not self.done.done():
            return "running"
        return f"ended: {self.ended_by}" if self.ended_by else f"exit code {self.done.result()}"

    def _read(self) -> bool:
        data = self._output.read(1 << 16)
        if data == b"":
            self._loop.remove_reader(self._output.fileno())
        if not data:
            return False
        if not self.began and b"\0" in data:
            self.began, data = True, data.replace(b"\0", b"", 1)
        self._size += len(data)
        room = MAX_KEPT - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-MAX_KEPT]
        if self._size > MAX_OUTPUT:
            self.kill(
                Reason(
                    f"it printed over {MAX_OUTPUT >> 20} MB", f"输出超过了 {MAX_OUTPUT >> 20} MB"
                )
            )
        return self._size <= MAX_OUTPUT

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    async def _finish(self, limits: ResourceLimits) -> int:
        try:
            ending = self._loop.run_in_executor(_waiters, self._child.wait)
            while not (await asyncio.wait([ending], timeout=_WATCH_SECONDS))[0]:
                if why := await self._loop.run_in_executor(_waiters, limits.exceeded, self.pid):
                    self.kill(why)
            code = ending.result()
            if code and not self.ended_by and limits.is_disk_full():
                self._final_note = _DISK_FULL
            return code if code >= 0 else 128 - code
        finally:
            self._kill_group()
            self._timer.cancel()
            while self._read():
                pass
            self._loop.remove_reader(self._output.fileno())
            self._input.close()
            self._output.close()
