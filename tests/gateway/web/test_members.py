"""Every route, page and event stream, as a member and as nobody. New ones are found by themselves."""

import json
import re
from dataclasses import dataclass
from itertools import product
from urllib.parse import quote, unquote

import pytest
from fastapi.routing import iter_route_contexts

from gateway.app import build_app
from gateway.budget.capability import close_days
from gateway.web.console import build_console
from gateway.web.dependencies import is_for_members
from gateway.web.rendering import ASSETS
from store.signals import TOPICS
from tests.gateway.web import people
from tests.gateway.web.people import ANN, BOB, EVE, GROUP, OTHER_GROUP, SECRET, say, signed_in
from tests.support.wire import until

OPEN = {"/healthz", "/readyz", "/channels/{channel}/{account}"}
EVENTS = "/api/v1/events"
# For members' routes that need more than an empty body. Each asks for what is not theirs.
BODIES = {
    "/api/v1/tokens": [{"name": "x", "admin": True}, {"name": "x", "person": "Eve"}],
    "/api/v1/questions/{number}/answer": [{"choice": "APPROVED"}, {"text": "blue"}],
}
# Members' routes that show even an admin nothing of others'. Any other must, or the walk is blind.
NOTHING_TO_HIDE = {"/api/v1/me"}
CHANGE_BY_THEMSELVES = {"kv", "platform_calls", "search_terms"}


@dataclass(eq=False)
class Route:
    method: str
    path: str
    for_members: bool
    query: dict  # each parameter's schema


def every_route(site):
    api = build_app(site.gateway)
    console = build_console(api, site.gateway.capabilities)
    described = console.openapi()["paths"] | api.openapi()["paths"]
    for route in iter_route_contexts([*api.routes, *console.routes]):
        for method in route.methods or ["GET"] if route.path not in (*OPEN, ASSETS) else ():
            parameters = described.get(route.path, {}).get(method.lower(), {}).get("parameters", ())
            query = {each["name"]: each for each in parameters if each["in"] == "query"}
            yield Route(method, route.path, is_for_members(route.endpoint), query)


def addresses(route, names, numbers):
    """With each value in each place of the path, and in each parameter of the query."""
    places = re.findall(r"{.*?}", route.path)
    needed = {name: "1" for name, each in route.query.items() if each.get("required")}
    for value in [*names, *numbers] if places else [""]:
        path = route.path.replace(places[0], quote(value, safe="")) if places else route.path
        yield re.sub(r"{.*?}", "0", path), needed
    for name, each in route.query.items() if not places else ():
        kinds = [each["schema"], *each["schema"].get("anyOf", ())]
        choices = [choice for kind in kinds for choice in kind.get("enum", ())]
        if any(kind.get("type") == "integer" for kind in kinds):
            choices = numbers if name in needed else numbers[-1:]
        for value in choices or [
            *(each for each in names if ":" in each),
            "lead",
            "Eve",
            "zebrafi",
        ]:
            yield route.path, needed | {name: value}


def everything_stored(site):
    tables = {name for (name,) in site.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}
    rows = {name: site.rows(f"SELECT * FROM {name}") for name in tables - CHANGE_BY_THEMSELVES}
    return rows, (site.path / "crewgate.yaml").read_text()


async def others_work(site, telegram):
    """Some of everything, in chats that are not Bob's. Returns the names and numbers of it all."""
    site.write("projects/plan/STATUS.yaml", f"stages: {{{SECRET}: {{approve: {SECRET}}}}}")
    telegram.titles[OTHER_GROUP] = f"The {SECRET} club"
    await people.configure(site, telegram).start()
    for text in ("break", "hello", "ask me about"):  # before Bob comes to that group
        await say(site, telegram, EVE, f"{text} {SECRET}", GROUP)
    await say(site, telegram, EVE, f"break {SECRET}")
    await say(site, telegram, EVE, f"ask me about {SECRET}")
    await say(site, telegram, EVE, f"save {SECRET}", OTHER_GROUP)
    await say(site, telegram, ANN, f"/workflow run publish {SECRET}")
    await telegram.say(f"I am {SECRET}", user="909")
    upload = await site.http.post("/api/v1/uploads", params={"name": "a.txt"}, content=SECRET)
    with_file = await site.api.post("/chat", text=SECRET, files=[upload.json()["id"]])
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE kind = 'question'")[4:])
    await site.settled()
    await site.api.post("/tokens", name=SECRET, person="Eve")
    await site.http.post(
        "/sign-in", data={"token": site.gateway.token}, headers={"user-agent": SECRET}
    )
    site.http.cookies.clear()

    def column(*queries):
        return sorted({str(row[0]) for query in queries for row in site.rows(query)})

    names = column(
        "SELECT request FROM tasks",
        "SELECT room FROM messages",
        "SELECT key FROM runs",
        "SELECT substr(id, 1, 12) FROM console_sessions",
    )
    numbers = column("SELECT id FROM tasks WHERE kind = 'question'", "SELECT task FROM runs")
    return [*names, "plan"], [*numbers, str(with_file["message"]), "1", "1000"]


async def test_no_route_shows_or_changes_what_is_not_the_callers(site, telegram):
    names, numbers = await others_work(site, telegram)
    own = [await say(site, telegram, BOB, text) for text in ("remember this", "break it")]
    await say(site, telegram, BOB, "/workflow run publish notes", GROUP)
    own += site.rows(
        "SELECT key, request FROM runs JOIN tasks ON tasks.id = task ORDER BY runs.id"
    )[-1]
    await site.api.post("/agents/dev/stop")
    await site.chat(SECRET, agent="dev")  # so it is paused
    # /cost in his group lists the ids of its earlier requests too.
    known = site.rows("SELECT request FROM messages WHERE room = ?", f"telegram::{GROUP}")
    known = {"plan", f"telegram::{GROUP}", *(request for (request,) in known)}
    hidden = [SECRET, *(name for name in names if name not in known)]
    async with signed_in(site, telegram, BOB) as bob, people.visitor(site) as nobody:
        await site.settled()
        before, routes = everything_stored(site), list(every_route(site))
        assert len(routes) > 70
        tries = {}
        for route in routes:
            plain = re.sub(r"{.*?}", "1", route.path)
            assert (await nobody.request(route.method, plain)).status_code == 401, route
            if not route.for_members:
                assert (await bob.request(route.method, plain)).status_code == 403, route
                continue
            if route.path in (EVENTS, "/sign-out"):
                continue
            reads = route.method == "GET"
            tried = addresses(route, [*names, *own] if reads else names, numbers)
            tries[route] = [*product(tried, BODIES.get(route.path, [None]))]
            for (path, query), body in tries[route]:
                answer = await bob.request(route.method, path, params=query, json=body)
                assert not shown_of(hidden, answer), (route.method, answer.url)
                assert answer.status_code < 500 and (reads or answer.is_error), answer.url
        assert everything_stored(site) == before
        for path in (f"/api/v1/requests/{own[0]}", f"/requests/{own[-1]}", "/waiting", "/access"):
            assert SECRET in (await site.http.get(path)).text
            assert (await bob.get(path)).status_code == 200

        refused = await bob.get(EVENTS, params={"watch": "draft:local::team"})
        assert refused.status_code == 403
        offered = str(next(route.query for route in routes if route.path == EVENTS))
        watch = [
            name for name in TOPICS if name != "draft" and re.search(rf"[(|]{name}[|)]", offered)
        ]
        assert len(watch) >= 5
        async with bob.stream("GET", EVENTS, params={"watch": watch}) as stream:
            lines = stream.aiter_lines()
            assert await anext(lines) == "event: ready"
            await say(site, telegram, EVE, "hello", OTHER_GROUP)
            await telegram.say("hello", user="910")
            await site.chat("hello")
            last, keys = await say(site, telegram, BOB, "hello"), set()
            async for line in lines:
                if line.startswith("data"):
                    keys.add(json.loads(line.partition(":")[2]).get("key"))
                if last in keys:
                    break
        assert keys - {None, ""} <= {last, f"telegram:main:{BOB}"}

    in_order = sorted(tries, key=lambda route: route.method != "GET")
    blind = [each.path for each in in_order if not await reaches(site, each, tries[each], hidden)]
    assert set(blind) == NOTHING_TO_HIDE, "Add what it serves to others_work, or its body to BODIES"


def shown_of(hidden, answer):
    """Apart from what was asked for, which a page may repeat."""
    asked, shown = unquote(str(answer.url)), f"{answer.text} {answer.headers}"
    return [each for each in hidden if each in shown and each not in asked]


async def reaches(site, route, tries, hidden):
    """Whether the same calls show an admin what is hidden, or find the thing to change."""
    for (path, query), body in tries:
        answer = await site.http.request(route.method, path, params=query, json=body)
        found = answer.is_success or answer.status_code == 409
        if shown_of(hidden, answer) if route.method == "GET" else found:
            return True
    return False


async def test_a_member_may_do_what_they_could_do_in_the_chat(site, telegram):
    await people.configure(site, telegram).start()
    async with signed_in(site, telegram, BOB) as bob:

        async def post(path, **body):
            return (await bob.post(f"/api/v1{path}", json=body or None)).status_code

        async def read(path):
            return (await bob.get(f"/api/v1{path}")).raise_for_status().json()

        eves = await say(site, telegram, EVE, "hello", GROUP)
        assert (await bob.get(f"/api/v1/requests/{eves}")).status_code == 404
        assert (await read("/costs"))["by_agent"] == []
        await telegram.say("Good morning", user=BOB, chat=GROUP)
        assert (await read("/me"))["chats"] == [f"telegram::{GROUP}", f"telegram:main:{BOB}"]
        earlier, eves = eves, await say(site, telegram, EVE, "ask me later", GROUP)
        assert await post(f"/requests/{eves}/stop") == 403
        assert (await read(f"/requests/{eves}"))["state"] == "waiting"

        await say(site, telegram, ANN, "a private word")
        asked = await say(site, telegram, BOB, "ask me now")
        number = (await read("/questions"))["items"][-1]["id"]
        assert await post(f"/questions/{number}/answer", text="the blue one") == 204
        await site.settled()
        assert "the blue one" in site.model.asked[-1].last
        trace = await read(f"/requests/{asked}")
        assert (trace["state"], trace["tasks"][0]["result"][-6:]) == ("done", "Noted.")
        assert [(t["name"], t["arguments"]) for t in trace["tasks"][0]["tools"]] == [
            ("ask_human", "")
        ]

        theirs = await say(site, telegram, EVE, "save it", GROUP)
        number = (await read("/questions"))["items"][-1]["id"]
        await say(site, telegram, BOB, f"/approve {number}", GROUP)
        assert (await read("/questions"))["items"][-1]["id"] == number
        assert await post(f"/questions/{number}/answer", choice="APPROVED") == 409
        saving = await say(site, telegram, BOB, "save it")
        assert await post(f"/requests/{saving}/stop") == 200
        assert (await read(f"/requests/{saving}"))["state"] == "stopped"

        listed = {each["id"] for each in (await read("/requests"))["items"]}
        assert listed == {eves, asked, theirs, saving}
        assert {line["name"] for line in (await read("/costs"))["by_request"]} == {earlier, *listed}

        await site.execute("UPDATE calls SET at = at - 3 * 86400")
        summed_now = await read("/costs")
        await people.link_for(telegram, BOB)  # his days are summed as he signs in
        await until(lambda: site.rows("SELECT 1 FROM kv WHERE scope LIKE 'closed periods of%'"))
        await close_days(site.gateway.store, site.gateway.team)
        await site.execute("DELETE FROM calls")
        assert await read("/costs") == summed_now
        assert (await site.api.get("/costs"))["total"] > summed_now["total"] > 0

        # In a new chat, only that chat's calls are read. Then all his days are stored anew.
        await say(site, telegram, BOB, "hello there", OTHER_GROUP)
        await site.execute("UPDATE calls SET at = at - 3 * 86400")
        [(added,)] = site.rows("SELECT sum(cost) FROM calls")
        assert (await read("/costs"))["total"] == pytest.approx(summed_now["total"] + added)
        await until(lambda: site.rows("SELECT 1 FROM kv WHERE scope = 'summed chats'")[1:])


async def test_a_group_is_shown_and_found_by_its_latest_title(site, telegram):
    telegram.titles = {GROUP: "Release <b>crew</b>", OTHER_GROUP: "Budget"}
    await people.configure(site, telegram).start()
    for chat in (GROUP, OTHER_GROUP, None):
        await say(site, telegram, BOB, "hello", chat)

    async def found_in(chat):
        return [each["room"] for each in (await site.api.get("/requests", chat=chat))["items"]]

    listed = (await site.http.get("/requests")).text
    assert "telegram · Release &lt;b&gt;crew&lt;/b&gt;" in listed and "main · Bob" in listed
    assert f"Budget ({OTHER_GROUP})" in (await site.http.get("/requests?show=messages")).text
    assert await found_in(" budget") == [f"telegram::{OTHER_GROUP}"]
    await site.execute("DELETE FROM kv WHERE scope = 'chat titles'")
    await say(site, telegram, BOB, "hello", GROUP)
    assert not site.rows("SELECT 1 FROM kv WHERE scope = 'chat titles'")  # it was not looked up

    await telegram.say("", chat=GROUP, new_chat_title="Launch")
    assert await found_in("Launch") == [f"telegram::{GROUP}"] * 2
    telegram.titles[new := await telegram.upgrade(GROUP)] = "Launched"
    await telegram.say("hello", chat=new)
    assert await found_in("Launched") == [f"telegram::{GROUP}"] * 3
