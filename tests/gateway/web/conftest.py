import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.wire import need

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=60_000)


@pytest.fixture
async def page():
    """Fails the test on a script's error, a breach of the policy or a dialog."""
    # The shell is the same engine without the browser around it, at a third of the CPU.
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    need(chromium, "Chromium")
    faults = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = await browser.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        yield page
        await browser.close()
    assert not faults
