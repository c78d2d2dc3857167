"""The console in headless Chromium."""

import asyncio
import time

from playwright.async_api import expect

from gateway.web.session_tokens import sign_in_link
from tests.gateway.web import scene
from tests.simulators.model import call
from tests.support.gateways import TOKEN
from tests.support.wire import until
from tests.support.workflows import TEAM, run_flow, script, write_flow

SCRIPTED = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def test_a_newcomer_signs_in_watches_a_hand_off_opens_its_trace_and_approves(
    site, model, page
):
    seen, fetched = asyncio.Event(), []

    async def slowly():
        yield "Half of "
        await seen.wait()
        yield f"the spec {SCRIPTED} ![pixel]({model.url}/pixel.png) [go](javascript:alert(3))"

    def answer(asked):
        if asked.agent == "pm":
            return {"content": slowly()}
        if asked.results:
            return "Saved and done"
        if "[Answers to what you asked]" in asked.last:
            return call("kv_set", key="spec", value=SCRIPTED)
        return "@PM please write it"

    model.answer = answer
    lead = {"id": "lead", "name": "Lead", "talks_to": "pm", "confirm": "kv_set"}
    await site.configure([lead, {"id": "pm", "name": "PM", "description": SCRIPTED}]).start()
    page.on("request", lambda request: fetched.append(request.url))

    await page.goto(site.url)
    await page.get_by_label("Token").fill(TOKEN)
    await page.keyboard.press("Enter")
    await page.wait_for_selector("body[data-listening]")
    await expect(page.get_by_text("Meet the team")).to_be_visible()
    await page.get_by_role("textbox").press_sequentially("@le")
    await page.keyboard.press("Enter")  # completes the name
    await page.keyboard.insert_text(f"a login page {SCRIPTED}")
    await page.keyboard.press("Enter")
    await expect(page.locator(".bubble")).to_have_text(f"@Lead a login page {SCRIPTED}")

    await expect(page.locator(".draft", has_text="Half of")).to_contain_text("PM")
    seen.set()
    await expect(page.locator(".prose", has_text="Half of the spec")).to_contain_text(SCRIPTED)
    await expect(button(page, "Approve")).to_be_visible()
    await expect(page.locator(".draft")).to_have_count(0)
    assert await page.locator("main img, main script, a[href^=javascript]").count() == 0

    await page.locator(".message", has_text="Half of the spec").get_by_text("Trace").click()
    await expect(page.locator("details:target .who")).to_contain_text("PM")
    await expect(page.get_by_role("heading", level=1)).to_contain_text(SCRIPTED)
    await expect(page.get_by_text("it mentions lead")).to_be_visible()
    await expect(page.locator(".depth1 .pair").first).to_contain_text("Lead")
    trace = page.url
    await page.get_by_role("link", name="What it was given").last.click()
    await expect(page.locator(".given")).to_contain_text(SCRIPTED)
    assert await page.locator("main img, main script").count() == 0

    await page.get_by_role("link", name="Chat", exact=True).click()
    await button(page, "Approve").press("Enter")
    await expect(page.get_by_text("Saved and done")).to_be_visible()
    await expect(button(page, "Approve")).to_have_count(0)
    await expect(page.get_by_label("Message", exact=True)).to_be_focused()

    async with page.expect_file_chooser() as chooser:
        await button(page, "Attach files").click()
    file = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"blue whales"}
    await (await chooser.value).set_files(file)
    model.answer = lambda a: (
        f"So {a.results[0]}" if a.results else call("ask_human", question="Colour?")
    )
    await button(page, "Send").click()
    await expect(page.get_by_role("link", name="notes.txt")).to_be_visible()
    await expect(page.locator(".bubble", has_text="notes.txt")).to_have_count(0)
    await page.get_by_label("Your answer").fill("ultramarine")
    assert "blue whales" in model.asked[-1].last
    await page.keyboard.press("Enter")
    await expect(page.locator(".prose", has_text="So ").last).to_contain_text("ultramarine")

    await page.goto(trace)
    await expect(page.locator(".figures")).to_contain_text("Done")
    assert all(url.startswith(site.url) for url in fetched)


async def test_every_page_fits_a_phone_and_a_workflow_step_is_approved(site, telegram, page):
    pages = await scene.play(site, telegram)
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto(sign_in_link(site.url, TOKEN))
    await button(page, "Sign in").click()
    await page.wait_for_selector("body[data-listening]")
    for name, path in pages.items():
        assert (await page.goto(site.url + path)).status == 200, name
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, name

    await page.goto(f"{site.url}/?agent=qa")
    await expect(page.locator(".rooms [aria-current]")).to_be_in_viewport(ratio=0.9)

    await page.goto(site.url + pages["run"])
    await page.wait_for_selector("body[data-listening]")
    await page.locator("input[name=text]").fill("looks right")
    await button(page, "Approve").click()
    await expect(page.get_by_role("heading", level=1)).to_contain_text("Done")

    await button(page, "中文").click()
    await expect(page.get_by_role("heading", level=1)).to_contain_text("完成")
    await button(page, "切换深浅色").click()
    await page.goto(site.url + pages["waiting"])
    await expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    await button(page, "准入").click()
    await expect(page.get_by_text("申请准入")).to_have_count(0)
    assert list((await site.api.get("/pairing"))["admitted"]) == ["telegram:909"]


async def test_a_double_click_acts_on_one_thing_and_a_lost_send_runs_once(site, model, page):
    model.answer = lambda asked: "ok" if asked.results else call("kv_set", key="k", value="v")
    await site.configure([{"id": "main", "confirm": "kv_set"}]).start()
    for chat in "abcde":
        await site.chat("go", chat=chat)
    await page.goto(f"{site.url}/waiting")
    await page.get_by_label("Token").fill(TOKEN)
    await page.keyboard.press("Enter")
    await page.wait_for_selector("body[data-listening]")

    approve, now = button(page, "Approve"), time.time()
    await page.clock.set_fixed_time(now)  # so that a slow machine still makes it a double click
    for left in (4, 3):  # with the keyboard, two buttons in the same instant both count
        await approve.first.press("Enter")
        await expect(approve).to_have_count(left)
    box = await approve.first.bounding_box()
    spot = box["x"] + 9, box["y"] + 9
    await page.mouse.click(*spot)
    await expect(approve).to_have_count(2)
    await page.clock.set_fixed_time(now + 0.36)
    await page.mouse.click(*spot)
    await page.reload()  # as when the first click opens another page
    await page.mouse.click(*spot)
    await page.clock.set_fixed_time(now + 2)
    await page.mouse.click(*spot)
    await expect(approve).to_have_count(1)
    await site.settled()
    assert site.rows("SELECT COUNT(*) FROM tasks WHERE waits_for = 'person'") == [(1,)]

    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    def sent():
        return len(site.rows("SELECT 1 FROM messages WHERE text LIKE 'pay Bob%'"))

    model.answer = lambda _: "paid"
    await page.goto(site.url)
    await page.route("**/api/v1/chat", lose_the_answer, times=1)
    file = {"name": "bill.txt", "mimeType": "text/plain", "buffer": b"12"}
    await page.locator("#files").set_input_files(file)
    field = page.get_by_label("Message", exact=True)
    await field.fill("pay Bob")
    await field.press("Enter")
    await expect(page.locator("#toast")).to_be_visible()
    await field.press("Enter")
    await expect(page.locator("#attached .chip")).to_have_count(0)
    assert sent() == 1
    await field.fill("pay Bob")
    await field.press("Enter")
    await until(lambda: sent() == 2)

    await expect(field).to_have_value("")
    await field.fill("my password is")
    assert "unsent operator " in await page.evaluate("JSON.stringify(sessionStorage)")
    await button(page, "Sign out").press("Enter")
    await expect(page.get_by_label("Token")).to_be_visible()
    assert "password" not in await page.evaluate("JSON.stringify(sessionStorage)")


async def test_an_approval_is_read_asked_about_and_sent_back(site, model, page):
    script(model, writer=["First draft\n\n- one\n- two", "Only the title changed.", "Second draft"])
    command = "git push origin main\n" + "echo " + "x" * 3000 + "\necho the-end"
    write_flow(site, [{"id": "draft", "agent": "writer", "approve": "Right?", "run": command}])
    await site.configure(TEAM).start()
    await run_flow(site)
    await page.goto(f"{site.url}/waiting")
    await page.get_by_label("Token").fill(TOKEN)
    await page.keyboard.press("Enter")
    await page.wait_for_selector("body[data-listening]")
    await page.goto(f"{site.url}/waiting")
    await expect(page.locator("#questions pre")).to_contain_text("git push origin main")
    await page.get_by_role("link", name="Show all of it").click()
    await expect(page.locator("pre")).to_contain_text("the-end")
    await page.go_back()
    await button(page, "Revise").click()
    await expect(page.get_by_placeholder("What should change?")).to_be_focused()
    await page.keyboard.insert_text("what changed?")
    await button(page, "Ask").click()
    await expect(page.get_by_text("Only the title changed.")).to_be_visible()
    await button(page, "Revise").click()
    await page.get_by_label("Your answer").fill("add a dragon")
    await button(page, "Answer").click()
    await until(lambda: "REVISE by Operator: add a dragon" in model.asked[-1].last)
