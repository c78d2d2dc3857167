"""One agent's browser in one conversation, with its own cookies, page and proxy."""

import asyncio
import re
from collections import deque
from contextlib import suppress

from playwright.async_api import Browser, ConsoleMessage, Dialog, Error, Locator, Page

from agents.sandbox.network import Streams
from agents.sandbox.shell import open_port
from agents.tools.tool import ToolContext, ToolError
from agents.web import guard
from agents.web.proxy import SocksProxy
from crewgate.network.proxies import ProxyRule

_LOCALHOST = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_REF = re.compile(r"\[?(?:ref=)?((?:f\d+)?e\d+)\]?")
_ACTION_MS, _LOAD_MS, _SETTLE_MS = 8_000, 30_000, 150
_LONGEST_ACTION = 60
_LONGEST_LINE = 500


class Tab:
    def __init__(self, context: ToolContext) -> None:
        self.context = context  # of the latest call, so that a changed `hosts` applies
        self.in_use = asyncio.Lock()
        self.used_at = 0.0
        self.closed = False
        self._console: deque[str] = deque(maxlen=100)
        self._notices: deque[str] = deque(maxlen=10)  # told with the next result
        self._rule = ProxyRule()
        self._proxy = SocksProxy(self._dial, lambda why: self._add_notice(f"Not loaded: {why}"))

    async def open(self, browser: Browser) -> "Tab":
        self._profile = await browser.new_context(
            proxy={"server": await self._proxy.start(), "bypass": "<-loopback>"},
            accept_downloads=False,
        )
        self._profile.set_default_timeout(_ACTION_MS)
        self._profile.set_default_navigation_timeout(_LOAD_MS)
        self._profile.on("console", self._on_console)
        self._profile.on("weberror", lambda event: self._log("error", f"Uncaught {event.error}"))
        self._profile.on("dialog", self._on_dialog)
        return self

    async def close(self) -> None:
        self.closed = True
        self._proxy.close()
        with suppress(Error):
            await self._profile.close()

    async def act(self, action: str, url: str, target: str, text: str) -> tuple[str, bytes | None]:
        """What to tell the agent, and a screenshot if it asked for one."""
        if action == "close":
            await self.close()
            return "Closed.", None
        if action == "console":
            return "\n".join(self._console) or "The console is empty.", None
        try:
            async with asyncio.timeout(_LONGEST_ACTION):
                await self._do(action, url, target, text)
                page = self._page()
                heading = f"{await page.title()} ({page.url})"
                if action == "screenshot":
                    return self._with_notices(heading), await page.screenshot()
                outline = await page.aria_snapshot(mode="ai", timeout=_LOAD_MS)
                return f"{self._with_notices(heading)}\n\n{outline}", None
        except Error as error:
            raise ToolError(self._with_notices(error.message.splitlines()[0])) from None
        except TimeoutError:
            await self.close()
            raise ToolError("the page stopped responding, and was closed.") from None

    async def _do(self, action: str, url: str, target: str, text: str) -> None:
        if action == "open":
            address = str(guard.web_url(url))
            page = self._page() if self._profile.pages else await self._profile.new_page()
            self._console.clear()
            if (response := await page.goto(address)) and not response.ok:
                self._add_notice(f"HTTP {response.status}")
        elif action == "click":
            await (await self._find(target)).click()
        elif action == "type":
            await (await self._find(target)).fill(text)
        elif action == "select":
            await (await self._find(target)).select_option(text)
        elif action == "press":
            await (await self._find(target) if target else self._page().keyboard).press(text)
        elif action == "back" and not await self._page().go_back() and self._profile.pages[1:]:
            await self._page().close()  # a pop-up has no history; return to its opener
        if action not in ("read", "screenshot"):
            await asyncio.sleep(_SETTLE_MS / 1000)  # for handlers that redraw or navigate
        await self._page().wait_for_load_state()

    def _page(self) -> Page:
        """The newest, so that a link that opens a window is followed."""
        if not self._profile.pages:
            raise ToolError("no page is open; use the action `open` first.")
        return self._profile.pages[-1]

    async def _find(self, target: str) -> Locator:
        if not (target := target.strip()):
            raise ToolError("give `target`: a ref such as e5, visible text, or a CSS selector.")
        page = self._page()
        if ref := _REF.fullmatch(target):
            guesses = [page.locator(f"aria-ref={ref[1]}")]
        else:
            guesses = [
                page.get_by_label(target, exact=True),
                page.get_by_placeholder(target, exact=True),
                page.get_by_role("button", name=target, exact=True),
                page.get_by_role("link", name=target, exact=True),
                page.locator(target).filter(visible=True),
                page.get_by_text(target).filter(visible=True),
            ]
        for guess in guesses:
            with suppress(Error):  # text need not be a valid selector
                if await guess.count():
                    return guess.first
        raise ToolError(f"nothing on the page matches `{target}`; `read` it again.")

    async def _dial(self, host: str, port: int) -> Streams:
        if host in _LOCALHOST and (own_server := await open_port(self.context, port)):
            return own_server
        scheme = "http" if port == 80 else "https"  # the browser tells us only the port
        routes = await guard.routes(self.context.agent.hosts, self._rule, scheme, host, port)
        return await guard.dial(routes, host, port)

    def _on_console(self, message: ConsoleMessage) -> None:
        if not message.location.get("url", "").endswith("/favicon.ico"):
            self._log(message.type, message.text)

    async def _on_dialog(self, dialog: Dialog) -> None:
        self._add_notice(f"Accepted a dialog: {dialog.message}")
        with suppress(Error):
            await dialog.accept()

    def _log(self, level: str, text: str) -> None:
        self._console.append(f"{level}: {text[:_LONGEST_LINE]}")
        if level == "error":
            self._add_notice(f"Console error: {text}")

    def _add_notice(self, notice: str) -> None:
        if (notice := notice[:_LONGEST_LINE]) not in self._notices:
            self._notices.append(notice)

    def _with_notices(self, text: str) -> str:
        lines = [text, *self._notices]
        self._notices.clear()
        return "\n".join(lines)
