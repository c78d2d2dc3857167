"""The web tools, against servers that each test starts on loopback."""

import shutil
from importlib.util import find_spec
from ipaddress import ip_address

import pytest
from aiohttp import web

from agents.web.guard import is_listed, is_public
from tests.simulators.model import call
from tests.support.documents import pdf
from tests.support.web_pages import ALLOW, FORM, Pages, look_up, redirect
from tests.support.wire import free_port, need, until


@pytest.fixture
async def listed():
    async with Pages() as server:
        yield server


@pytest.fixture
async def closed():
    async with Pages() as server:
        yield server
    assert not server.seen


@pytest.fixture(autouse=True)
def names(monkeypatch):
    monkeypatch.setattr("agents.web.guard.look_up", look_up)


@pytest.fixture
def chromium():
    need(shutil.which("chromium") and find_spec("playwright"), "Chromium and Playwright")


def test_which_addresses_are_public():
    private = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1"
    for each in private.split():
        number = int(ip_address(each))
        six_to_four = str(ip_address((0x2002 << 112) | (number << 80)))
        for form in (each, f"::ffff:{each}", f"::{each}", f"64:ff9b::{each}", six_to_four):
            assert not is_public(form), form
    assert not any(map(is_public, ("::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff02::1")))
    assert all(map(is_public, ("93.184.216.34", "2606:2800::1", "::ffff:93.184.216.34")))


def test_hosts_match_by_name_and_port():
    hosts = ["Wiki.internal", "*.corp:443", "[::1]:3000"]
    for host, port in [("wiki.internal.", 1), ("a.b.corp", 443), ("::1", 3000)]:
        assert is_listed(hosts, host, port)
    for host, port in [("wiki.internal.example", 1), ("a.corp", 80), ("acorp", 443), ("::1", 1)]:
        assert not is_listed(hosts, host, port)


async def test_fetch_gives_markdown_text_or_a_file(site, use, listed):
    old = "<meta charset=gbk><p>中文网页</p>".encode("gbk")
    odd = (
        "<meta name=a content='b\n---\nc'><hr><nav>menu</nav><p hidden>no</p><form>表单里的正文"
        "<p style='display:none'>a tab</p><table><tr><th>a<th>b<tr><td>1<td>2</table></form>"
    ).encode() + b"\xff"
    listed.pages = {
        "/": redirect("/a/page"),
        "/a/page": "<title>T</title><script>hidden()</script><h1>News</h1><a href=next>more</a>",
        "/old": web.Response(body=old, content_type="text/html"),
        "/long": f"<base href=/b/><!--{'x' * 40_000}--><a href=c>长</a>",
        "/odd": web.Response(body=odd, content_type="text/html"),
        "/data": web.json_response({"a": "<b>"}),
        "/file": web.Response(body=(paper := pdf([["Results"]])), content_type="application/pdf"),
        "/huge": web.Response(body=bytes(21 << 20)),
    }
    await site.configure([{"id": "main", "tools": ALLOW, "hosts": "wiki.test"}]).start()
    base = listed.url.replace("127.0.0.1", "wiki.test")
    paths = ("/", "/long", "/old", "/odd", "/data", "/file", "/huge", "/none")
    page, long, chinese, shown, data, file, huge, none = await use.all(
        *(call("web_fetch", url=base + path) for path in paths)
    )
    assert page.endswith(f"T\n\n# News\n\n[more]({base}/a/next)")
    assert long.endswith(f"[长]({base}/b/c)")
    table = "| a | b |\n| --- | --- |\n| 1 | 2 |"
    assert shown.endswith(f"---\n\n表单里的正文\n\na tab\n\n{table}\n\n\ufffd")
    assert not any(each in shown for each in ("meta", "menu", "\nc"))
    assert chinese.endswith("中文网页") and data.endswith('{"a": "<b>"}')
    assert next(site.path.rglob(file.split()[2])).read_bytes() == paper and file.endswith("Results")
    assert "larger than 20 MB" in huge and "HTTP 404" in none


async def test_fetch_refuses_private_addresses_after_redirects_and_dns(site, use, listed, closed):
    by_name = closed.url.replace("127.0.0.1", "innocent.test")
    file = site.write("closed.txt", "secret").as_uri()
    listed.pages = {"/1": redirect(closed.url), "/2": redirect(by_name), "/3": redirect(file)}
    await site.configure([{"id": "main", "tools": ALLOW, "hosts": listed.host}]).start()
    urls = (closed.url, by_name, f"{listed.url}/1", f"{listed.url}/2", f"{listed.url}/3", file)
    *private, hop, direct = await use.all(*(call("web_fetch", url=url) for url in urls))
    assert all("is a private address" in each for each in private)
    assert "not a web address" in hop and "only http" in direct


@pytest.mark.parametrize("provider", ["tavily", "searxng", "duckduckgo"])
async def test_search(site, use, listed, provider):
    result = {"title": "电池", "url": "https://example.com/?a=1", "content": "Cheap cells"}
    link = "//duckduckgo.com/l/?uddg=https%3A%2F%2Fexample.com%2F%3Fa%3D1&amp;rut=1"
    listed.pages = {
        "/search": web.json_response({"results": [result]}),
        "/html/": '<div class="result result--ad"><a class=result__a href=/ad>Ad</a></div>'
        f'<div class=result><a class=result__a href="{link}">电池</a>'
        "<a class=result__snippet><b>Cheap</b> cells</a></div>",
    }
    site.write(".env", "TAVILY_API_KEY=tvly-key")
    search = {"provider": provider, "base_url": listed.url}
    await site.configure([{"id": "main", "tools": ALLOW}], services={"search": search}).start()
    found = await use("web_search", query="a&b")
    assert found.split("\n\n")[1:] == ["\n".join(result.values())]
    (request,) = listed.seen
    assert request.headers.get("Authorization") == (
        "Bearer tvly-key" if provider == "tavily" else None
    )
    sent = await request.json() if provider == "tavily" else request.query or await request.post()
    assert sent.get("q", sent.get("query")) == "a&b"
    listed.pages = {}
    assert "HTTP 404" in await use("web_search", query="x")


async def test_the_browser_clicks_through_a_page_and_keeps_chats_apart(
    chromium, site, use, model, listed
):
    listed.pages = {
        "/": FORM,
        "/thanks": lambda request: (
            f"<h1>Thanks {request.cookies.get('who')} {request.query.get('size')}</h1>"
            "<script>missing()</script>"
        ),
    }
    await site.configure([{"id": "main", "tools": ALLOW, "hosts": listed.host}]).start()
    outline = await use("browser", action="open", url=listed.url)
    field = outline.partition('textbox "Name" [ref=')[2].partition("]")[0]
    typed = await use("browser", action="type", target=field, text="Ann")
    assert "Not loaded" not in outline + typed  # Chromium makes no calls of its own
    await use("browser", action="select", target="#size", text="L")
    assert "nothing on the page" in await use("browser", action="click", target="Sell (all)")
    assert "Thanks Ann L" in await use("browser", action="click", target="购买")
    assert "missing is not defined" in await use("browser", action="console")
    assert "Saved as screenshot" in await use("browser", action="screenshot")
    assert "data:image/png;base64,iVBOR" in model.asked[-1].everything
    assert "no page is open" in await use("browser", action="read", chat="bob")
    assert "Thanks None" in await use(
        "browser", action="open", url=f"{listed.url}/thanks", chat="bob"
    )


async def test_the_browser_reaches_nothing_private(chromium, site, use, listed, closed):
    by_name = closed.url.replace("127.0.0.1", "innocent.test")
    file = site.write("closed.txt", "secret").as_uri()
    listed.pages = {
        "/hop": redirect(closed.url),
        "/": f"""<img src=/hop><iframe src={by_name}></iframe>
        <script src={closed.url}/script></script>
        <script>new WebSocket('ws://{closed.host}'); fetch('{by_name}')</script><p>Loaded""",
    }
    await site.configure([{"id": "main", "tools": ALLOW, "hosts": listed.host}]).start()
    page = await use("browser", action="open", url=listed.url)
    assert "Loaded" in page
    for url in (closed.url, by_name, f"{listed.url}/hop"):
        assert "is a private address" in await use("browser", action="open", url=url)
    assert "only http" in await use("browser", action="open", url=file)


async def test_the_browser_reaches_the_agents_own_server_and_no_other_chat_does(
    chromium, site, use
):
    need(shutil.which("bwrap"), "bubblewrap")
    tools = {"allow": ["group:fs", "process", "browser"]}
    await site.configure([{"id": "main", "tools": tools}]).start()
    port = free_port()
    await use("write", path="index.html", content="<h1>Preview</h1>")
    await use("process", command=f"python3 -m http.server {port} --bind 127.0.0.1", wait=0)
    opening = {"action": "open", "url": f"localhost:{port}"}

    async def previewed():
        return "Preview" in await use("browser", **opening)

    await until(previewed)
    assert "is a private address" in await use("browser", chat="bob", **opening)
