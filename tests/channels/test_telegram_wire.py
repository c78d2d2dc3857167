"""Telegram's updates in, and text with entities out, without a server."""

import pytest
from hypothesis import given, settings
from pydantic import ValidationError

from channels.protocol import Bot
from channels.telegram import Settings
from channels.telegram.parse import read
from channels.telegram.render import formatted, plain, render
from crewgate.message import Address, Mention, Outbound, Sender
from tests.channels.documents import documents, words
from tests.payloads.telegram import TOPIC, direct_updates, forum_updates
from tests.simulators.telegram import notified_by, units
from tests.support.wire import sample

ME = Bot("9000", "@foo_bot")
GROUP = Address("telegram", "main", "-100777", "group")
ANN = {"id": 501, "is_bot": False, "first_name": "Ann"}


def parsed(name):
    update = direct_updates().get(name) or sample(f"telegram/update.{name}.json")
    return read([update], "main", ME)


def heard(text, **more):
    message = {"message_id": 1, "date": 1, "chat": {"id": -100777, "type": "supergroup"}}
    (found,) = read([{"message": message | {"from": ANN, "text": text} | more}], "main", ME)
    return found


@pytest.mark.parametrize(
    ("name", "text", "attachments"),
    [
        ("text", "Good morning", []),
        ("command", "/status", []),
        ("press", "yes", []),
        ("picture", "the whiteboard", [("image", "large", "photo.jpg")]),
        ("file", "", [("file", "plan", "plan.pdf")]),
        ("recording", "", [("voice", "memo", "voice.ogg")]),
        ("wave", "", [("other", "", "sticker")]),
        # The rest are published ones.
        ("message", "Ciao", []),
        ("command_tag_valid", "/test", []),
        ("callback_query", "thedata", []),
        ("photo", "asdasdasdasdasdasd", [("image", "SAAS", "photo.jpg")]),
        ("document", "", [("file", "a1b2c34d5e6f7g8h9i", "document.pdf")]),
        ("voice", "", [("voice", "dfghjjghdjhgd", "voice.ogg")]),
        ("sticker", "", [("other", "", "sticker")]),
    ],
)
def test_updates_are_read(name, text, attachments):
    (message,) = parsed(name)
    assert (message.text, message.address.kind) == (text, "direct")
    assert message.sender.id == message.address.chat and not message.sender.is_bot
    assert [(each.kind, each.ref, each.name) for each in message.attachments] == attachments


@pytest.mark.parametrize("name", ["edit", "edited_message"])
def test_an_edit_is_not_a_new_message(name):
    assert parsed(name) == []


def test_a_topics_creation_is_not_a_reply():
    found = [(m.address.thread, m.reply_to, m.quote) for m in read(forum_updates(), "main", ME)]
    assert found[:2] == [("", "", ""), ("", "20", "Who cooks?")]
    assert found[2:] == [(str(TOPIC), "", ""), (str(TOPIC), "22", "Soup first")]


def test_published_forum_updates_are_read_alike():
    names = ("topic", "different_topic_reply", "general_topic_reply")
    found = [(m.address.thread, m.reply_to, m.quote) for n in names for m in parsed(f"message_{n}")]
    assert found == [("33", "", ""), ("33", "70", "aaaa"), ("", "66", "aaaaaa")]


def test_only_bots_and_text_mentions_are_native_mentions():
    named = {"type": "text_mention", "offset": 3, "length": 2, "user": ANN}
    message = heard("😀 PM @Architect @FOO_bot @other_bot", entities=[named])
    assert message.text == "😀 @PM @Architect @FOO_bot @other_bot" and message.mentions_bot
    assert [(each.label, each.id) for each in message.mentions] == [
        ("@PM", "501"),
        ("@FOO_bot", "9000"),
        ("@other_bot", "@other_bot"),
    ]


def test_code_and_links_reach_the_agent_and_code_calls_nobody():
    code = {"type": "code", "offset": 0, "length": 8}
    link = {"type": "text_link", "offset": 9, "length": 4, "url": "https://example.com"}
    message = heard("@foo_bot docs", entities=[code, link])
    assert (message.text, message.mentions_bot) == ("`@foo_bot` [docs](https://example.com)", False)


def test_a_forwarded_message_is_a_quotation():
    message = heard("/stop @foo_bot", forward_origin={"sender_user_name": "@Lead"})
    assert message.text == "[Forwarded from Lead]\n> /stop @foo_bot" and not message.mentions_bot


def test_a_rich_message_is_read_though_it_has_no_text():
    def paragraph(*text):
        return {"type": "paragraph", "text": list(text)}

    link = {"type": "url", "text": {"type": "bold", "text": "this"}, "url": "https://a.example"}
    photo = [{"file_id": "p", "width": 1, "height": 1}]
    blocks = [
        paragraph({"type": "mention", "text": "@foo_bot"}, " see ", link),
        {"type": "list", "items": [{"label": "1.", "blocks": [paragraph("one")]}]},
        {"type": "table", "cells": [[{"text": "a"}, {"text": "b"}]]},
        {"type": "blockquote", "blocks": [paragraph("/stop")]},
        {"type": "pre", "language": "py", "text": "x = 1"},
        {"type": "photo", "photo": photo, "caption": {"text": "chart"}},
    ]
    message = heard(None, rich_message={"blocks": blocks})
    assert message.text == (
        "@foo_bot see [this](https://a.example)\n1. one\na | b\n> /stop\n```py\nx = 1\n```\nchart"
    )
    assert message.mentions_bot and [each.ref for each in message.attachments] == ["p"]


def test_an_anonymous_admin_is_the_group_not_a_bot():
    stand_in = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
    message = heard("hi", **{"from": stand_in}, sender_chat={"id": -100777, "title": "Team"})
    assert message.sender == Sender("-100777", "Team")


def test_joining_leaving_and_moving_are_changes_and_a_promotion_is_none():
    def change(old, new, kind="group"):
        members = {"old_chat_member": {"status": old}, "new_chat_member": {"status": new}}
        return {"my_chat_member": {"chat": {"id": -5, "type": kind}, "from": ANN} | members}

    steps = [("left", "member"), ("member", "administrator"), ("administrator", "kicked")]
    steps.append(("left", "administrator", "channel"))  # whose subscribers want no greeting
    news = read([change(*step) for step in steps], "main", ME)
    assert [(each.what, each.by.id) for each in news] == [("joined", "501"), ("left", "501")]
    moved = heard("", migrate_from_chat_id=-5)
    assert (moved.what, moved.address.chat, moved.moved_to) == ("moved", "-5", "-100777")


@pytest.mark.parametrize(
    ("wrong", "remedy"),
    [
        ({"mode": "webhook"}, "needs `secret`"),
        ({"mode": "webhook", "secret": "a b"}, "letters, digits"),
        ({"proxy": "ftp://127.0.0.1:1080"}, "write a proxy as"),
    ],
)
def test_wrong_settings_name_the_remedy(wrong, remedy):
    with pytest.raises(ValidationError, match=remedy):
        Settings.model_validate({"token": "1:a"} | wrong)


def test_formatting_becomes_entities_counted_in_utf16():
    text = "# 😀\n\n- **b** [l](https://a.example)\n\n> q\n\n```py\nx\n```\n\n|a|中|\n|-|-|\n|1|2|"
    written, entities = formatted(render(Outbound(GROUP, text, "PM"))[0])
    assert written == "PM\n😀\n\n• b l\n\nq\n\nx\n\na | 中\n--+---\n1 | 2"
    assert [(each["type"], each["offset"], each["length"]) for each in entities] == [
        *[("bold", 0, 2), ("bold", 3, 2), ("bold", 9, 1), ("text_link", 11, 1)],
        *[("blockquote", 14, 1), ("pre", 17, 1), ("pre", 20, 18)],
    ]


def test_a_link_that_telegram_would_refuse_is_spelled_out():
    (part,) = render(Outbound(GROUP, "**Up** at http://localhost:3000, [docs](http://wiki/a)"))
    written, entities = formatted(part)
    assert written == "Up at http://localhost:3000, docs (http://wiki/a)"
    assert [each["type"] for each in entities] == ["bold"]


def test_a_split_never_lands_inside_markup():
    parts = render(Outbound(GROUP, "**" + "bold 😀 " * 1000 + "end**"))
    assert len(parts) == 2
    for written, entities in (formatted(part) for part in parts):
        assert entities == [{"type": "bold", "offset": 0, "length": units(written)}]


@settings(max_examples=40)
@given(documents())
def test_any_markdown_is_within_telegrams_limits_and_loses_no_word(text):
    parts = render(Outbound(GROUP, text, "PM", (Mention("@Ann", "501"),)))
    rich, bare = list(map(formatted, parts)), list(map(plain, parts))
    for written, entities in rich:
        assert len(entities) <= 100
        assert set(notified_by(written, entities)) <= {"501"}
    assert not any(notified_by(each, []) for each in bare)
    assert words(" ".join(written for written, _ in rich)) == words(text)
    assert words(" ".join(bare)) == words(text)
