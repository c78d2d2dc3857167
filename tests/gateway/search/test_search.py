"""Search gives the same answers from its index and from the messages that it has yet to index."""

import time

from gateway.data.retention import Retention
from gateway.search.capability import SearchIndexing
from store import search_index
from tests.gateway.web import people
from tests.gateway.web.people import ANN, BOB, EVE, GROUP, OTHER_GROUP, signed_in
from tests.support.any_chat import PlatformChat
from tests.support.wire import until


def capability(site, kind):
    return next(each for each in site.gateway.capabilities if isinstance(each, kind))


async def test_search_by_word_sender_chat_agent_and_date(
    site, telegram, database_url, set_constant
):
    set_constant("store.search_index.BLOCK", 4)
    if database_url.startswith("postgresql"):
        site.write(".env", f"CREWGATE_DATABASE_URL={database_url}\n")
    await people.configure(site, telegram).start()
    site.model.answer = lambda asked: "Try the cache" if "slow" in asked.said[-30:] else "Noted"
    store = site.gateway.store
    said = [
        (BOB, None, "The Deployments are slow"),
        (EVE, None, "明天发布登录系统"),
        (BOB, GROUP, "登记之后再录入 100% <b>deploy</b>"),
        (EVE, OTHER_GROUP, "deploy on Friday"),
    ]
    for number, (user, chat, text) in enumerate(said, 1):
        await telegram.say(text, user=user, chat=chat, at=["main"] if chat else ())
        await until(lambda number=number: len(telegram.posted) == number)
    await telegram.say("Lunch, anyone?", user=ANN, chat=GROUP)
    await site.chat("review it", agent="dev")
    # Bob's first question was asked ten days ago, and answered only now.
    await site.execute("UPDATE messages SET at = at - 864000 WHERE id = 1")

    async def found(http, **query):
        answer = (await http.get("/api/v1/requests", params=query)).raise_for_status().json()
        texts = [*(text for *_, text in said), "Lunch", "review it"]
        return [
            next((n for n, t in enumerate(texts) if t in each["text"]), each)
            for each in answer["items"]
        ]

    yesterday = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 86400))
    cases = [
        ({"q": "DEPLOY"}, [3, 2], [2]),
        ({"q": "deployment cache"}, [0], [0]),
        ({"q": "登录"}, [1], []),
        ({"q": "登"}, [2, 1], [2]),
        ({"q": "100% <b>"}, [2], [2]),
        ({"q": "lunch"}, [4], [4]),
        ({"q": "lunch friday"}, [], []),
        ({"sender": "eve"}, [3, 1], []),
        ({"sender": BOB, "chat": GROUP}, [2], [2]),
        ({"chat": f"telegram::{OTHER_GROUP}"}, [3], []),
        ({"agent": "Dev", "q": "noted"}, [5], []),
        ({"q": "noted", "since": yesterday}, [5, 3, 2, 1], [2]),
        ({"q": "cache", "since": yesterday}, [0], [0]),
        ({"until": time.time() - 86400}, [0], [0]),
        ({"since": time.time() - 500000, "until": time.time() - 86400}, [], []),
        ({"q": "noted", "until": "2020-01-01"}, [], []),
        ({"q": "noted", "since": time.time() + 3600}, [], []),
    ]
    async with signed_in(site, telegram, BOB) as bob:
        for indexed in (0, 5, await store.read(search_index.last_message)):
            await capability(site, SearchIndexing).index(indexed)
            assert await store.read(search_index.indexed_until) == indexed
            for query, for_admin, for_bob in cases:
                assert await found(site.http, **query) == for_admin, (indexed, query)
                assert await found(bob, **query) == for_bob, (indexed, query)
        for path in ("/costs", "/waiting", "/requests", "/requests?show=open", "/runs", "/search"):
            assert (await bob.get(path)).status_code == 200, path

    first = await site.api.get("/requests", q="noted", limit=3)
    assert await found(site.http, q="noted", before=first["next"]) == [1]
    hit = (await site.api.get("/requests", q="cache"))["items"][0]["hit"]
    assert (hit["name"], hit["text"]) == ("Lead", "Try the cache")
    assert hit["message"] in [
        m["id"] for m in (await site.api.get("/messages", chat=hit["room"]))["items"]
    ]
    for query, cause in [({"q": "%"}, "a word"), ({"since": "yesterday"}, "`since`")]:
        refused = await site.http.get("/api/v1/requests", params=query)
        assert refused.status_code == 400 and cause in refused.text

    await capability(site, Retention).sweep(time.time() + 3600)
    assert await found(site.http, q="deploy") == []
    assert not await store.read(search_index.bitmaps, range(9), ["friday", "lunch"])


async def test_a_member_finds_only_what_was_said_since_they_came(
    site, telegram, database_url, set_constant
):
    set_constant("store.search_index.BLOCK", 4)
    if database_url.startswith("postgresql"):
        site.write(".env", f"CREWGATE_DATABASE_URL={database_url}\n")
    await people.configure(site, telegram).start()
    store = site.gateway.store

    async def write(*said):
        for user, number in said:
            await telegram.say(f"note {number}", user=user, chat=GROUP)

    async def check(*numbers):
        expected = [f"note {each}" for each in numbers]
        for _ in ("not yet indexed", "indexed"):
            for path in ("requests", "messages"):
                query = {"q": "note", "chat": f"telegram::{GROUP}"}
                found = (await bob.get(f"/api/v1/{path}", params=query)).json().get("items", ())
                assert [each["text"] for each in found] == expected, path
            await capability(site, SearchIndexing).index(
                await store.read(search_index.last_message)
            )
        found = (await bob.get("/api/v1/requests", params={"q": "note", "chat": "product"})).json()
        assert [each["text"] for each in found["items"]] == expected

    await write(*((EVE, number) for number in range(5)), (BOB, 5), (EVE, 6), (EVE, 7), (BOB, 8))
    async with signed_in(site, telegram, BOB) as bob:
        await check(8, 7, 6, 5)
        await telegram.leave(BOB, GROUP)
        await write((EVE, 9))
        await check()
        await write((EVE, 10), (BOB, 11), (EVE, 12))
        await check(12, 11)


async def test_the_index_follows_by_itself_and_forgets_a_recalled_message(
    site, feishu, set_constant
):
    set_constant("gateway.search.capability.BACKLOG", 2)
    await PlatformChat(site, feishu).start()
    site.model.answer = lambda asked: "Noted"
    sent = await feishu.say("the password is walrus")

    async def is_indexed():
        return bool(await site.gateway.store.read(search_index.bitmaps, [0], ["walru"]))

    await until(is_indexed)
    await feishu.recall(sent)
    assert not await is_indexed()
    assert (await site.api.get("/requests", q="walrus"))["items"] == []
