"""Several messages that are one utterance, recalls, and what people point at."""

import asyncio
import json

import pytest
from PIL import Image

from tests.simulators.model import failure
from tests.support.documents import pdf, scan
from tests.support.pictures import encoded, sent_to
from tests.support.wire import free_port, until

WAITS = "gateway.core.intake.utterances"
SHOTS = [encoded(Image.new("RGB", (8, 8), (10 * n, 0, 0))) for n in range(24)]
AGENTS = [{"id": "lead", "name": "Lead", "talks_to": ["dev"]}, {"id": "dev", "name": "Dev"}]


@pytest.fixture(params=["feishu", "telegram"])
def platform(request, feishu, telegram):
    return feishu if request.param == "feishu" else telegram


@pytest.fixture
def start(site, model, set_constant):
    """A wait is endless unless a test shortens it, so an answer shows that nothing waited."""
    model.answer = lambda _: "done"
    set_constant(f"{WAITS}.WAIT_FOR_WORDS", 600)
    set_constant(f"{WAITS}.WAIT_FOR_REST", 600)

    async def started(platform, bots=("main",), **settings):
        accounts = {bot: platform.account(bot, allow_from="*", **settings) for bot in bots}
        await site.configure(AGENTS, channels={platform.channel: accounts}).start()

    return started


async def show(platform, picture, **where):
    if platform.channel == "telegram":
        return await platform.say("", **platform.photo(picture), **where)
    return await platform.share("image", {"image_key": platform.resource("img", picture)}, **where)


async def test_screenshots_and_a_question_get_one_reply_and_hold_up_nobody(
    start, site, platform, model
):
    await start(platform, require_mention=False)
    for shot in SHOTS[:3]:
        await show(platform, shot, chat=platform.GROUP)
    await platform.say("lunch?", chat=platform.GROUP, user=platform.BOB)
    await platform.wait_for("done")
    await platform.say("@Dev what is wrong here?", chat=platform.GROUP)
    await site.settled()
    bobs, anns = model.asked
    assert (sent_to(bobs), sent_to(anns), anns.agent) == ([], SHOTS[:3], "dev")
    assert anns.last.count("what is wrong here?") == 1
    assert len(platform.posted) == 2


async def test_the_wait_survives_a_kill(site, platform, model):
    channels = {platform.channel: {"main": platform.account(allow_from="*")}}
    await site.configure(channels=channels).spawn()
    for shot in SHOTS[:2]:
        await show(platform, shot)
    await site.kill()
    assert not model.asked
    await site.start()
    await site.settled()
    assert [sent_to(asked) for asked in model.asked] == [SHOTS[:2]]
    assert len(platform.posted) == 1


@pytest.mark.parametrize("by_webhook", [False, True])
async def test_an_album_is_one_message_and_a_reply_to_it_brings_it_all(
    start, site, telegram, model, set_constant, monkeypatch, by_webhook
):
    monkeypatch.setenv("CREWGATE_PORT", str(port := free_port()))
    url = f"http://127.0.0.1:{port}/channels/telegram/main"
    await start(
        telegram, **{"mode": "webhook", "webhook_url": url, "secret": "s"} if by_webhook else {}
    )
    await until(lambda: bool(telegram.bots["main"].webhook) == by_webhook)
    album = {"chat": telegram.GROUP, "media_group_id": "7"}
    first = await telegram.say("@Dev which?", **telegram.photo(SHOTS[0]), **album)
    for shot in SHOTS[1:9]:
        await show(telegram, shot, **album)
    set_constant(f"{WAITS}.WAIT_FOR_REST", 0.01)
    await show(telegram, SHOTS[9], **album)
    await site.settled()
    await telegram.say("@Lead and you?", chat=telegram.GROUP, user=telegram.BOB, reply_to=first)
    await site.settled()
    assert [(a.agent, sent_to(a)) for a in model.asked] == [
        ("dev", SHOTS[:10]),
        ("lead", SHOTS[:10]),
    ]


@pytest.mark.parametrize("bots", [("main",), ("main", "other")])
@pytest.mark.parametrize("before, after", [("@Dev ", ""), ("@main_bot ", ""), ("", " @Dev")])
async def test_a_split_paste_is_one_message(start, site, telegram, model, bots, before, after):
    await start(telegram, bots)
    paste = before + "".join(f"line{n:04}," for n in range(1000)) + after
    for at in range(0, len(paste), 4096):
        await telegram.say(paste[at : at + 4096], chat=telegram.GROUP)
    await site.settled()
    (asked,) = model.asked
    assert f"Ann: {paste}" in asked.last
    assert asked.last.count("line0001") == 1


async def test_the_file_posted_just_before_a_mention_reaches_the_model_once(
    start, site, platform, model
):
    await start(platform)
    group = {"chat": platform.GROUP}
    await show(platform, SHOTS[1], user=platform.BOB, **group)
    await show(platform, SHOTS[0], **group)
    await platform.say("this is broken", **group)
    for text in ("@Lead look at this", "@Lead and now?"):
        await platform.say(text, **group)
        await site.settled()
    assert [sent_to(asked) for asked in model.asked] == [SHOTS[:1]] * 2


async def test_an_old_picture_is_not_pointed_at(start, site, platform, model, set_constant):
    await start(platform)
    await show(platform, SHOTS[0], chat=platform.GROUP)
    set_constant(f"{WAITS}.POINTING_SECONDS", 0)
    await platform.say("@Lead hello", chat=platform.GROUP)
    await site.settled()
    assert sent_to(model.asked[0]) == []


@pytest.mark.parametrize("is_answered_first", [False, True])
async def test_pictures_that_follow_a_mention_at_once_go_to_its_agent(
    start, site, platform, model, is_answered_first
):
    await start(platform)
    await platform.say("@Dev look at these", chat=platform.GROUP)
    if is_answered_first:
        await site.settled()
    for shot in SHOTS[:2]:
        await show(platform, shot, chat=platform.GROUP)
    await platform.say("both are red", chat=platform.GROUP)
    await site.settled()
    assert (model.asked[-1].agent, sent_to(model.asked[-1])) == ("dev", SHOTS[:2])


async def test_in_the_console_a_picture_follows_a_mention_of_another_agent(site, model):
    model.answer = lambda _: "done"
    await site.configure(AGENTS).start()
    upload = await site.http.post("/api/v1/uploads", params={"name": "a.png"}, content=SHOTS[0])
    await site.api.post("/chat", files=[upload.json()["id"]])
    await site.settled()
    await site.chat("@Dev look at this")
    assert [(a.agent, sent_to(a)) for a in model.asked] == [("lead", SHOTS[:1]), ("dev", SHOTS[:1])]


async def test_a_recalled_message_is_neither_answered_nor_shown_as_missed(
    start, site, feishu, model
):
    free = asyncio.Event()

    async def answer(_):
        await free.wait()
        return "done"

    model.answer = answer
    await start(feishu, ("main", "other"))
    group = {"chat": feishu.GROUP}
    await feishu.say("@Lead work", user=feishu.BOB, **group)
    await until(lambda: model.asked)
    for text in ("@Lead the secret is 1", "the secret is 2"):
        await feishu.recall(await feishu.say(text, **group))
    await feishu.recall(await show(feishu, SHOTS[0], **group))
    overtaken, copies = feishu.copies("text", {"text": "@Lead the secret is 3"}, **group)
    await feishu.recall(overtaken)
    await feishu.deliver(copies)
    free.set()
    await site.settled()
    await feishu.say("@Lead what did I say?", **group)
    await site.settled()
    assert len(model.asked) == len(feishu.posted) == 2
    assert "secret" not in model.asked[1].everything
    assert (await site.api.get("/requests", q="secret"))["items"] == []
    assert sent_to(model.asked[1]) == []


@pytest.mark.parametrize("recalled", [0, 2])
async def test_a_recalled_part_leaves_the_rest(start, site, feishu, model, recalled):
    await start(feishu)
    sent = [await show(feishu, shot) for shot in SHOTS[:3]]
    await feishu.recall(sent[recalled])
    await feishu.say("compare them")
    await site.settled()
    assert [sent_to(a) for a in model.asked] == [[s for s in SHOTS[:3] if s != SHOTS[recalled]]]


async def test_stop_ends_the_wait(start, site, platform, model):
    await start(platform)
    await show(platform, SHOTS[0])
    await platform.say("/stop")
    await site.settled()
    await platform.say("hello")
    await site.settled()
    assert [sent_to(asked) for asked in model.asked] == [[]]


def post_with(feishu, shots):
    rows = [[{"tag": "img", "image_key": feishu.resource("img", shot)}] for shot in shots]
    return json.dumps({"title": "Before and after", "content": rows})


async def test_a_quoted_post_brings_its_pictures_and_says_which_it_left_out(
    start, site, feishu, model
):
    await start(feishu)
    feishu.store("om_post", feishu.GROUP, "post", post_with(feishu, SHOTS), feishu.BOB)
    await feishu.say("@Lead why?", chat=feishu.GROUP, reply_to="om_post")
    await site.settled()
    assert sent_to(model.asked[0]) == SHOTS[:20]
    assert "Before and after" in model.asked[0].last
    assert "The last 4 image(s) are not shown" in model.asked[0].last
    assert "left out the last 4" in feishu.texts()[0]


@pytest.mark.parametrize("refused", [False, True])
async def test_a_bundles_pictures_arrive_or_both_are_told(start, site, feishu, model, refused):
    await start(feishu)
    feishu.refuses_files_of_bundles = refused
    top = await feishu.share("merge_forward", "Merged and Forwarded Message")
    feishu.store("om_a", "oc_x", "post", post_with(feishu, SHOTS[:2]), "ou_1", upper_message_id=top)
    feishu.store("om_b", "oc_x", "merge_forward", "Merged", "ou_2", upper_message_id=top)
    feishu.store(
        "om_c", "oc_x", "post", post_with(feishu, SHOTS[2:3]), "ou_1", upper_message_id="om_b"
    )
    await feishu.say("sum up")
    await site.settled()
    (asked,) = model.asked
    assert sent_to(asked) == ([] if refused else SHOTS[:3])
    assert asked.last.count("could not be read") == 3 * refused
    assert ("cannot be downloaded" in feishu.texts()[0]) == refused


async def test_a_quote_that_cannot_be_had_is_reported(start, site, feishu, model):
    await start(feishu)
    feishu.store("om_gone", feishu.GROUP, "text", "{}", feishu.BOB, deleted=True)
    await feishu.say("@Lead why?", chat=feishu.GROUP, reply_to="om_gone")
    await site.settled()
    assert "The message replied to could not be read" in model.asked[0].last
    assert "the message that you replied to" in feishu.texts()[0]


async def test_scanned_pages_go_as_images(site, model):
    model.answer = lambda _: "done"
    await site.configure().start()
    for data in (pdf([["Typed"]]), scan(12)):
        upload = await site.http.post("/api/v1/uploads", params={"name": "a.pdf"}, content=data)
        await site.api.post("/chat", text="read it", files=[upload.json()["id"]])
        await site.settled()
    assert [len(sent_to(asked)) for asked in model.asked] == [0, 10]
    assert "other 2 scanned page(s) are not shown" in model.asked[1].last
    assert site.rows("SELECT 1 FROM messages WHERE text LIKE '%12 scanned pages%first 10.'")


async def test_both_are_told_when_the_model_does_not_see(start, site, telegram, model):
    await start(telegram)
    model.answer = lambda a: (
        failure(400, "This model does not support image input") if sent_to(a) else "done"
    )
    await telegram.say("what is this?", **telegram.photo(SHOTS[0]))
    await site.settled()
    assert "cannot be shown to you" in model.asked[-1].last
    assert ["did not accept your pictures" in text for text in telegram.texts()] == [True, False]
