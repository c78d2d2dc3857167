"""Attachments, previews, and changes to a group."""

import asyncio
import base64
import io
import time

import pytest
from aiohttp import web

from agents.documents import as_markdown
from agents.scopes import drop_old_files
from tests.simulators.model import call
from tests.support.documents import pdf, spreadsheet
from tests.support.pictures import PNG
from tests.support.wire import LocalServer, until


@pytest.fixture
def start(site, telegram):
    async def started(account=None, agents=({"id": "main"},), **config):
        main = telegram.account(**({"allow_from": "*"} if account is None else account))
        return await site.configure(agents, channels={"telegram": {"main": main}}, **config).start()

    return started


def slide_deck(text):
    from pptx import Presentation

    slides, saved = Presentation(), io.BytesIO()
    slides.slides.add_slide(slides.slide_layouts[0]).shapes.title.text = text
    slides.save(saved)
    return saved.getvalue()


async def test_an_image_reaches_the_model(start, telegram, model):
    site = await start()
    await telegram.say("what is this?", **telegram.photo(PNG))
    await site.settled()
    assert f"data:image/png;base64,{base64.b64encode(PNG).decode()}" in model.asked[0].everything
    assert "what is this?" in model.asked[0].last


async def test_a_file_lands_in_its_own_conversation_and_keeps_its_place(start, telegram, model):
    site = await start()
    await telegram.say(
        "", **telegram.document("../../报告.txt", "\ufeff销量 42".encode(), "text/plain")
    )
    await telegram.say(
        "", **telegram.document("deck.pptx", slide_deck("Q3 plan"), "application/zip")
    )
    await telegram.say("sum up")
    await site.settled()
    seen = model.asked[-1].everything
    assert seen.index("销量 42") < seen.index("Q3 plan") < seen.index("sum up")
    [saved] = site.path.rglob("*报告.txt")
    model.answer = lambda a: a.results[0] if a.results else call("read", path=f"inbox/{saved.name}")
    for user in (telegram.ANN, telegram.BOB):
        await telegram.say("read it", user=user)
    await site.settled()
    assert ["销量" in telegram.texts(user)[-1] for user in (telegram.ANN, telegram.BOB)] == [
        True,
        False,
    ]


async def test_what_cannot_be_read_gets_a_plain_answer_and_costs_no_model_call(
    start, telegram, model
):
    site = await start()
    await telegram.say("", **telegram.voice(b"OggS..."))
    await telegram.say("", **telegram.document("a.pdf", b"not a pdf", "application/pdf"))
    await site.settled()
    voice, document = telegram.texts()
    assert "services.transcription" in voice
    assert "could not read a.pdf" in document
    assert model.asked == []


async def test_voice_is_transcribed(start, telegram, model):
    async def transcribe(request):
        form = await request.post()
        return web.json_response(
            {"text": f"{form['model']} heard {form['file'].file.read().decode()}"}
        )

    server = LocalServer()
    server.app.router.add_post("/audio/transcriptions", transcribe)
    async with server:
        services = {"transcription": {"model": "ears/whisper"}}
        await start(providers={"ears": {"base_url": server.url}}, services=services)
        await telegram.say("", **telegram.voice(b"OggS hello"))
        await telegram.wait_for("whisper heard OggS hello")


async def test_a_preview_streams_and_the_outbox_replaces_it(start, telegram, model):
    async def pieces():
        yield "<think>secret</think>Half"
        await telegram.wait_for("Half")
        yield " and whole, @Ann"

    model.answer = lambda _: {"content": pieces()}
    people = [{"name": "Ann", "telegram": telegram.ANN}]
    site = await start({"groups": "*", "streaming": True}, people=people)
    await telegram.say("go", chat=telegram.GROUP, at=["main"])
    await site.settled()
    reply, nudge = telegram.posted
    assert (reply.text.startswith("Half and whole"), nudge.mentions) == (True, [telegram.ANN])
    assert telegram.typing
    assert site.rows("SELECT * FROM slots") == []


async def test_a_preview_shows_the_tool_in_use_but_never_no_reply(start, telegram, model):
    async def answer(asked):
        if not asked.results:
            return call("kv_get", key="k")
        await until(lambda: "kv_get" in str(telegram.drafts))
        return "NO_REPLY"

    model.answer = answer
    site = await start({"allow_from": "*", "streaming": True})
    await telegram.say("go")
    await site.settled()
    assert telegram.posted == []
    assert "NO_" not in str(telegram.drafts)


async def test_a_bot_added_to_a_group_offers_an_admin_a_button(start, telegram):
    await start({}, people=[{"name": "Ann", "telegram": telegram.ANN, "admin": True}])
    await telegram.set_member(telegram.GROUP, True)
    offer = await telegram.wait_for("admits this group")
    await telegram.press(offer, "Admit this group", user=telegram.EVE)
    await telegram.wait_for("Only an admin")
    await telegram.press(offer, "Admit this group")
    await telegram.say("hello", chat=telegram.GROUP, user=telegram.EVE, at=["main"])
    await telegram.wait_for("echo: Eve")


async def test_a_group_that_becomes_a_supergroup_keeps_its_history_and_bindings(
    start, telegram, model
):
    old, upgraded = telegram.BASIC_GROUP, asyncio.Event()

    async def answer(_):
        await upgraded.wait()
        return f"answer {len(model.asked)}"

    model.answer = answer
    bindings = [{"agent": "bound", "match": {"guild": old}}]
    await start({"groups": old}, [{"id": "main"}, {"id": "bound"}], bindings=bindings)
    await telegram.say("remember 7", chat=old, at=["main"])
    await until(lambda: model.asked)
    new = await telegram.upgrade(old)
    upgraded.set()
    await telegram.wait_for("answer 1", new)
    await telegram.say("which number?", chat=new, at=["main"])
    await telegram.wait_for("answer 2", new)
    assert model.asked[1].agent == "bound"
    assert "remember 7" in model.asked[1].everything


async def test_check_online_tries_each_credential_and_model(site, telegram):
    dead = {"token": "1:wrong-secret", "base_url": telegram.url}
    site.configure(channels={"telegram": {"main": telegram.account(), "dead": dead}})
    ran = await site.cli("check", "--online")
    assert ran.code == 1
    assert all(
        line in ran.out for line in ("ok: fake/main", "ok: telegram.main", "FAILED: telegram.dead")
    )
    assert "wrong-secret" not in ran.out + ran.err


async def test_a_file_from_excel_is_read(any_chat, model):
    await any_chat.start()
    await any_chat.attach("staff.csv", "姓名,部门\r\n张三,研发部\r\n".encode("gbk"))
    assert "张三,研发部" in model.asked[0].last


async def test_a_binary_file_is_not_passed_off_as_read(start, telegram, model):
    site = await start()
    await telegram.say("sum up", **telegram.document("a.csv", bytes(range(256))))
    await site.settled()
    assert "256 bytes, not text" in model.asked[0].last


async def test_a_slow_conversion_is_ended(start, telegram, model, set_constant):
    set_constant("agents.documents.SECONDS", 0.001)
    await start()
    await telegram.say("", **telegram.document("a.pptx", slide_deck("Plans")))
    await telegram.wait_for("converting it took more than")
    assert not model.asked


async def test_old_attachments_and_copies_go_but_an_agents_work_stays(start, telegram, model):
    site = await start()
    scopes = site.path / ".crewgate/conversations"
    model.answer = lambda a: "ok" if a.results else call("write", path="inbox", content="mine")
    for photo in ({}, telegram.photo(PNG)):  # the file called inbox must not keep the photo out
        await telegram.say("go", **photo)
        await site.settled()
    drop_old_files(site.path, time.time() - 600, {})
    [(room,)] = site.rows("SELECT DISTINCT room FROM tasks")
    drop_old_files(site.path, time.time() + 600, {room: 0})
    assert len([path for path in scopes.rglob("*") if path.is_file()]) == 3
    drop_old_files(site.path, time.time() + 600, {})
    assert [path.read_text() for path in scopes.rglob("*") if path.is_file()] == ["mine"]
    await telegram.say("again")
    await site.settled()
    assert telegram.texts()[-1] == "ok"


async def test_documents_keep_their_values():
    rows = [["Sales"], [], ["00123", 1234567.891, 0, "NA", "a|b\nc", 13800138000, True]]
    assert (await as_markdown(".xlsx", spreadsheet(rows))).splitlines() == [
        "## Sheet1",
        "|  | A | B | C | D | E | F | G |",
        "|-|-|-|-|-|-|-|-|",
        "| 1 | Sales |  |  |  |  |  |  |",
        "| 3 | 00123 | 1234567.891 | 0 | NA | a&#124;b<br>c | 13800138000 | True |",
    ]
    assert await as_markdown(".pdf", pdf([["One", "Two"], ["Three"]])) == "One\nTwo\n\nThree"
