"""Lets a command that is told to stop clear up after itself."""

import asyncio
import signal
from collections.abc import Awaitable
from typing import TypeVar

import typer

T = TypeVar("T")

_STOPS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def run_until_stopped(work: Awaitable[T]) -> T:
    """Ctrl-C, `kill` or a closed terminal cancels the work. Then it raises `typer.Exit`."""
    received: list[int] = []
    before = {each: signal.getsignal(each) for each in _STOPS}

    async def run() -> T:
        task = asyncio.ensure_future(work)

        def on_signal(number: int, _: object) -> None:
            signal.signal(number, signal.SIG_DFL)  # a second one does not wait
            received.append(number)
            task.get_loop().call_soon_threadsafe(task.cancel)

        for number, handler in before.items():
            if handler != signal.SIG_IGN:  # as under `nohup`
                signal.signal(number, on_signal)
        return await task

    try:
        result = asyncio.run(run())
    except asyncio.CancelledError:
        if not received:
            raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        raise typer.Exit(128 + received[0])
    return result
