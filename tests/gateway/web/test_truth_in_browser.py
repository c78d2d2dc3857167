"""On a phone, in both languages: no page claims what did not happen."""

import asyncio
import json
import shlex

from playwright.async_api import expect

from gateway.web.session_tokens import sign_in_link
from tests.gateway.web.people import ANN, BOB, EVE, GROUP
from tests.simulators.model import failure
from tests.simulators.telegram import Refusal
from tests.support.gateways import TOKEN
from tests.support.wire import until

PHONE = {"width": 360, "height": 700}
AGENTS = [
    {"id": "lead", "name": "Lead", "talks_to": ["dev", "qa", "pm"]},
    {"id": "dev", "name": "Dev"},
    {"id": "pm", "name": "PM", "budget": {"requests_per_minute": 1}},
    {"id": "qa", "name": "QA", "budget": {"daily": 1}},
]
ROUTES = [  # what is tried, and how the answer starts
    ("kind=direct&sender=909&text=hi", "Nobody answers refused", "没有成员回答 refused"),
    (f"peer={GROUP}&sender=Ann&text=hi", "Nobody answers ignored", "没有成员回答 ignored"),
    ("kind=direct&sender=Ann&text=/new", "as a command", "由网关作为命令处理"),
    ("account=mian&sender=Ann&text=hi", "Nobody answers no account", "没有成员回答 no account"),
    (f"peer={GROUP}&sender=Bob&text=hi&mentions_bot=true", "Dev choice", "Dev choice"),
]


class Reader:
    def __init__(self, site, page):
        self.site, self.page, self.chinese = site, page, False

    async def speak(self, language):
        self.chinese = language == "zh"
        cookie = {"name": "crewgate-language", "value": language, "url": self.site.url}
        await self.page.context.add_cookies([cookie])

    async def open(self, path):
        await self.page.goto(self.site.url + path)
        assert await self.page.evaluate("document.documentElement.scrollWidth") <= 360, path

    async def sees(self, where, en, zh=None):
        words = zh if self.chinese and zh else en
        found = self.page.locator(where).first
        await expect(found).to_contain_text(words, use_inner_text=True)

    async def press(self, en, zh, within):
        await within.get_by_role("button", name=zh if self.chinese else en, exact=True).click()


async def set_the_scene(site, telegram, model):
    """Returns the requests, by what became of them."""
    asked, broken = {}, True

    def answer(said):
        if broken and "break" in said.last:
            return failure(400, "the prompt was refused")
        return "@Dev go on" if said.agent == "lead" and "delegate" in said.last else "Fine."

    async def ask(name, text, agent):
        asked[name] = (await site.api.post("/chat", text=text, agent=agent, chat=name))["request"]

    model.answer, model.usage = answer, lambda _: (1, 10)
    await site.configure(
        AGENTS,
        people=[{"name": "Ann", "telegram": ANN}, {"name": "Bob", "telegram": BOB}],
        prices={"fake/qa": {"per_call": 0.42}},
        limits={"turns_per_request": 1},
        channels={"telegram": {"main": telegram.account(groups=[GROUP])}},
    ).start()
    await telegram.say("/agent dev", user=BOB, chat=GROUP)
    for stranger in (EVE, "909"):
        await telegram.say("May I?", user=stranger)
    await site.settled()
    await site.execute("UPDATE pairings SET asked_at = asked_at - 3 * 86400")
    for name in ("first", "second", "third", "refused"):
        await ask(name, "Test it", "qa")
        await site.settled()
        if name == "first":
            await site.execute("UPDATE calls SET at = at - 2 * 86400")
            await site.execute("UPDATE spend_slots SET slot = slot - 2 * 96")
    for name in ("paused en", "paused zh"):
        await ask(name, "delegate this", "lead")
    await ask("failed", "break", "dev")
    await ask("quick", "One", "pm")
    await site.settled()
    broken = False
    asked["retry"] = (await site.api.post(f"/requests/{asked['failed']}/retry"))["request"]
    await site.settled()

    telegram.faults = [Refusal(400, "Bad Request: Blocked words")] * 2
    await telegram.say("Refuse this", user=BOB)
    await until(lambda: site.rows("SELECT 1 FROM outbox WHERE state = 'failed'"))
    await site.settled()
    telegram.faults = [Refusal(429, "Too Many Requests: retry after 600", retry_after=600)]
    for count, text in enumerate(("Stuck", "Behind"), 2):
        await telegram.say(text, user=ANN)
        await until(lambda: len(site.rows("SELECT 1 FROM outbox")) == count)  # noqa: B023
    await until(lambda: site.rows("SELECT 1 FROM outbox WHERE state = 'ready' AND attempts = 1"))
    [(asked["behind"],)] = site.rows("SELECT request FROM outbox WHERE state = 'queued'")
    await ask("retrying", "Two", "pm")
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE state = 'ready' AND attempts = 1"))
    await site.execute("UPDATE tasks SET due = due + 3600 WHERE state = 'ready'")
    return asked


async def test_pages_tell_what_happened(site, telegram, model, page):
    asked, reader = await set_the_scene(site, telegram, model), Reader(site, page)
    await page.set_viewport_size(PHONE)
    await page.goto(sign_in_link(site.url, TOKEN))
    await page.get_by_role("button", name="Sign in").click()
    await page.wait_for_selector("body[data-listening]")
    for language in ("en", "zh"):
        await reader.speak(language)
        await check_routing(reader)
        await check_requests(reader, asked)
        await check_costs_and_reference(reader)

    await change_the_currency(site)
    for language, stranger in (("en", "909"), ("zh", EVE)):
        await reader.speak(language)
        await reader.open("/costs")
        await reader.sees(".days li:last-child", "¥4.20")
        await reader.open("/channels")
        await reader.press("Admit", "准入", page.locator("li", has_text=stranger))
        await reader.sees(f"[id='admitted-telegram:{stranger}'] b", "909", "Eve")
        await reader.open(f"/requests/{asked[f'paused {language}']}")
        await reader.press("Continue", "继续", page)
        await reader.sees(".tree", "Fine.")  # what Dev answers
        await lose_the_server(reader, model)
    await stop_the_server(reader)


async def change_the_currency(site):
    config = json.loads((site.path / "crewgate.yaml").read_text())
    site.write("crewgate.yaml", json.dumps(config | {"currency": {"code": "CNY", "per_usd": 10}}))
    await until(lambda: site.rows("SELECT 1 FROM calls WHERE cost > 4"))


async def check_routing(reader):
    for query, en, zh in ROUTES:
        await reader.open(f"/team?channel=telegram&{query}#tester")
        await reader.sees("output", en, zh)


async def check_requests(reader, asked):
    await reader.open("/requests")
    for name, en, zh in (
        ("behind", "Not yet delivered", "尚未送达"),
        ("failed", "Retried", "已重试"),
        ("paused en", "Paused", "已暂停"),
        ("retrying", "Trying again", "自动重试中"),
        ("retry", "Done", "完成"),
    ):
        await reader.sees(f"#request-{asked[name]} .state", en, zh)
    await reader.sees(f"#request-{asked['retry']}", "Operator", "控制台用户")
    await reader.sees("#sections .badge.fault", "1")
    await reader.open("/channels")
    await reader.sees("[id^=post-]", "Behind a stuck post", "排在受阻的消息之后")
    await expect(reader.page.locator("[id^=post-]")).to_have_count(3)
    await reader.open(f"/requests/{asked['behind']}")
    await reader.sees("#unsent", "rate limit")
    await reader.open(f"/requests/{asked['retrying']}")
    await reader.sees(".hold", "budget.requests_per_minute")
    await reader.open(f"/requests/{asked['paused en']}")
    await reader.sees(".hold", "used its allowance", "额度已用完")
    await reader.open(f"/requests/{asked['failed']}")
    await reader.page.locator("#retried a").click()
    await expect(reader.page.locator("#retry-of a")).to_have_attribute(
        "href", f"/requests/{asked['failed']}"
    )


async def check_costs_and_reference(reader):
    await reader.open("/costs")
    await reader.sees(
        ".refusing", "cap of QA refuses calls. $0.16 is left", "正在拒绝调用。 还剩 $0.16"
    )
    await reader.sees(".days li:last-child", "$0.42")
    await reader.page.goto(f"{reader.site.url}/requests/gone")
    await reader.sees("main", "There is no request", "没有请求")
    await reader.open("/team")
    assert await reader.page.locator(".scrolls").evaluate("e => e.scrollWidth <= e.clientWidth")
    await reader.open("/docs")
    await reader.sees("#start", f"{reader.site.url}/api/v1/chat")
    await reader.sees("#errors", "No valid token", "没有有效的令牌")
    words = shlex.split(await reader.page.locator("#start pre").first.inner_text())
    assert (await reader.site.http.post(words[1], json=json.loads(words[-1]))).is_success


async def lose_the_server(reader, model):
    page, answered = reader.page, asyncio.Event()

    async def slowly(_):
        await answered.wait()
        return "Fine."

    model.answer = slowly
    request = (await reader.site.api.post("/chat", text="Think", agent="dev"))["request"]
    await reader.open(f"/requests/{request}")
    await reader.sees(".figures .state", "Working", "进行中")
    await page.route("**/requests/*", lambda route: route.fulfill(status=502))  # as a proxy does
    answered.set()
    await reader.sees(".figures .state", "Unknown", "状态未知")
    await expect(page.locator("#lost")).to_be_visible()
    await reader.sees("#lost", "The gateway does not answer", "网关没有响应")
    await page.unroute("**/requests/*")
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    await reader.sees(".figures .state", "Done", "完成")
    await expect(page.locator("#lost")).to_be_hidden()


async def stop_the_server(reader):
    """With a page open in each language. The language is a cookie, so each has its own context."""
    site, context = reader.site, reader.page.context
    other = await context.browser.new_page(
        storage_state=await context.storage_state(), viewport=PHONE
    )
    readers = {"en": reader, "zh": Reader(site, other)}
    for language, each in readers.items():
        await each.speak(language)
        await each.open("/requests")
        await each.page.wait_for_selector("body[data-listening]")
        await expect(each.page.locator("main .state:is(.busy, .held)").first).to_be_attached()
    await site.stop()
    for each in readers.values():
        await expect(each.page.locator("#lost")).to_be_visible()
        await each.sees("#lost", "The gateway does not answer", "网关没有响应")
        await expect(each.page.locator("main .state:is(.busy, .held)")).to_have_count(0)
