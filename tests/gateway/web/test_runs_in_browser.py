"""Runs, boards and their graphs on a phone, in both languages."""

import json

from playwright.async_api import expect

from gateway.web.session_tokens import sign_in_link
from tests.gateway.templates.stage import install
from tests.simulators.model import failure
from tests.support.gateways import TOKEN
from tests.support.wire import until
from tests.support.workflows import answer, last_run, rested, run_flow, write_flow

PHONE = {"width": 360, "height": 700}
MARKUP = "<img src=x onerror=alert(1)>"
CHECK = "echo missing ${input}; exit 7"
BOARD = """stages:
  draft: {owner: pm}
  sign: {owner: qa, approve: "Good?", blocked_by: draft}
"""
FLOWS = {
    "wide": [
        {"id": "both", "agent": ["pm", "qa"], "task": "Write at length on ${trigger.id}: ${input}"},
        {"id": "where", "approve": "Where?", "next": {"EUROPE": "europe", "ASIA": "asia"}},
        {"id": "europe", "message": "To Europe", "next": "complete"},
        {"id": "asia", "agent": "ops", "task": "Ship"},
    ],
    "each": [{"id": "all", "agent": "pm", "for_each": ["ant", "bad", "cat"], "task": "Do ${item}"}],
    "checked": [{"id": "build", "agent": "ops", "check": CHECK, "max_loop": 1}],
    "reviewed": [
        {"id": "draft", "agent": "pm", "task": "Draft", "approve": "Good?"},
        {"id": "review", "agent": "qa", "task": "Judge", "next": {"REVISE": "draft"}},
    ],
    "tangle": [
        {"id": "a", "agent": "pm", "next": {"AGAIN_BY_ITSELF": "a", "LEFT": "b", "FAR": "e"}},
        {
            "id": "b",
            "agent": "pm",
            "next": {"YES": "评审并确认发布范围", "SURE": "评审并确认发布范围"},
        },
        {"id": "评审并确认发布范围", "agent": "pm", "next": {"需要重新设计": "a", "ON": "d"}},
        {"id": "d", "agent": "pm", "next": {"BACK_TO_THE_START": "a", "BACK": "b", "ON": "e"}},
        {"id": "e", "agent": "pm"},
    ],
}
CHINESE = {
    "Input": "输入",
    "Run": "运行",
    "The event's payload, as JSON": "事件内容（JSON）",
    "The payload is not valid JSON.": "事件内容不是有效的 JSON。",
    "more characters are not shown": "个字符未显示",
    "Show all of it": "查看全部内容",
    "Reject": "拒绝",
    "Result": "结果",
    "Item 2": "第 2 项",
    "Item 3": "第 3 项",
    "Failed": "失败",
    "exit code 7": "退出码 7",
    "Sent back by review": "被 review 退回",
    "To be done again after draft": "draft 重做后需再做一次",
    "The earlier round's answer": "上一轮的答复",
    "Stopped": "已停止",
    "Rejected": "已拒绝",
    "is out until its file is mended": "修正前暂停使用",
    "is not taken up until it is mended": "修正前不会采用",
}
# What lies on top of what, and the height of the smallest text on the screen.
LOOK_AT_GRAPH = """svg => {
  const all = (selector) => [...svg.querySelectorAll(selector)];
  const solids = all("rect").map((rect) => [rect.parentNode, rect.getBBox()]);
  const has = (box, x, y) => x > box.x && x < box.x + box.width && y > box.y && y < box.y + box.height;
  const faults = [];
  for (const [one, a] of solids) {
    const crossing = all(".arrow").filter((path) => {
      const along = Array.from({ length: path.getTotalLength() / 6 }, (_, at) => at * 6);
      path.points ??= along.map((at) => path.getPointAtLength(at));
      return path.points.some(({ x, y }) => has(a, x, y));
    });
    const meets = ([other, b]) => other !== one &&
      a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
    const spills = (text) => text.getBBox().x + text.getBBox().width > a.x + a.width;
    const isWrong = crossing.length > (one.matches(".step") ? 0 : 1) || solids.some(meets);
    if (isWrong || [...one.querySelectorAll("text")].some(spills)) faults.push(one.textContent);
  }
  return { faults, scale: svg.getScreenCTM().a };
}"""


def reply(asked):
    if "at length" in asked.last and asked.agent != "ops":
        return f"{asked.agent} begins {MARKUP} " + "word " * 1000 + f"{asked.agent} ends"
    if "Do bad" in asked.last:
        return failure(400, "no such animal")
    if "Judge" in asked.last:
        return "REVISE\nIt needs a dragon"
    return f"{asked.agent} did it"


def without_sandboxes(config):
    next(each for each in config["agents"] if each["id"] == "ops")["sandbox"] = {"mode": "off"}


async def staged(site):
    """Returns the address of each run."""
    site.model.answer = reply
    install(site, "dev-team", change=without_sandboxes)
    for name, steps in FLOWS.items():
        write_flow(site, steps, name)
    await site.start()
    site.write("workflows/broken.yaml", "steps: [{id: a, agent: nobody}]")
    site.write("projects/typo/STATUS.yaml", "stages: {a: {owner: nobody}}")
    site.write("projects/plan/STATUS.yaml", BOARD)
    runs = {name: await run_flow(site, name, input="x") for name in ("each", "checked", "reviewed")}
    await answer(site, runs["reviewed"], choice="APPROVED")
    runs["rejected"] = await answer(site, await run_flow(site, "reviewed"), choice="REJECTED")
    runs["stopped"] = await run_flow(site, "reviewed")
    await site.api.post(f"/runs/{runs['stopped']['id']}/cancel")
    for name in ("tangle", "feature"):
        runs[name] = await site.api.post(f"/workflows/{name}/runs")
        await site.http.post(f"/api/v1/runs/{runs[name]['id']}/cancel")

    await until(lambda: site.rows("SELECT 1 FROM runs WHERE name = 'plan'"))
    board = await rested(site, await site.api.get("/projects/plan"))
    await answer(site, board, choice="REVISE", text="Make it shorter")

    async def is_reported():
        workflows = await site.api.get("/workflows")
        return any(each["error"] for each in workflows) and await site.api.get("/project-faults")

    await until(is_reported)
    return {name: f"{site.url}/runs/{run['id']}" for name, run in runs.items()}


async def visit(page, address):
    await page.goto(address)
    await fits(page)


async def fits(page):
    assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], page.url
    assert await page.locator("main img").count() == 0


async def test_runs_and_boards_tell_all_that_happened(site, page):
    runs = await staged(site)
    await page.set_viewport_size(PHONE)
    await page.goto(sign_in_link(site.url, TOKEN))
    await page.get_by_role("button", name="Sign in").click()
    for words in ({each: each for each in CHINESE}, CHINESE):
        if words is CHINESE:
            await page.get_by_role("button", name="中文").click()
            await expect(page.locator("html")).to_have_attribute("lang", "zh-CN")
        await look_at_graphs(page, runs)
        await start_read_and_choose(site, page, words)
        await see_what_went_wrong(site, page, runs, words)

    (site.path / "projects/typo/STATUS.yaml").unlink()
    assert await site.api.get("/project-faults") == []
    site.write("projects/plan/STATUS.yaml", "stages: [")
    await until(lambda: site.api.get("/project-faults"))
    await visit(page, f"{site.url}/projects/plan")
    await expect(page.locator("#fault-plan")).to_contain_text("projects/plan/STATUS.yaml")


async def look_at_graphs(page, runs):
    for name, label in (("feature", "FIX_FRONTEND"), ("tangle", "BACK_TO_THE_START")):
        await visit(page, runs[name])
        await expect(page.locator("#graph")).to_contain_text(label)
        seen = await page.locator("#graph svg").evaluate(LOOK_AT_GRAPH)
        assert not seen["faults"] and seen["scale"] > 0.85, name


async def start_read_and_choose(site, page, words):
    await visit(page, f"{site.url}/runs")
    await expect(page.locator("#fault-broken")).to_contain_text(
        words["is out until its file is mended"]
    )
    editor = await page.locator("#fault-broken a").get_attribute("href")
    assert "agent: nobody" in (await site.http.get(editor)).text
    tile = page.locator("#workflow-wide")
    await tile.get_by_label(words["Input"], exact=True).fill("one\ntwo")
    payload = tile.get_by_label(words["The event's payload, as JSON"])
    await payload.fill("{id: 1")
    complaint = await payload.evaluate("field => field.validationMessage")
    assert complaint == words["The payload is not valid JSON."]
    await payload.fill(json.dumps({"id": 2**60 + 1}))
    await tile.get_by_role("button", name=words["Run"]).click()

    buttons = page.locator("#questions button")
    await expect(buttons).to_have_count(4)
    assert (await buttons.all_inner_texts())[:3] == ["EUROPE", "ASIA", words["Reject"]]
    assert f"{2**60 + 1}: one\ntwo" in site.model.asked[-1].last
    question = (await last_run(site, "waiting"))["questions"][0]["id"]
    refused = await site.http.post(f"/api/v1/questions/{question}/answer", json={"text": "yes"})
    assert "EUROPE, ASIA" in refused.json()["detail"]
    await buttons.nth(1).press("Enter")
    await expect(page.locator("#result")).to_contain_text(f"{words['Result']}ops did it")
    await expect(page.locator(".head")).to_contain_text("3/3")
    await expect(page.locator("#graph .good")).to_have_count(3)

    await page.locator("#graph a").first.click()
    await expect(second := page.locator("#part-both-qa")).to_contain_text(f"qa begins {MARKUP}")
    await expect(second).to_contain_text(words["more characters are not shown"])
    await fits(page)
    await second.get_by_role("link", name=words["Show all of it"]).click()
    await expect(second).to_contain_text("qa ends")
    await fits(page)


async def see_what_went_wrong(site, page, runs, words):
    async def shows(selector, *texts):
        for text in texts:
            await expect(page.locator(selector)).to_contain_text(words.get(text, text))

    await visit(page, runs["each"])
    await shows("#part-all-2", "Item 2", "bad", "Failed")
    await shows("#part-all-3", "Item 3", "cat", "pm did it")
    listed = await site.api.get(runs["each"].removeprefix(site.url))
    assert listed["steps"][0]["output"] == "[1]\npm did it\n\n[3]\npm did it"

    await visit(page, runs["checked"])
    await shows(".failed-command", CHECK, "exit code 7", "missing x")
    await shows("#why-ended", CHECK, "exit code 7" if words is not CHINESE else " 7")

    await visit(page, runs["reviewed"])
    await shows("#step-draft", "Sent back by review", "It needs a dragon")
    await shows("#step-review", "To be done again after draft", "The earlier round's answer")
    await expect(page.locator("#step-review .tag")).to_have_count(0)
    for name in ("Stopped", "Rejected"):
        await visit(page, runs[name.lower()])
        await shows("#step-draft > summary", name)

    await visit(page, f"{site.url}/projects")
    await shows("#fault-typo", "is not taken up until it is mended", "nobody")
    await visit(page, f"{site.url}/projects/plan")
    await shows("#stage-sign", "Make it shorter")
