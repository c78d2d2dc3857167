"""One Chromium for the gateway, running only while some conversation has a tab open."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from playwright.async_api import Browser, Error, async_playwright

from agents.services import BrowserService
from agents.tools.tool import ToolContext, ToolError
from agents.web.tab import Tab

IDLE_SECONDS = 900.0
MAX_TABS = 12

_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "C:/Program Files/Google/Chrome/Application/chrome.exe",
)
# Nothing may leave but through a tab's proxy: no look-ups, no UDP, no calls home.
_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--autofill-server-url=about:///",  # or it asks Google about each form, through the tab's proxy
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
    "--no-first-run",
)
_VARIABLES = ("PATH", "HOME", "LANG", "TMPDIR", "SYSTEMROOT", "TEMP", "LOCALAPPDATA")

Key = tuple[str, str, str]


class Chromium:
    def __init__(self) -> None:
        self._browser: Browser | None = None
        self._running = AsyncExitStack()
        self._tabs: dict[Key, Tab] = {}  # the least recently used first
        self._lock = asyncio.Lock()
        self._sweeper: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def tab(self, context: ToolContext) -> AsyncIterator[Tab]:
        """This agent's tab in this conversation, for one action at a time."""
        key = context.agent.id, context.task.origin.scope, context.task.conversation
        async with self._lock:
            if not (self._browser and self._browser.is_connected()):
                await self._stop_browser()
                self._browser = await self.launch(context.config.services.browser)
            tab = self._tabs.pop(key, None)
            if tab is None or tab.closed:
                await self._make_room()
                tab = await Tab(context).open(self._browser)
            self._tabs[key] = tab
            tab.context, tab.used_at = context, asyncio.get_running_loop().time()
            if not self._sweeper or self._sweeper.done():
                self._sweeper = asyncio.create_task(self._sweep())
        async with tab.in_use:
            yield tab

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        await self._stop_browser()

    async def launch(self, settings: BrowserService) -> Browser:
        """`close` ends it."""
        names = (settings.executable,) if settings.executable else _PROGRAMS
        if not (program := next(filter(None, map(shutil.which, names)), None)):
            raise ToolError(
                "Chromium was not found. Install it, or set services.browser.executable."
            )
        playwright = await self._running.enter_async_context(async_playwright())
        try:
            browser = await playwright.chromium.launch(
                executable_path=program,
                args=_FLAGS,
                env={name: os.environ[name] for name in _VARIABLES if name in os.environ},
                # As root, Chromium starts only without its sandbox.
                chromium_sandbox=settings.sandbox
                and not (os.name == "posix" and os.geteuid() == 0),
                handle_sigint=False,
                handle_sigterm=False,
            )
        except Error as error:
            await self._stop_browser()
            raise ToolError(
                f"Chromium did not start ({error.message.splitlines()[0]}). Where the system "
                "forbids its sandbox, the operator can set services.browser.sandbox to false."
            ) from None
        self._running.push_async_callback(browser.close)
        return browser

    async def _make_room(self) -> None:
        if len(self._tabs) >= MAX_TABS:
            idle = (key for key, tab in self._tabs.items() if not tab.in_use.locked())
            if (key := next(idle, None)) is None:
                raise ToolError(f"all {MAX_TABS} browser tabs are busy; try again shortly.")
            await self._tabs.pop(key).close()

    async def _sweep(self) -> None:
        while self._browser:
            await asyncio.sleep(IDLE_SECONDS / 10)
            async with self._lock:
                stale = asyncio.get_running_loop().time() - IDLE_SECONDS
                for key in [
                    k for k, tab in self._tabs.items() if tab.used_at < stale or tab.closed
                ]:
                    await self._tabs.pop(key).close()
                if not self._tabs:
                    await self._stop_browser()

    async def _stop_browser(self) -> None:
        self._browser = None
        while self._tabs:
            await self._tabs.popitem()[1].close()
        with suppress(Error):
            await self._running.aclose()
