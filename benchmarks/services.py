"""The web tools, MCP and attachments, against servers on loopback: python -m benchmarks.services"""

import itertools
import random
import shutil
import time

from aiohttp import web
from PIL import Image

from agents.web import guard
from benchmarks.harness import median_ms, report, run, scratch_site
from tests.support.documents import pdf, spreadsheet
from tests.support.pictures import encoded, phone_photo
from tests.support.tool_calls import last_context
from tests.support.web_pages import FORM, Pages, look_up
from tests.support.wire import MCP_SERVER

SENTENCE = "The quarterly figures were reviewed, and the launch was moved to spring."


def article(sections):
    section = (
        f"<div><h2>Part</h2><p>{SENTENCE} <a href=/more>More</a> <b>on this</b>.</p>"
        "<ul><li>one<li>two</ul><table><tr><td>a</td><td>1</td></tr></table></div>"
    )
    return f"<title>News</title>{section * sections}"


def large_pages():
    """1 MB each."""
    row, link = (
        "<tr><td>a</td><td>1 2</td><td><a href=x>y</a></td></tr>",
        "<li><a href=/a>A link</a>",
    )
    code = f"<pre><code>{'<span class=k>if</span> a &lt; b:' * 20}</code></pre>"
    return {
        "an article": article(4800),
        "one table": f"<table>{row * 18_200}</table>",
        "a list of links": f"<ul>{link * 40_000}</ul>",
        "coloured code": code * 1470,
        "Chinese": "<p>季度数据已经审核，<b>发布</b>推迟到春季。" * 16_400,
        "tags left open": "<div><font>word " * 62_500,
        "mostly script": f"<script>{'var a = 1;' * 90_000}</script>{article(480)}",
    }


def sales(rows):
    return spreadsheet([n, f"item {n}", n * 1.25, "north", n % 7] for n in range(rows))


def screenshot():
    return encoded(Image.frombytes("L", (220, 220), random.Random(0).randbytes(220 * 220)))


async def once(what, action):
    started = time.perf_counter()
    await action()
    report(what, 1000 * (time.perf_counter() - started), "ms")


async def tools():
    async with scratch_site() as site, Pages() as pages:
        found = [{"title": "A", "url": "https://example.com/", "content": SENTENCE}] * 20
        pages.pages = {
            "/small": article(30),
            "/large": article(5000),
            "/form": FORM,
            "/file": lambda _: web.Response(body=bytes(15 << 20)),
            "/search": lambda _: web.json_response({"results": found}),
        }
        agent = {"id": "main", "tools": {"allow": "*"}, "hosts": pages.host, "mcp": "calc"}
        search = {"provider": "searxng", "base_url": pages.url}
        site.configure([agent], services={"search": search}, mcp={"calc": {"command": MCP_SERVER}})
        await site.start()
        await site.chat("hello")
        context = await last_context(site)
        offered = (await site.gateway.team.crew.toolbox.offer(context)).tools

        def tool(name, **arguments):
            return lambda: offered[name].run(context, arguments)

        for what, path, times in (
            ("5 kB of HTML", "small", 20),
            ("a file of 15 MB", "file", 3),
        ):
            fetch = tool("web_fetch", url=f"{pages.url}/{path}")
            report(f"web_fetch: {what}", await median_ms(fetch, times), "ms")
        for shape, page in large_pages().items():
            pages.pages["/shape"] = page
            taken = await median_ms(tool("web_fetch", url=f"{pages.url}/shape"), 3)
            report(f"web_fetch: 1 MB of HTML, {shape}", taken, "ms", at_most=300)
        report("web_search: 20 results", await median_ms(tool("web_search", query="a")), "ms")

        await once("MCP: a conversation's first call, with the start", tool("calc__add", a=1, b=2))
        report("MCP: a call", await median_ms(tool("calc__add", a=1, b=2)), "ms")
        large = tool("calc__remember", text="x" * 250_000)
        report("MCP: a call that returns about 1 MB", await median_ms(large, 5), "ms")

        if shutil.which("chromium"):
            form = tool("browser", action="open", url=f"{pages.url}/form")
            await once("browser: the first page, with Chromium's start", form)
            for what, action in (
                ("open a form", form),
                ("type", tool("browser", action="type", target="Name", text="Ann")),
                ("read", tool("browser", action="read")),
                ("screenshot", tool("browser", action="screenshot")),
            ):
                report(f"browser: {what}", await median_ms(action, 3), "ms")
            large = tool("browser", action="open", url=f"{pages.url}/large")
            await once("browser: open 1 MB of HTML", large)


async def attachments():
    """From the upload to the reply."""
    files = {
        "a picture of 50 kB": ("a.png", screenshot()),
        "a photo of 3 MB": ("a.jpg", phone_photo(80)),
        "a text of 1 kB": ("a.txt", SENTENCE.encode() * 14),
        "a text of 15 MB": ("a.txt", SENTENCE.encode() * 210_000),
        "a PDF of 1 page": ("a.pdf", pdf([[SENTENCE] * 50])),
        "a PDF of 100 pages": ("a.pdf", pdf([[SENTENCE] * 50] * 100)),
        "a spreadsheet of 10 rows": ("a.xlsx", sales(10)),
        "a spreadsheet of 20,000 rows": ("a.xlsx", sales(20_000)),
    }
    async with scratch_site() as site:
        site.model.answer = lambda _: "seen"
        await site.configure().start()
        await site.chat("hello")
        chats = itertools.count()
        for what, (name, data) in files.items():

            async def send(name=name, data=data):
                saved = await site.http.post(f"/api/v1/uploads?name={name}", content=data)
                message = {"text": "", "chat": f"c{next(chats)}", "files": [saved.json()["id"]]}
                accepted = await site.api.post("/chat", **message)
                steps = site.api.follow(accepted["request"], accepted["message"])
                assert [p["text"] async for step in steps for p in step["messages"]] == ["seen"]

            await once(f"attachment: {what}", send)


async def main():
    guard.look_up = look_up
    await tools()
    await attachments()


if __name__ == "__main__":
    run(main)
