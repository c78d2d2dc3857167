"""Messages between agents, posts with files, and generated images."""

import base64
import json

import pytest
from aiohttp import web

import migrations
from crewgate.message import Address
from store import sessions, tasks
from store.engine import open_store
from store.tasks import Origin
from tests.simulators.model import call
from tests.support.wire import LocalServer, until

ALL = {"allow": "*"}
TEAM = [{"id": "main", "tools": ALL, "talks_to": "b"}, {"id": "b"}, {"id": "c"}]
PNG = b"\x89PNG\r\n\x1a\npicture"


def files_posted(site):
    extras = (json.loads(each) for (each,) in site.rows("SELECT extras FROM messages") if each)
    return [(site.path / path).read_bytes() for each in extras for path in each.get("files", ())]


async def test_messages_to_a_teammate_continue_one_session_outside_the_chat(site, use, model):
    await site.configure(TEAM).start()
    assert await use("sessions_send", agent="b", message="first") == "done"
    assert "Sent" in await use("message", to="internal://agent/b", text="second")
    assert "main: first" in model.asked_of("b")[1].everything
    chat, session = (await use("sessions_list")).splitlines()
    history = await use("sessions_history", session=session.partition(": ")[0])
    assert history == "[Asked]: main: first\nb: done\n[Asked]: main: second\nb: done"
    assert "main: done" in await use("sessions_history", session=chat.partition(":")[0])
    assert not site.rows("SELECT 1 FROM messages WHERE author = 'b'")
    assert "only to b" in await use("sessions_send", agent="internal://agent/c", message="x")


async def test_agents_that_keep_writing_to_each_other_run_out_of_turns(site, model):
    def answer(asked):
        other = "b" if asked.agent == "main" else "main"
        again = call("sessions_send", agent=other, message="and you", wait=False)
        return "sent" if asked.results else again

    model.answer = answer
    team = [{"id": each, "tools": ALL, "talks_to": "*"} for each in ("main", "b")]
    await site.configure(team, limits={"turns_per_request": 5}).start()
    posts = await site.chat("go")
    assert len(model.asked) == 10
    assert sum("Paused" in post["text"] for post in posts) == 1


async def test_sessions_of_another_scope_in_the_same_room_are_not_found(database_url):
    store, address = open_store(database_url), Address("local", "main", "ann")
    migrations.upgrade(store.engine)
    mine, other = [
        await store.run(tasks.start, Origin(address, scope), turns=1, agent="a")
        for scope in ("群", "workflow:digest")
    ]
    listed = await store.read(sessions.latest, address.room, "群", 10)
    assert [row.id for row in listed] == [mine.id]
    assert not await store.read(sessions.turns, address.room, "群", other.conversation, 10)
    await store.close()


async def test_a_large_result_travels_as_a_reference(site, model):
    report = "Opening\n" + "words " * 1000 + "\n## Costs\n" + "figures " * 500

    def answer(asked):
        if asked.agent == "b":
            return report
        if not asked.results:
            return call("delegate", agent="b", task="report")
        reference = asked.last.partition("memory_get: ")[2].split()[:1]
        return call("memory_get", ref=reference[0]) if reference else "read"

    model.answer = answer
    await site.configure(TEAM).start()
    await site.chat("go")
    _, short, whole = model.asked_of("main")
    assert len(short.last) < 2500 and "Opening" in short.last and "## Costs" in short.last
    assert whole.last == report.strip()


async def test_message_sends_only_open_files_to_allowed_chats(site, use, telegram):
    agent = TEAM[0] | {"posts_to": {"ops": {"channel": "telegram", "chat": telegram.GROUP}}}
    channels = {"telegram": {"main": telegram.account()}}
    await site.configure([agent, TEAM[1]], channels=channels).start()
    await use("write", path="report.txt", content="first")
    assert (
        await use("message", text="@b see", files="report.txt")
        == "Posted. @b woke nobody: no mention here does."
    )
    await use("write", path="report.txt", content="second")
    refused = await use.all(
        call("message", files=[str(site.path / "crewgate.yaml")]),
        call("message", text="x", to=telegram.BOB),
        call("message"),
    )
    assert all(each.startswith("Error:") for each in refused)
    assert files_posted(site) == [b"first"]
    assert not site.model.asked_of("b")
    flood = await use.all(*(call("message", text=f"n{n}", to="ops") for n in range(22)))
    assert flood.count("Posted.") == 20
    await use("message", files=["report.txt"], to="ops")
    post = await until(lambda: next((p for p in telegram.posts(telegram.GROUP) if p.files), None))
    assert post.files == [("report.txt", b"second")]


@pytest.mark.parametrize("form", ["b64_json", "url"])
async def test_an_image_is_generated_paid_for_and_posted(site, use, form):
    painter, asked = LocalServer(), []

    async def generate(request):
        asked.append(await request.json())
        if asked[-1]["prompt"] == "bad":
            return web.json_response({"error": {"message": "not allowed"}}, status=400)
        forms = {"b64_json": base64.b64encode(PNG).decode(), "url": f"{painter.url}/1.png"}
        return web.json_response({"created": 1, "data": [{form: forms[form]}]})

    async def picture(_):
        return web.Response(body=PNG)

    painter.app.add_routes(
        [web.post("/v1/images/generations", generate), web.get("/1.png", picture)]
    )
    async with painter:
        providers = {"art": {"api": "openai", "base_url": f"{painter.url}/v1", "api_key": "sk-1"}}
        services = {"image": {"model": "art/brush", "price": 0.04}}
        await site.configure(TEAM, providers=providers, services=services).start()
        saved = await use("image_generate", prompt="a fox")
        assert "not allowed" in await use("image_generate", prompt="bad")
    assert asked[0] == {"model": "brush", "prompt": "a fox"}
    assert saved.split()[2].endswith(".png") and files_posted(site) == [PNG]
    assert site.rows("SELECT sum(cost) FROM calls WHERE purpose = 'image'") == [(0.04,)]
