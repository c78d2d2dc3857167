"""The chat on a phone, in both languages: a long reply, a reload, Stop, uploads and trouble."""

import asyncio
import os
import re

from playwright.async_api import expect

from gateway.team.folder import Folder
from gateway.team.starter import write_team
from gateway.web.session_tokens import sign_in_link
from tests.simulators.model import failure
from tests.support.chinese import english_in
from tests.support.gateways import TOKEN
from tests.support.wire import until

CHINESE = {
    "Stop": "停止",
    "Remove": "移除",
    "A model has no key": "有模型缺少密钥",
    "Goes on when its model is back": "模型恢复后自动继续",
    "is larger than 20 MB": "超过了 20 MB",
    "it must be at least 1": "不能小于 1",
    "write at most 200 characters": "不能超过 200 个字符",
}
ENGLISH = {each: each for each in CHINESE}
HALF = "**Plan**\n\n" + "".join(f"- step {n}\n" for n in range(50)) + "\n```py\nprint(1)"


async def visit(page, url):
    await page.goto(url)
    await page.wait_for_selector("body[data-listening]")


async def send(page, text):
    await page.locator("#text").fill(text)
    await page.locator("#text").press("Enter")


async def test_the_chat_loses_nothing_and_hides_nothing(site, model, page, quick_reload, caplog):
    write_team(Folder(site.path))
    fake = f"{{api: openai, base_url: '{model.url}/v1', api_key: fake, preview_first_answer: true}}"
    starter = (site.path / "crewgate.yaml").read_text()
    await site.start()
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto(sign_in_link(site.url, TOKEN))
    await page.get_by_role("button", name="Sign in").click()
    await page.wait_for_selector("body[data-listening]")
    await page.get_by_role("button", name="中文").click()
    await page.wait_for_selector("html[lang=zh-CN] body[data-listening]")
    await page.get_by_role("button", name="@Lead 做一个登录系统").click()
    await expect(page.locator(".message.agent", has_text="下一步由你决定")).to_be_visible()
    said = await page.locator(".message.agent:not(.draft) .prose").all_inner_texts()
    assert len(said) == 4 and not english_in("\n".join(said))
    await expect(page.locator("#advice a[href='/setup']")).to_be_in_viewport(ratio=1)

    starter = starter.replace("model: script/rehearsal", "model: fake/any")
    starter = starter.replace("  - id: dev\n", "  - id: dev\n    model: deepseek/deepseek-flash\n")
    site.write("crewgate.yaml", f"{starter}\nproviders: {{fake: {fake}}}\n")
    await until(lambda: "fake" in site.gateway.team.config.providers)
    for language, words in (("zh", CHINESE), ("en", ENGLISH)):
        await page.evaluate(f"document.cookie = 'crewgate-language={language}; path=/'")
        await visit(page, f"{site.url}/?agent=pm&chat={language}")
        await reload_and_stop_a_long_reply(page, model, words)
        await call_off_an_upload(page, site, words)
        await read_errors(page, site, words)

    # Last, since the provider is left alone for as long as it asks.
    model.answer = lambda _: failure(503, "Overloaded", **{"retry-after": "80"})
    await visit(page, f"{site.url}/?agent=pm&chat=en")
    await send(page, "again")
    await see_trouble(page, ENGLISH)
    await page.get_by_role("button", name="中文").click()
    await see_trouble(page, CHINESE)
    await expect(page.locator("#text")).to_have_value("")
    await page.get_by_role("button", name="停止", exact=True).click()
    await expect(page.locator(".trouble")).to_have_count(0)
    assert "ClientDisconnect" not in caplog.text


async def reload_and_stop_a_long_reply(page, model, words):
    async def stalls():
        heading, first_step, rest = HALF.partition("\n\n- step 0")
        yield heading
        await goes_on.wait()
        yield first_step
        while not is_seen.is_set():  # one piece might join a fetch of the page that is due
            await asyncio.sleep(0.2)
            yield "."
        yield rest
        await asyncio.Event().wait()

    goes_on, is_seen = asyncio.Event(), asyncio.Event()
    model.answer = lambda _: {"content": stalls()}
    await send(page, "plan it")
    await expect(page.locator(".draft strong")).to_have_text("Plan")
    await page.route(is_page := re.compile(r"/\?agent="), lambda route: route.abort())
    goes_on.set()  # and shows without the whole page being fetched
    await expect(page.locator(".draft li")).to_have_count(1)
    await page.unroute(is_page)
    is_seen.set()
    await expect(page.locator(".draft li")).to_have_count(50)
    await page.locator("#text").fill("还没发 <b>")
    await page.reload()
    await expect(page.locator(".draft strong")).to_have_text("Plan")
    await expect(page.locator("#text")).to_have_value("还没发 <b>")
    await expect(page.locator(".draft header")).not_to_be_in_viewport()
    stop = page.get_by_role("button", name=words["Stop"], exact=True)
    await expect(stop).to_be_in_viewport(ratio=1)
    await expect(page.get_by_text(words["A model has no key"])).to_be_in_viewport(ratio=1)
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    await stop.click()
    kept = page.locator(".message:not(.draft)", has_text="step 49")
    await expect(kept.locator("pre")).to_have_text("print(1)")
    await expect(kept.locator("em")).to_have_text("Stopped before it was finished.")
    await expect(stop).to_have_count(0)


async def call_off_an_upload(page, site, words):
    (large := site.path.parent / "large.bin").touch()
    os.truncate(large, 21 << 20)
    await page.locator("#files").set_input_files(large)
    await expect(page.locator("#toast")).to_contain_text(words["is larger than 20 MB"])

    devtools = await page.context.new_cdp_session(page)
    line = {"offline": False, "latency": 0, "downloadThroughput": -1}
    await devtools.send("Network.enable")
    await devtools.send("Network.emulateNetworkConditions", line | {"uploadThroughput": 20_000})
    os.truncate(large, 5 << 20)
    await page.locator("#files").set_input_files(large)
    await send(page, "read this")
    await expect(page.locator("#attached progress")).to_have_attribute(
        "value", re.compile("^[1-9]")
    )
    async with page.expect_event("requestfailed", lambda request: "/uploads" in request.url):
        await page.get_by_role("button", name=f"{words['Remove']} large.bin").click()
    await devtools.send("Network.emulateNetworkConditions", line | {"uploadThroughput": -1})
    await expect(page.locator("#composer[aria-busy], #attached .chip")).to_have_count(0)
    await expect(page.locator("#text")).to_have_value("read this")
    assert not site.rows("SELECT 1 FROM messages WHERE text LIKE 'read this%'")
    await until(lambda: not any(site.path.glob(".crewgate/uploads/*/*")))


async def see_trouble(page, words):
    trouble = page.locator(".trouble")
    await expect(trouble).to_contain_text(words["Goes on when its model is back"])
    await expect(trouble).to_contain_text("Overloaded")
    await expect(trouble).to_be_in_viewport(ratio=1)


async def read_errors(page, site, words):
    await page.evaluate("document.getElementById('composer').dataset.chat = 'x'.repeat(201)")
    await send(page, "refused")
    await expect(page.locator("#toast")).to_contain_text(words["write at most 200 characters"])
    await expect(page.locator("#text")).to_have_value("refused")
    await page.goto(f"{site.url}/costs?days=0")
    await expect(page.locator("main")).to_contain_text(words["it must be at least 1"])
