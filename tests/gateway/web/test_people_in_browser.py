"""A member on a phone, in both languages: signs in, searches, answers and makes a token."""

from playwright.async_api import expect

from tests.gateway.web import people
from tests.gateway.web.people import BOB, EVE, GROUP, SECRET, link_for, say

PHONE = {"width": 360, "height": 700}
MARKUP = "<img src=x onerror=alert(1)>"
CHINESE = {
    "Sign in": "登录",
    "Words": "关键词",
    "Trace": "追踪",
    "Earlier messages": "更早的消息",
    "Later messages": "之后的消息",
    "Only an admin sees prompts": "只有管理员可以查看",
    "Only an admin may": "只有管理员可以查看或执行",
    "Nothing was found": "没有找到",
    "Your answer": "你的回答",
    "What it is for": "用途",
    "Revoke": "撤销",
    "Send /console": "发送 /console",
}


async def test_a_member_finds_a_conversation_answers_and_signs_out(site, telegram, page):
    await people.configure(site, telegram).start()
    await say(site, telegram, EVE, f"登录系统 {SECRET}")
    for number in range(60):
        await telegram.say(f"Small talk {number}", user=BOB, chat=GROUP)
        if number == 29:
            await say(site, telegram, BOB, f"{MARKUP} 明天发布登录系统, remember it", GROUP)
    await page.set_viewport_size(PHONE)
    for words in ({each: each for each in CHINESE}, CHINESE):
        await say(site, telegram, BOB, "ask me")
        await page.goto(await link_for(telegram, BOB))
        if words is CHINESE:
            await page.get_by_role("link", name="中文").click()
        await expect(page.locator("form")).to_contain_text("Bob")
        await fits(page)
        await page.get_by_role("button", name=words["Sign in"]).click()
        await search_and_read(page, words)

        await page.goto(f"{site.url}/waiting")
        await fits(page)
        await page.get_by_label(words["Your answer"]).fill("blue")
        await page.keyboard.press("Enter")
        await expect(page.get_by_label(words["Your answer"])).to_have_count(0)
        await site.settled()
        assert "blue" in site.model.asked[-1].last
        for link in await page.locator("#sections a").evaluate_all("all => all.map(a => a.href)"):
            assert (await page.goto(link)).status == 200, link
            await fits(page)
        await page.goto(f"{site.url}/team")
        await expect(page.get_by_text(words["Only an admin may"])).to_be_visible()
        await make_a_token_and_revoke_all(site, page, words)


async def fits(page):
    assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], page.url
    assert SECRET not in await page.content(), page.url


async def search_and_read(page, words):
    await page.get_by_label(words["Words"]).fill(SECRET)
    await page.keyboard.press("Enter")
    await expect(page.get_by_text(words["Nothing was found"])).to_be_visible()
    await page.get_by_label(words["Words"]).fill("登录")
    await page.keyboard.press("Enter")
    await expect(page.locator("a.hit mark")).to_have_text("登录")
    await fits(page)
    await page.locator("a.hit").click()
    await expect(found := page.locator(".message.found")).to_be_in_viewport()
    await expect(found).to_contain_text(MARKUP)
    await fits(page)
    for link, text in (("Earlier messages", "Small talk 0"), ("Later messages", "Small talk 30")):
        await page.get_by_role("link", name=words[link]).click()
        await expect(page.get_by_text(text, exact=True)).to_be_visible()
    await page.locator(".message", has_text=MARKUP).get_by_text(words["Trace"]).click()
    await expect(page.get_by_text(words["Only an admin sees prompts"])).to_be_visible()
    await expect(page.locator("main")).to_contain_text("kv_set")
    await fits(page)


async def make_a_token_and_revoke_all(site, page, words):
    await page.goto(f"{site.url}/access")
    await page.get_by_label(words["What it is for"]).fill(MARKUP)
    await page.keyboard.press("Enter")
    await expect(row := page.locator("[id^=token-]")).to_contain_text(MARKUP)
    await fits(page)
    token = {"authorization": f"Bearer {await page.locator('#new-token code').inner_text()}"}
    assert (await site.http.get("/api/v1/me", headers=token)).json()["name"] == "Bob"
    await row.get_by_role("button", name=words["Revoke"]).click()
    await expect(row).to_have_count(0)
    assert (await site.http.get("/api/v1/me", headers=token)).status_code == 401
    await page.locator("[id^=session-]").get_by_role("button", name=words["Revoke"]).click()
    await expect(page.get_by_text(words["Send /console"])).to_be_visible()
    await fits(page)
