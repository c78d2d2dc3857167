"""What comes in from Feishu, and what goes out: cards, previews, buttons and files."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channels.feishu.client import as_json
from channels.feishu.drafts import CardDraft
from channels.feishu.render import render
from crewgate.errors import DeliveryError
from crewgate.message import Address, Button, Mention, Outbound
from store import platform_calls
from tests.channels.documents import documents, words
from tests.simulators.feishu import MENTION_ONLY, FakeFeishu
from tests.simulators.feishu_api import CARDKIT, CONTACTS, NAMES
from tests.simulators.feishu_cards import Refusal, read_card, read_text
from tests.simulators.model import call
from tests.support.wire import until

GROUP, ANN = FakeFeishu.GROUP, FakeFeishu.ANN
THERE = Address("feishu", "main", GROUP, "group")
TABLES = "\n\n".join(f"| table{number} |\n|---|\n| cell |" for number in range(7))
STYLES = ["", "*", "**", "~~", "***"]
WORDS = ["注意：", "“引号”", "word", "`ls`", "@Ann", "[a](https://a.example)", "50%", "✅"]
MARKUP = [
    *("<at id=all></at>", '<at user_id="all"></at>', "<", "<a", "at id=all>", 't user_id="all">'),
    *("</at>", "<font color=red>", "<person id=ou_x>", "&lt;", "&#60;", "@_all", "\\", "!", "["),
    *(
        "](https://a.example)",
        "![p](https://a.example/p.png)",
        "`",
        "```",
        "**",
        "|",
        "-|-",
        "    ",
    ),
    *("\n", "\n\n", "> ", "- ", "~~~", "https://a.example"),
]


async def send(line, post, key="key"):
    channel = line.open()
    parts = enumerate(channel.render(post))
    return [await channel.send(post.address, part, f"{key}-{n}") for n, part in parts]


@pytest.fixture
async def heard(feishu, join, monkeypatch):
    """The adapter, and its messages instead of the gateway's taking them."""
    line, news = await join(feishu), []

    async def accept(*some):
        news.extend(some)

    monkeypatch.setattr(line, "accept", accept)
    return line.open(), news


@settings(max_examples=40)
@given(documents(), st.sampled_from([1, 1, 12]))
def test_any_markdown_fits_cards_and_loses_no_word(text, times):
    text = "\n\n".join([text] * times)
    cards = render(Outbound(THERE, text, buttons=(Button("好" * 60, "/" + "x" * 63),) * 2))
    contents = [card.content(THERE, {}) for card in cards]
    assert all(len(as_json({"content": as_json(each)}).encode()) < 29_800 for each in contents)
    seen = [read_card(each) for each in contents]  # which refuses a fourth table
    assert words(" ".join(each.text for each in seen)) == words(text)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(MARKUP), max_size=12).map("".join))
def test_text_never_becomes_a_mention_an_image_or_card_markup(text):
    everyone = (Mention("@_all", "all"), Mention("!", "x></at><at id=all"))
    for card in render(Outbound(THERE, text, speaker=text, mentions=everyone)):
        seen = read_card(card.content(THERE, {}))
        assert (seen.mentions, seen.tags) == ([], [])
        assert read_text(card.as_text()).mentions == []
        assert "@_all" not in card.as_text()["text"]


@settings(max_examples=200)
@given(st.lists(st.tuples(st.sampled_from(STYLES), st.sampled_from(WORDS)), max_size=4))
def test_emphasis_is_never_shown_as_asterisks(pieces):
    text = "字".join(f"{mark}{word}{mark}" for mark, word in pieces)
    for card in render(Outbound(THERE, text, mentions=(Mention("@Ann", "ou_ann"),))):
        assert not set("*~") & set(read_card(card.content(THERE, {})).text), card.markdown


def test_an_emojis_code_stays_text():
    assert ":DONE:" not in render(Outbound(THERE, "state:DONE:3"))[0].markdown


def test_ordinary_text_travels_unescaped():
    text = "Fix #42 in login_page.py (v1.2), a > b & c! [ci] 50% - done."
    assert render(Outbound(THERE, text))[0].markdown == text


async def test_many_tables_and_bytes_are_split_before_feishu_refuses_them(feishu, join):
    feishu.sends_per_second = 100
    await send(await join(feishu), Outbound(THERE, TABLES + "\n\n" + '字字字"' * 3000))
    assert [text.count("table") for text in feishu.texts()[:3]] == [3, 3, 1]
    assert "".join(feishu.texts()).count("字") == 9000
    assert not feishu.refused


async def test_a_refused_card_is_sent_as_text_with_its_mentions_and_commands(feishu, join):
    feishu.refusals["send"].append(Refusal(230099, "ErrCode: 11310"))
    ann, approve = Mention("@Ann", feishu.open_id(ANN)), Button("Approve", "/approve 7")
    post = Outbound(THERE, '**@Ann** <at user_id="all"></at>', mentions=(ann,), buttons=(approve,))
    await send(await join(feishu), post)
    [sent] = feishu.posted
    assert (sent.raw["msg_type"], sent.mentions) == ("text", [ANN])
    assert "Approve: /approve 7" in sent.text


@pytest.mark.parametrize(("lacks", "kind"), [(set(), "interactive"), ({CONTACTS}, "text")])
async def test_someone_known_only_by_union_id_is_mentioned(feishu, join, model, lacks, kind):
    model.answer = lambda _: "ask @Ann"
    await join(feishu, scopes=MENTION_ONLY - lacks)
    await feishu.say("who?", user=feishu.BOB, chat=GROUP, at=["main"])
    post = await feishu.wait_for("ask")
    assert (post.mentions, post.raw["msg_type"]) == ([ANN], kind)


@pytest.mark.parametrize(
    ("refusal", "outcome", "wait"),
    [
        (Refusal(230020, "frequency limit"), "retry", 1),
        (Refusal(11232, "create message service trigger rate limit"), "retry", 1),
        (Refusal(99991400, "limit", 400, {"x-ogw-ratelimit-reset": "17"}), "retry", 17),
        (Refusal(99991403, "quota", 429), "retry", 300),
        (Refusal(99991662, "app disabled"), "retry", None),
        (Refusal(230049, "being sent"), "uncertain", 1),
        (Refusal(2200, "internal error", 500), "uncertain", None),
        (Refusal(230002, "outside"), "absent", None),
        (Refusal(230028, "data leak"), "rejected", None),
        (Refusal(99991672, "scope"), "rejected", None),
    ],
    ids=lambda each: str(getattr(each, "code", "")),
)
async def test_error_codes_say_what_happens_next(feishu, join, refusal, outcome, wait):
    feishu.refusals["send"].append(refusal)
    with pytest.raises(DeliveryError, match=str(refusal.code)) as raised:
        await send(await join(feishu), Outbound(THERE, "hello"))
    assert (raised.value.outcome, raised.value.wait) == (outcome, wait)


async def test_an_answer_to_a_recalled_message_still_reaches_its_topic(feishu, join):
    feishu.store("om_gone", GROUP, "text", "{}", ANN, feishu.THREAD, deleted=True)
    post = Outbound(replace(THERE, thread=feishu.THREAD), "hello", reply_to="om_gone")
    await send(await join(feishu), post)
    assert [(each.text, each.thread) for each in feishu.posted] == [("hello", feishu.THREAD)]


async def test_a_person_can_be_written_to_by_either_id(feishu, join):
    line = await join(feishu)
    for chat in (ANN, feishu.open_id(ANN)):
        address = Address("feishu", "main", chat, line.settings.kind_of(chat))
        await send(line, Outbound(address, address.kind), chat)
    assert feishu.texts(feishu.direct_chat(ANN)) == ["direct", "direct"]


async def test_what_is_delivered_to_a_person_is_in_their_direct_chat(feishu, join, site, model):
    (site.path / "workflows").mkdir(parents=True)
    steps = "[{id: a, approve: Publish?}, {id: b, agent: pm, task: Publish}]"
    for name, chat in (("union", feishu.BOB), ("open", feishu.open_id(feishu.BOB))):
        flow = f"deliver_to: {{channel: feishu, chat: {chat}}}\napprovers: [{feishu.BOB}]"
        (site.path / f"workflows/{name}.yaml").write_text(f"{flow}\nsteps: {steps}")
    await join(feishu, allow_from=feishu.BOB)

    async def asked(workflow):
        before = len(feishu.posted)
        (await site.http.post(f"/api/v1/workflows/{workflow}/runs", json={})).raise_for_status()
        return (await until(lambda: [post for post in feishu.posted[before:] if post.buttons]))[0]

    await asked("union")
    await feishu.say("/approve", user=feishu.BOB)
    await until(lambda: len(model.asked) == 1)
    question = await asked("open")
    await feishu.press(question, next(iter(question.buttons)), user=feishu.BOB)
    await until(lambda: len(model.asked) == 2)
    assert {post.chat for post in feishu.posted} == {feishu.direct_chat(feishu.BOB)}


@pytest.mark.parametrize(
    ("mode", "lacks", "name"),
    [("websocket", set(), "Bob"), ("webhook", set(), "Bob"), ("websocket", {NAMES}, "user-on_bob")],
)
async def test_a_groups_members_are_named_for_one_call(feishu, join, site, mode, lacks, name):
    await join(feishu, mode=mode, scopes=MENTION_ONLY - lacks)
    for text in ("one", "two"):
        await feishu.say(text, user=feishu.BOB, chat=GROUP, at=["main"])
    assert site.rows("SELECT name FROM messages WHERE role = 'person'") == [(name,)] * 2
    assert feishu.calls.count("names") == 1


async def test_images_go_out_as_images_and_the_rest_as_files(feishu, join, tmp_path):
    files = {"chart.png": b"\x89PNG", "refused.png": b"odd", "报告.pdf": b"%PDF"}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    await send(await join(feishu), Outbound(THERE, "", files=[tmp_path / name for name in files]))
    assert [post.raw["msg_type"] for post in feishu.posted] == ["image", "file", "file"]
    assert dict(post.files[0] for post in feishu.posted) == files


@pytest.mark.parametrize("frame_type", ["card", "event"])
async def test_a_press_keeps_its_topic_and_is_new_each_time(feishu, heard, frame_type):
    channel, news = heard
    topic = replace(THERE, thread=feishu.THREAD)
    [card] = channel.render(Outbound(topic, "Deploy?", buttons=(Button("Yes", "/approve 7"),)))
    await channel.send(topic, card, "key")
    for _ in range(2):
        answer = await feishu.press(feishu.posted[0], "Yes", user=feishu.BOB, frame_type=frame_type)
    assert answer["toast"]["content"] == "Received"
    assert {(n.address, n.text, n.sender.id) for n in news} == {(topic, "/approve 7", feishu.BOB)}
    assert len({each.id for each in news}) == 2


@pytest.mark.parametrize("mode", ["websocket", "webhook"])
async def test_only_an_admins_press_admits_a_new_group(feishu, join, mode):
    await join(feishu, mode=mode)
    await feishu.add_bot("oc_new")
    [offer] = await until(lambda: feishu.posts("oc_new"))
    [label] = offer.buttons
    await feishu.press(offer, label, user=feishu.EVE)
    assert (await feishu.wait_for("Only an admin", "oc_new")).reply_to == offer.id
    await feishu.press(offer, label)
    await feishu.say("hello", user=feishu.BOB, chat="oc_new", at=["main"])
    await feishu.wait_for("echo", "oc_new")


async def test_a_rich_post_is_read_with_its_mentions_code_and_images(feishu, heard):
    channel, news = heard
    image = feishu.resource("img", b"PNG")
    rows = [
        [{"tag": "at", "user_id": "@_user_1"}, {"tag": "text", "text": " see "}],
        [
            {"tag": "a", "text": "this", "href": "https://a.example"},
            {"tag": "at", "user_id": "all"},
        ],
        [{"tag": "code_block", "language": "PYTHON", "text": "x = 1\n"}],
        [{"tag": "img", "image_key": image}],
    ]
    await feishu.share(
        "post", {"zh_cn": {"title": "Bug", "content": rows}}, chat=GROUP, at=["main"]
    )
    [message] = news
    assert (
        message.text == "Bug\n@main_bot see \n[this](https://a.example)@all\n```python\nx = 1\n```"
    )
    assert (message.mentions_bot, message.team) == (True, feishu.TENANT)
    assert message.sender.ids == (ANN, feishu.open_id(ANN))
    fetched = await channel.fetch(THERE, *message.attachments)
    assert (fetched.open().read(), fetched.media_type) == (b"PNG", "image/png")


async def test_a_posts_own_mentions_count_and_each_of_its_files_comes_once(feishu, heard):
    _, news = heard
    bot = {"tag": "at", "user_id": feishu.apps["main"].open_id, "user_name": "Bot"}
    file, folder = {"file_key": "f", "file_name": "a.md"}, {"file_key": "d", "is_folder": True}
    post = {"zh_cn": {"content": [[bot, file | {"tag": "file"}]]}, "files": [file, folder]}
    await feishu.share("post", post, chat=GROUP)
    [message] = news
    assert (message.text, message.mentions_bot) == ("@Bot", True)
    assert [(a.kind, a.name) for a in message.attachments] == [
        ("file", "a.md"),
        ("other", "folder"),
    ]


async def test_slow_name_lookups_do_not_queue_past_the_deadline(feishu, join, set_constant):
    feishu.names_take, people = 0.04, [f"on_{number}" for number in range(10)]
    set_constant("channels.feishu.names.PATIENCE", 0.05)
    await join(feishu, mode="webhook")
    copies = (feishu.copies("text", {"text": "hi"}, chat=GROUP, user=each) for each in people)
    await asyncio.gather(*(feishu.deliver(each) for _, each in copies))
    assert 0 < feishu.calls.count("names") < len(people)


async def test_only_this_apps_own_id_is_a_mention_of_its_bot(feishu, heard):
    _, news = heard
    await feishu.say("hi @_all", chat=GROUP, at=[f"other{number}" for number in range(10)])
    assert not news[0].mentions_bot
    assert news[0].text.endswith("@other9_bot hi @all")


async def test_files_and_voice_are_fetched_and_a_sticker_is_declined(feishu, heard):
    channel, news = heard
    await feishu.share("file", {"file_key": feishu.resource("file", b"a,b"), "file_name": "t.csv"})
    await feishu.share("audio", {"file_key": feishu.resource("file", b"OggS"), "duration": 900})
    await feishu.share("sticker", {"file_key": "sticker"})
    file, voice, sticker = (each.attachments[0] for each in news)
    assert (file.kind, voice.kind, sticker.kind) == ("file", "voice", "other")
    assert (await channel.fetch(THERE, file)).name == "t.csv"
    assert (await channel.fetch(THERE, voice)).open().read() == b"OggS"
    with pytest.raises(DeliveryError, match="sticker"):
        await channel.fetch(THERE, sticker)


async def test_a_forwarded_bundle_is_read_in_order_with_its_nesting(feishu, heard):
    channel, news = heard
    top = await feishu.share("merge_forward", "Merged and Forwarded Message")
    feishu.store("om_a", "oc_x", "text", '{"text": "first"}', "ou_1", upper_message_id=top)
    feishu.store("om_b", "oc_x", "merge_forward", "Merged", "ou_2", upper_message_id=top)
    feishu.store("om_c", "oc_x", "image", '{"image_key": "img"}', "ou_1", upper_message_id="om_b")
    fetched = await channel.fetch(THERE, *news[0].attachments)
    assert fetched.text == "Speaker 1: first\nSpeaker 2: [forward]\n  Speaker 1: [image]"


async def test_a_bundle_that_feishu_fails_to_give_whole_is_read_in_parts(feishu, join, model):
    await join(feishu)
    feishu.fails_on_bundles = True
    top, copies = feishu.copies("merge_forward", "Merged and Forwarded Message")
    card = json.dumps({"body": {"elements": [{"tag": "markdown", "content": "disk 97% full"}]}})
    feishu.store("om_a", "oc_x", "text", '{"text": "first"}', "ou_1", upper_message_id=top)
    feishu.store("om_b", "oc_x", "interactive", card, "cli_monitor", upper_message_id=top)
    await feishu.deliver(copies)
    await feishu.wait_for("echo")
    assert "Speaker 1: first\n  Speaker 2: disk 97% full" in model.asked[0].last
    assert feishu.calls.count("read") == 3


async def test_a_bot_that_hears_only_mentions_is_shown_a_file_by_a_reply_to_it(feishu, join, model):
    await join(feishu, scopes=MENTION_ONLY)
    content = {"file_key": feishu.resource("file", b"total,42"), "file_name": "sums.csv"}
    file = await feishu.share("file", content, chat=GROUP)
    await feishu.say("what is this?", chat=GROUP, at=["main"], reply_to=file)
    await feishu.wait_for("echo")
    assert "total,42" in model.asked[0].last


async def test_a_quoted_card_gives_its_text_not_a_placeholder(feishu, join, model):
    await join(feishu)
    card = {"body": {"elements": [{"tag": "markdown", "content": "disk 97% full"}]}}
    feishu.store("om_alert", GROUP, "interactive", json.dumps(card), "cli_monitor")
    await feishu.say("why?", chat=GROUP, at=["main"], reply_to="om_alert")
    ours = await feishu.wait_for("echo")
    assert "disk 97% full" in model.asked[0].last
    await feishu.say("and then?", chat=GROUP, at=["main"], reply_to=ours)
    await until(lambda: len(feishu.posted) == 2)
    assert "echo" in model.asked[1].last
    assert feishu.calls.count("read") == 1  # our own card is in the transcript


async def test_without_streaming_a_reply_costs_one_counted_call(feishu, join, site, set_constant):
    set_constant("gateway.platforms.watchdog.ROUND_SECONDS", 0.02)
    await join(feishu, streaming=False)
    await feishu.say("hello")
    await feishu.wait_for("hello")
    assert feishu.calls == ["info", "send"]

    async def both_are_counted():
        return await site.gateway.store.read(platform_calls.this_month) == {"feishu": 2}

    await until(both_are_counted)


async def test_a_streamed_reply_is_one_message_for_a_capped_number_of_calls(
    feishu, join, site, model, monkeypatch
):
    monkeypatch.setattr(CardDraft, "pace", 0)
    monkeypatch.setattr(CardDraft, "most_updates", 3)

    async def answer(asked):
        await until(lambda: feishu.reactions)
        if len(model.asked) > 1:
            await until(lambda: feishu.posted)
        await asyncio.sleep(0.02)
        return call("read", path=f"{len(model.asked)}.md") if len(model.asked) < 9 else "The answer"

    model.answer = answer
    await join(feishu, streaming=True)
    await feishu.say("think", chat=GROUP, at=["main"])
    await feishu.wait_for("The answer")
    await site.settled()
    [post], [card] = feishu.posted, feishu.cards.values()
    assert (post.text, card.streaming) == ("Lead\nThe answer", False)
    assert 3 <= feishu.calls.count("change_card") <= 5  # the updates, the stop and the final text
    await until(lambda: not feishu.reactions)


@asynccontextmanager
async def previewed(line, text):
    channel = line.open()
    draft = channel.draft(Outbound(THERE, ""), "")
    await draft.prepare()
    message = await draft.prepare()
    await draft.show("one")
    yield draft
    await channel.edit(THERE, message, *channel.render(Outbound(THERE, text)))


@pytest.mark.parametrize("lacks", [set(), {CARDKIT}])
async def test_the_answer_outlives_a_closed_stream_or_a_missing_scope(feishu, join, lacks):
    async with previewed(await join(feishu, scopes=MENTION_ONLY - lacks), "final") as draft:
        feishu.refusals["change_card"].append(Refusal(200850, "card streaming timeout"))
        await draft.show("one two")
        assert feishu.texts() == ["one two"]
    assert feishu.texts() == ["final"]


async def test_an_answer_that_cardkit_refuses_is_not_taken_for_delivered(feishu, join):
    with pytest.raises(DeliveryError, match="200860"):
        async with previewed(await join(feishu), "final"):
            feishu.refusals["change_card"] += [Refusal(200860, "Card content exceeds limit.")] * 2


async def test_where_cards_cannot_be_made_the_answer_comes_once_with_no_preview(
    feishu, join, site, model
):
    async def answer(asked):
        if len(model.asked) == 1:
            return call("read", path="notes.md")
        await until(lambda: "create_card" in feishu.calls)
        return "The answer"

    model.answer = answer
    for handler in ("create_card", "patch"):
        feishu.refusals[handler] += [Refusal(0, "page not found", 404)] * 20
    await join(feishu, streaming=True)
    await feishu.say("think")
    await feishu.wait_for("The answer")
    await site.settled()
    assert feishu.texts() == ["Lead\nThe answer"]
