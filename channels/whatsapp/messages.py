"""Parses WhatsApp's incoming messages, and renders outgoing posts."""

import mimetypes
from collections.abc import Sequence

from channels.http import Upload
from channels.incoming import Json, attachment_of, quote_forwarded
from channels.markdown_write import Plain, WordMarkup
from channels.parts import Part, characters, parts_of
from channels.whatsapp import WINDOW_CLOSED
from channels.whatsapp.client import OUTSIDE_WINDOW
from crewgate.message import Address, Attachment, Bounce, Inbound, Outbound, Sender
from crewgate.phrases import Language, Phrase, Reason

_TEXT, _BODY = 4096, 1024  # a message with buttons has the shorter
_MAX_ROWS = 10
_CHOOSE = Phrase("Choose", "请选择")


class _Markup(WordMarkup):
    """It has no escapes, and no markup that could notify anyone."""

    escape, link = Plain.escape, Plain.link


_MARKUP = _Markup()


def read(message: Json, contacts: Sequence[Json], account: str) -> Inbound | None:
    kind = message["type"]
    if kind in ("reaction", "system", "request_welcome") or "group_id" in message:
        return None
    content, sender = message.get(kind) or {}, _sender(message, contacts)
    text, attachments = "", []
    match kind:
        case "text":
            text = content["body"]
        case "interactive" if reply := content.get("button_reply") or content.get("list_reply"):
            text = reply["id"].partition(":")[2]
        case "button":
            text = content["text"]
        case "image" | "document" | "audio" | "video":
            text, media_type = content.get("caption", ""), content.get("mime_type", "")
            suffix = mimetypes.guess_extension(media_type.partition(";")[0]) or ""
            name = content.get("filename") or kind + (".ogg" if "ogg" in media_type else suffix)
            attachments = [attachment_of(content["id"], name, media_type, 0, voice=kind == "audio")]
        case _:
            attachments = [Attachment("other", "", kind)]
    context = message.get("context", {})
    if text and (context.get("forwarded") or context.get("frequently_forwarded")):
        text = quote_forwarded(text)
    return Inbound(
        Address("whatsapp", account, sender.id),
        message["id"],
        sender,
        text,
        reply_to=context.get("id", ""),
        attachments=tuple(attachments),
    )


def bounces(status: Json, account: str) -> list[Bounce]:
    """One bounce for each spelling of the chat's id. Only the one that the post used matches."""
    if status.get("status") != "failed":
        return []
    error = (status.get("errors") or [{}])[0]
    reason = Reason(
        f"WhatsApp: {error.get('title', 'not delivered')} ({error.get('code')})",
        f"WhatsApp：“{error.get('title', '未送达')}”（{error.get('code')}）",
    )
    reason = WINDOW_CLOSED if error.get("code") == OUTSIDE_WINDOW else reason
    chats = _ids(status.get("recipient_id"), status.get("recipient_user_id"))
    return [Bounce(Address("whatsapp", account, chat), status["id"], reason) for chat in chats]


def _ids(phone: str | None, user: str | None) -> list[str]:
    return list(filter(None, (phone, phone and f"+{phone}", user)))


def _sender(message: Json, contacts: Sequence[Json]) -> Sender:
    """By phone number, or by Meta's own id for someone who hides it."""
    phone, user = message.get("from"), message.get("from_user_id")
    known = (c for c in contacts if {c.get("wa_id"), c.get("user_id")} & ({phone, user} - {None}))
    contact = next(known, {})
    first, *others = _ids(phone, user or contact.get("user_id"))
    return Sender(first, contact.get("profile", {}).get("name", ""), tuple(others))


def render(post: Outbound) -> list[Part | Upload]:
    limit = characters(_BODY if post.buttons else _TEXT, _MARKUP)
    return parts_of(post, limit, most_buttons=_MAX_ROWS)


def content(part: Part, language: Language) -> tuple[str, Json]:
    """The message's type and body. Three short choices are buttons; more or longer, a list."""
    text = _MARKUP.write(part.blocks)
    choices = [(f"{n}:{each.command}", each.label) for n, each in enumerate(part.buttons)]
    if not choices:
        return "text", {"body": text, "preview_url": False}
    action: Json
    if len(choices) <= 3 and all(len(title) <= 20 for _, title in choices):
        buttons = [{"type": "reply", "reply": {"id": id, "title": title}} for id, title in choices]
        kind, action = "button", {"buttons": buttons}
    else:
        rows = [
            {"id": id, "title": title[:24]} | ({"description": title[:72]} if title[24:] else {})
            for id, title in choices
        ]
        kind, action = "list", {"button": _CHOOSE(language), "sections": [{"rows": rows}]}
    return "interactive", {"type": kind, "body": {"text": text}, "action": action}
