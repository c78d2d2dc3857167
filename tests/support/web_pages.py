"""Web pages on loopback for the agents' web tools."""

from aiohttp import web

from tests.support.wire import LocalServer

ALLOW = {"allow": ["group:web", "browser"]}
FORM = """<title>Shop</title><label>Name <input id=name></label>
<select id=size><option>S<option>L</select>
<button onclick="document.cookie = 'who=' + name_(); location = '/thanks?size=' + size.value">购买</button>
<script>name_ = () => document.getElementById('name').value</script>"""


class Pages(LocalServer):
    def __init__(self):
        super().__init__()
        self.pages, self.seen = {}, []
        self.app.router.add_route("*", "/{path:.*}", self._serve)

    @property
    def host(self):
        return self.url.removeprefix("http://")

    async def _serve(self, request):
        await request.read()
        self.seen.append(request)
        page = self.pages.get(request.path, lambda _: web.Response(status=404))
        page = page(request) if callable(page) else page
        return web.Response(text=page, content_type="text/html") if isinstance(page, str) else page


def redirect(url):
    return lambda _: web.Response(status=302, headers={"Location": url})


async def look_up(host, port):
    """Names under .test are loopback, and no others exist, so nothing can leave this machine."""
    if host.endswith(".test") or host in ("localhost", "127.0.0.1"):
        return ["127.0.0.1"]
    raise OSError
