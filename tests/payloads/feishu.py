"""Feishu's events, written out in full, apart from the simulator's way of building them."""

import json

CHAT, SENDER = "oc_kitchen", "ou_wen"


def handshake(token):
    return {"type": "url_verification", "challenge": "say-this-back", "token": token}


def group_text(text, token, message_id="om_1", mentioned=None):
    """`mentioned` is the open id of a bot whose mention comes before the text."""
    message = {
        "message_id": message_id,
        "chat_id": CHAT,
        "chat_type": "group",
        "message_type": "text",
        "content": json.dumps({"text": f"@_user_1 {text}" if mentioned else text}),
        "create_time": "1767225600000",
        "update_time": "1767225600000",
    }
    if mentioned:
        who = {"key": "@_user_1", "name": "bot", "id": _ids(mentioned), "tenant_key": "acme"}
        message["mentions"] = [who]
    header = {
        "event_type": "im.message.receive_v1",
        "event_id": f"event-of-{message_id}",
        "create_time": "1767225600250",
        "app_id": "cli_kitchen",
        "tenant_key": "acme",
        "token": token,
    }
    sender = {"sender_type": "user", "sender_id": _ids(SENDER), "tenant_key": "acme"}
    return {"schema": "2.0", "header": header, "event": {"sender": sender, "message": message}}


def _ids(open_id):
    return {"open_id": open_id, "union_id": f"on_{open_id}", "user_id": f"u_{open_id}"}
