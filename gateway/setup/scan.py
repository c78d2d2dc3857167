"""Feishu's QR code, for the console.

The SDK reads its proxy only from the environment, for as long as it waits. So it waits in a process
of its own, and the gateway's other connections keep their proxies.
"""

import asyncio
import json
import secrets
import sys
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Any

from channels.protocol import Finding
from crewgate.errors import CrewgateError
from crewgate.phrases import Reason
from gateway.core.cancelling import cancel_all
from gateway.setup.bots import NewBot
from gateway.setup.feishu import App, wait_for_scan

_ENDED = Reason("The QR code is no longer valid. Start again.", "二维码已失效，请重新开始。")


class Scan:
    """Goes on if the page is closed, since the app is made at Feishu whether or not anyone looks."""

    def __init__(
        self, bot: NewBot, base_url: str, save: Callable[[App], Awaitable[list[Finding]]]
    ) -> None:
        self.id, self.url = secrets.token_hex(8), ""
        self._shown = asyncio.Event()
        self._work = asyncio.create_task(self._run(bot, base_url, save))
        self._work.add_done_callback(lambda _: self._shown.set())

    async def until_shown(self) -> None:
        await self._shown.wait()
        if not self.url:
            await self.findings(0)

    async def findings(self, patience: float) -> list[Finding] | None:
        """None while nobody has scanned. Raises if the bot could not be added."""
        await asyncio.wait([self._work], timeout=patience)
        if self._work.cancelled():
            raise CrewgateError(_ENDED)
        outcome = self._work.result() if self._work.done() else None
        if isinstance(outcome, Reason):
            raise CrewgateError(outcome)
        return outcome

    async def close(self) -> None:
        await cancel_all([self._work])

    async def _run(
        self, bot: NewBot, base_url: str, save: Callable[[App], Awaitable[list[Finding]]]
    ) -> list[Finding] | Reason:
        given = json.dumps([bot.name, bot.feishu_tools, base_url])
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, given, stdout=asyncio.subprocess.PIPE
        )
        try:
            assert child.stdout
            async for line in child.stdout:
                match json.loads(line):
                    case {"url": url}:
                        self.url = url
                        self._shown.set()
                    case {"app": app}:
                        return await save(App(**app))
                    case {"failure": failure}:
                        return Reason(**failure)
        except CrewgateError as error:
            return error.reason
        finally:
            if child.returncode is None:
                child.kill()
            await child.wait()
        return _ENDED


def _tell_parent(news: dict[str, Any]) -> None:
    sys.stdout.write(json.dumps(news) + "\n")
    sys.stdout.flush()


if __name__ == "__main__":
    name, tools, origin = json.loads(sys.argv[1])
    new = NewBot("feishu", "", name, feishu_tools=tools)
    try:
        _tell_parent({"app": asdict(asyncio.run(wait_for_scan(new, origin, _tell_parent)))})
    except CrewgateError as error:
        _tell_parent({"failure": asdict(error.reason)})
