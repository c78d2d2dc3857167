"""The Bot API's updates and errors."""

FORUM, TOPIC = -1009000000001, 12
_WEN = {"id": 640, "is_bot": False, "first_name": "Wen", "language_code": "zh-hans"}


def _message(number, chat=None, **content):
    chat = chat or {"id": _WEN["id"], "type": "private", "first_name": "Wen"}
    return {"message_id": number, "date": 1767225600, "from": _WEN, "chat": chat} | content


def _file(name, **more):
    return {"file_id": name, "file_unique_id": f"unique-{name}", "file_size": 2048} | more


def direct_updates():
    sizes = {"small": (90, 60), "large": (1200, 800), "middle": (600, 400)}  # in no order
    contents = {
        "text": {"text": "Good morning"},
        "command": {
            "text": "/status@foo_bot",
            "entities": [{"type": "bot_command", "offset": 0, "length": 15}],
        },
        "picture": {
            "caption": "the whiteboard",
            "photo": [_file(name, width=w, height=h) for name, (w, h) in sizes.items()],
        },
        "file": {"document": _file("plan", file_name="plan.pdf", thumb=None)},
        "recording": {"voice": _file("memo", duration=4, mime_type="audio/ogg")},
        "wave": {"sticker": _file("wave", type="regular", emoji="👋", width=512, height=512)},
    }
    keyboard = {"inline_keyboard": [[{"text": "Yes", "callback_data": "yes"}]]}
    bot = {"id": 9000, "is_bot": True, "first_name": "Foo", "username": "foo_bot"}
    card = _message(2, text="Go on?", reply_markup=keyboard) | {"from": bot}
    press = {"id": "77", "from": _WEN, "message": card, "chat_instance": "-5", "data": "yes"}
    bodies = {name: {"message": _message(1, **content)} for name, content in contents.items()}
    bodies["press"] = {"callback_query": press}
    bodies["edit"] = {"edited_message": _message(1, text="Good evening", edit_date=1767225660)}
    return {name: {"update_id": 1} | body for name, body in bodies.items()}


def forum_updates():
    """A message and a reply to it in the general topic, then the same in another topic."""
    forum = {"id": FORUM, "type": "supergroup", "title": "Kitchen", "is_forum": True}
    in_topic = {"message_thread_id": TOPIC, "is_topic_message": True}
    creation = _message(TOPIC, forum, forum_topic_created={"name": "Menu"}, **in_topic)
    general = _message(20, forum, text="Who cooks?")
    topical = _message(22, forum, text="Soup first", **in_topic)
    messages = [
        general,
        # A reply in the general topic has a thread's id too, but is in no topic.
        _message(21, forum, text="I do", message_thread_id=20, reply_to_message=general),
        topical | {"reply_to_message": creation},
        _message(23, forum, text="Then fish", reply_to_message=topical, **in_topic),
    ]
    return [{"update_id": each["message_id"], "message": each} for each in messages]


def error(code, description, **parameters):
    refusal = {"ok": False, "error_code": code, "description": description}
    return refusal | ({"parameters": parameters} if parameters else {})
