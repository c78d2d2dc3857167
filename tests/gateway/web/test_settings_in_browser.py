"""An admin on a phone sets a new team up and edits it, in each language."""

import shutil

import pytest
from playwright.async_api import expect

from crewgate.phrases import Phrase
from gateway.team.folder import Folder
from gateway.team.starter import write_team
from tests.simulators.model import failure
from tests.support.chinese import english_in
from tests.support.gateways import TOKEN
from tests.support.git import commit_files, git
from tests.support.wire import need

PHONE = {"width": 360, "height": 700}
KEY = "sk-zebrafish-0123456789"
MARKUP = "<img src=x onerror=alert(1)>"


class Visit:
    def __init__(self, site, page, language):
        self.site, self.page, self.language = site, page, language

    def say(self, en, zh):
        return Phrase(en, zh)(self.language)

    async def open(self, path):
        assert (await self.page.goto(self.site.url + path)).status == 200
        await self.look()

    async def look(self):
        page = self.page
        assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        assert KEY not in await page.content(), page.url
        if self.language == "zh":
            words = await page.locator(
                "h1, h2, h3, .head p, button, legend, #saved"
            ).all_inner_texts()
            assert not english_in("\n".join(words).replace(MARKUP, "")), page.url

    async def fill(self, form, fields):
        """A field is found by its name, as the API has it."""
        form = self.page.locator(form)
        await form.evaluate("form => [form, ...form.querySelectorAll('*')].map(e => e.open = true)")
        for name, value in fields.items():
            field = form.locator(f"[name$='{name}']").first
            if value is True:
                await field.check()
            elif isinstance(value, list):
                await field.locator(f"[value={value[0]}]").check()
            elif await field.evaluate("field => !!field.options"):
                await field.select_option(value)
            else:
                await field.fill(value)
        return form

    async def save(self, form, fields):
        await self.press((await self.fill(form, fields)).locator(".primary"))

    async def press(self, button):
        async with self.page.expect_event("load"):
            await button.click()
        await expect(self.page.locator("#saved")).to_be_in_viewport()
        await self.look()

    async def refused(self, form, fields, en, zh):
        form = await self.fill(form, fields)
        await form.locator(".primary").click()
        await expect(form.get_by_role("alert")).to_contain_text(self.say(en, zh))
        await expect(form.get_by_role("alert")).to_be_in_viewport()
        await self.look()

    async def remove(self, form):
        form = await self.fill(form, {})
        await form.get_by_role("button", name=self.say("Remove", "删除")).click()
        await self.press(form.get_by_role("button", name=self.say("Yes, remove it", "确认删除")))


@pytest.mark.parametrize("language", ["en", "zh"])
async def test_from_a_new_folder_to_an_edited_team(site, page, telegram, feishu, language):
    write_team(Folder(site.path))
    await site.start()
    await page.set_viewport_size(PHONE)
    await page.request.post(f"{site.url}/sign-in", form={"token": TOKEN})
    await page.set_extra_http_headers({"accept-language": language})
    visit = Visit(site, page, language)
    await set_up(visit, site, telegram, feishu)
    await edit(visit, site)


async def set_up(visit, site, telegram, feishu):
    def answer(asked):
        return "Hi." if KEY in asked.headers["Authorization"] else failure(401, "Wrong key")

    page, site.model.answer = visit.page, answer
    await visit.open("/setup")
    await visit.refused("#model", {"provider": "deepseek"}, "Give your key", "请填写 deepseek")
    address = {"provider": "", "base_url": f"{site.model.url}/v1", "model": "small"}
    await visit.refused("#model", address | {"key": "old"}, "nothing was saved", "未保存")
    assert not (site.path / ".env").exists()
    await visit.save("#model", {"key": KEY})
    await expect(page.locator("#saved")).to_contain_text("custom/small")
    assert [post["text"] for post in await site.chat("hello")] == ["Hi."]

    waiting = {"error": "authorization_pending"}
    feishu.scans = [waiting] * 100_000
    form = await visit.fill("#feishu", {"base_url": feishu.url})
    await form.locator(".primary").click()
    await expect(form.locator("img")).not_to_have_js_property("naturalWidth", 0)
    await visit.look()
    async with page.expect_event("load"):
        feishu.scans.clear()
        feishu.scan()
    await expect(page.locator("#feishu #saved")).to_contain_text("feishu.main")
    await visit.look()
    await feishu.say("hello")
    await feishu.wait_for("Hi.")

    bot = {"token": telegram.account()["token"], "base_url": telegram.url}
    await visit.refused("#telegram", {"token": "hello"}, "not a bot token", "不是机器人令牌")
    await visit.save("#telegram", bot)
    await page.locator("#template [type=checkbox]").check()
    await visit.save("#template", {"template": "studio"})
    await telegram.say("hello")
    await telegram.wait_for("pair approve")
    [post] = await site.chat("hello")
    assert (post["author"], post["text"]) == ("director", "Hi.")

    need(shutil.which("git"), "git")
    git(site.path.parent, "init", "-q", "--bare", "-b", "main", remote := site.path.parent / "shop")
    repository = {"url": str(remote), "agents": ["writer"]}
    await visit.refused("#repository", repository, "has no commit", "还没有提交")
    commit_files(remote, "main", {"README.md": "A shop"})
    await visit.save("#repository", {})
    await expect(page.locator("#saved")).to_contain_text(visit.say("No tests", "没有找到测试"))
    assert site.gateway.team.config.by_id["writer"].repos == {"shop": "write"}


async def edit(visit, site):
    page = visit.page
    await visit.open("/settings")
    await expect(page.locator("header [href='/settings']:visible")).to_be_in_viewport(ratio=1)
    await visit.save("#new", {"id": "qa", "name": MARKUP})
    await visit.refused("form.editor", {"tools.allow": "raed"}, "Did you mean", "是不是想写")
    changes = {
        "persona": "Speak like a pirate.",
        "tools.allow": "read\ndelegate",
        "budget.daily": "1.5",
        "shared_memory": "plans",
    }
    await visit.save("form.editor", changes | {"talks_to": ["writer"], "paths": "shared/qa: write"})
    agent = site.gateway.team.config.by_id["qa"]
    assert (agent.talks_to, agent.paths) == (("writer",), {"shared/qa": "write"})
    assert (agent.tools.allow, agent.budget.daily) == (("read", "delegate"), 1.5)
    site.write("agents/qa/SOUL.md", "Edited by hand.")
    await visit.refused("form.editor", {"name": "QA"}, "Someone else", "别人修改过")

    await visit.open("/settings/bindings")
    await visit.save("#new", {"agent": "qa", "match.contains": "bug"})
    assert (await site.chat("a bug"))[0]["author"] == "qa"
    await visit.remove("#binding-1")

    await visit.open("/settings/people")
    await visit.save("#new", {"name": MARKUP + "!", "telegram": "502"})
    await visit.save("#person-2", {"admin": True})
    assert site.gateway.team.config.people[1].admin

    await visit.open("/settings/schedules")
    await visit.save("#new", {"text": MARKUP, "cron": "0 9 1 1 *"})
    await visit.refused("#schedule-1", {"cron": "", "at": "2020-01-01T09:00"}, "past", "已经过去")
    await visit.remove("#schedule-1")

    await visit.open("/settings/notes")
    await visit.save("#new", {"text": MARKUP})
    assert MARKUP in (await site.chat("/memory"))[0]["text"]
    await page.get_by_role("link", name="plans.md").click()
    await visit.save("form.editor", {"text": "Ship on Friday."})
    assert await site.api.get("/memory/plans/notes") == "Ship on Friday."

    await visit.open("/settings/workflows")
    await (await visit.fill("#new", {"key": "daily"})).locator(".primary").click()
    await page.locator("textarea").fill("steps:\n  - id: a\n    agent: qq\n    task: Go\n")
    await expect(page.locator(".faulty")).to_have_text("3")
    await expect(page.locator(".fault")).to_contain_text(visit.say("no agent", "没有 id"))
    await visit.look()
    await visit.save("form.editor", {"text": "steps: [{id: a, agent: qa, task: Go}]"})
    assert "daily" in [each["name"] for each in await site.api.get("/workflows")]

    await visit.open("/settings/secrets")
    await visit.save("#secret-CUSTOM_API_KEY", {"value": f"{KEY}-new"})
    await site.chat("hello")
    assert site.model.asked[-1].headers["Authorization"].endswith("-new")

    await visit.open("/settings/changes")
    await expect(page.locator("main li").first).to_contain_text(
        visit.say("set a secret", "设置了密钥")
    )
    await expect(page.locator("main li")).to_have_count(17)
