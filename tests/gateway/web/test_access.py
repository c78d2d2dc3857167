"""Who gets in: the token, the cookie, the link and the origin."""

import re
import time

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from gateway.app import build_app
from gateway.startup.greeting import greeting
from gateway.web import session_tokens
from gateway.web.console import build_console
from gateway.web.guard import SIGN_IN
from gateway.web.rendering import ASSETS
from tests.support.gateways import TOKEN

OPEN = {"/healthz", "/readyz", "/channels/{channel}/{account}"}
AS_BROWSER = {"accept": "text/html"}


@pytest.fixture
async def visitor(site):
    await site.configure().start()
    async with httpx.AsyncClient(base_url=site.url, verify=False) as http:
        yield http


async def test_every_route_is_closed_without_the_token(site, visitor):
    api = build_app(site.gateway)
    routes = list(
        iter_route_contexts([*api.routes, *build_console(api, site.gateway.capabilities).routes])
    )
    paths = {route.path for route in routes}
    assert paths >= OPEN | {"/", "/metrics", "/v1/models", "/docs", "/openapi.json", ASSETS}
    closed = [(m, r.path) for r in routes if r.path not in OPEN for m in r.methods or ["GET"]]
    assert len(closed) > 40
    for method, path in [*closed, ("GET", f"{ASSETS}/base.css"), ("POST", SIGN_IN), ("GET", "/x")]:
        for headers in ({}, AS_BROWSER, {"authorization": "Bearer wrong"}):
            url = re.sub(r"{.*?}", "1", path)
            answer = await visitor.request(method, url, headers=headers, content=b"{not json")
            assert answer.status_code == 401, (method, path)
    assert (await visitor.get("/healthz")).is_success


async def test_the_printed_link_signs_in_once_and_holds_no_token(site, visitor):
    text = greeting(site.gateway.team, site.url, site.gateway.token)
    assert TOKEN not in text
    link = re.search(r"\S+token=\S+", text)[0]
    for _ in ("a preview", "the person"):
        shown = await visitor.get(link)
        assert shown.status_code == 200 and not visitor.cookies
    form = {"token": re.search(r'name="token" value="(.*?)"', shown.text)[1]}
    answer = await visitor.post(SIGN_IN, data=form)
    assert (answer.status_code, answer.headers["location"]) == (303, "/")
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie
    page = await visitor.get("/")
    assert "Team room" in page.text
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy

    sheet = await visitor.get(re.search(r'stylesheet" href="(.*?)"', page.text)[1])
    assert "immutable" in sheet.headers["cache-control"]
    assert page.headers["cache-control"] == "no-store"

    await visitor.post("/sign-out", headers={"origin": site.url})
    assert (await visitor.get("/")).status_code == 401
    assert "has been used" in (await visitor.get(link, headers=AS_BROWSER)).text
    assert (await visitor.post(SIGN_IN, data=form)).status_code == 401


async def test_signing_out_ends_that_session_and_its_stream_and_no_other(site, visitor):
    async def sign_in():
        visitor.cookies.clear()
        answer = await visitor.post(SIGN_IN, data={"token": TOKEN})
        return {"cookie": answer.headers["set-cookie"].partition(";")[0], "origin": site.url}

    kept, ended = await sign_in(), await sign_in()
    async with visitor.stream("GET", "/api/v1/events", headers=ended) as stream:
        lines = stream.aiter_lines()
        assert await anext(lines) == "event: ready"
        await visitor.post("/sign-out", headers=ended)
        assert (await visitor.get("/api/v1/agents", headers=ended)).status_code == 401
        assert not [line async for line in lines if line.startswith("event")]
    assert (await visitor.get("/api/v1/agents", headers=kept)).status_code == 200


def test_a_pass_holds_for_one_token_one_purpose_and_a_while(monkeypatch):
    link = session_tokens.issue("a", "link")
    assert session_tokens.is_valid(link, "a", "link")
    assert not session_tokens.is_valid(link, "b", "link")
    assert not session_tokens.is_valid(link, "a", "session")
    assert not any(
        session_tokens.is_valid(each, "a", "link") for each in ("", "-", "²", f"9{link}")
    )
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert not session_tokens.is_valid(link, "a", "link")


async def test_the_form_returns_to_the_page_and_to_no_other_site(visitor):
    wrong = await visitor.post(SIGN_IN, data={"token": "no"}, headers=AS_BROWSER)
    assert wrong.status_code == 401 and "That token is wrong" in wrong.text
    assert (await visitor.get(SIGN_IN, headers=AS_BROWSER)).headers["location"] == "/"
    page = "/?chat=a%26b"
    assert f'name="next" value="{page}"' in (await visitor.get(page, headers=AS_BROWSER)).text
    for asked, given in [(page, page), ("//other.test", "/other.test"), ("/\\x", "/%5Cx")]:
        answer = await visitor.post(SIGN_IN, data={"token": TOKEN, "next": asked})
        assert answer.headers["location"] == given
        visitor.cookies.clear()


async def test_a_write_with_the_cookie_must_come_from_our_own_pages(site, visitor):
    await visitor.post(SIGN_IN, data={"token": TOKEN})

    async def stop_from(**headers):
        return (await visitor.post("/api/v1/agents/main/stop", headers=headers)).status_code

    for origin in ("https://other.test", "http://127.0.0.1:1", "null", "http://["):
        assert await stop_from(origin=origin) == 403
    assert await stop_from() == 403
    assert (await site.api.get("/agents"))[0]["state"] == "idle"
    assert await stop_from(origin=site.url) == 204


async def test_the_openapi_description_asks_for_the_token_and_its_page_for_nothing_remote(site):
    await site.configure().start()
    described = (await site.http.get("/openapi.json")).json()
    assert described["security"] == [{"token": []}]
    assert {"/api/v1/requests", "/api/v1/events", "/v1/chat/completions"} <= set(described["paths"])
    page = (await site.http.get("/docs")).text
    assert all(path in page for path in described["paths"])
    assert not re.search(r'(src|href)="(https?:)?//', page)
