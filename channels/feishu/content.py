"""Reads a message's `content`, of any type, as text and attachments."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from crewgate.json_reader import read_json
from crewgate.message import Attachment, Mention

_PLACEHOLDER = re.compile(r"@_(?:user_\d+|all)")
_EVERYONE = Mention("@all", "all")


class MessageContent:
    """`mentions` is the message's list of them, from an event or from the REST API."""

    def __init__(
        self, message_id: str, kind: str, raw: str, mentions: Sequence[Mapping[str, Any]] | None
    ) -> None:
        self._id = message_id
        self.attachments: list[Attachment] = []
        named = {each["key"]: _mention(each) for each in mentions or ()}
        self.mentions = list(named.values())
        named["@_all"] = _EVERYONE
        text = self._read(kind, _object(raw))
        text = _PLACEHOLDER.sub(lambda at: named[at[0]].label if at[0] in named else at[0], text)
        self.text = text.strip().encode(errors="replace").decode()  # half an emoji cannot be stored

    def _read(self, kind: str, body: Mapping[str, Any]) -> str:
        match kind:
            case "text":
                return str(body.get("text", ""))
            case "post":
                return self._post(body)
            case "interactive":
                for key in _card_pictures(body):
                    self._attach("image", key)
                return "\n".join(_card_texts(body))
            case "location":
                return "[location] " + " ".join(map(str, body.values()))
            case "image":
                self._attach("image", body.get("image_key"))
            case "file" | "media":
                self._attach("file", body.get("file_key"), body.get("file_name"))
            case "audio":
                self._attach("voice", body.get("file_key"), "voice.ogg", "audio/ogg")
            case "merge_forward":
                self.attachments.append(Attachment("forward", self._id))
            case _:
                self.attachments.append(Attachment("other", self._id, kind))
        return ""

    def _post(self, body: Mapping[str, Any]) -> str:
        files = body.get("files")
        if "content" not in body:  # wrapped in a locale
            body = next((each for each in body.values() if isinstance(each, dict)), body)
        rows = body.get("content") or body.get("content_v2") or ()
        lines = ["".join(map(self._element, row)) for row in rows]
        for file in files or body.get("files") or ():
            if file.get("is_folder"):
                self.attachments.append(Attachment("other", self._id, "folder"))
            else:
                self._attach("file", file.get("file_key"), file.get("file_name"))
        return "\n".join([body.get("title") or "", *lines])

    def _element(self, element: Mapping[str, Any]) -> str:
        text = str(element.get("text") or "")
        match element.get("tag"):
            case "a":
                link = element.get("href", "")
                return text if link in ("", text) else f"[{text}]({link})"
            case "at":
                who = str(element.get("user_id", ""))
                if _PLACEHOLDER.fullmatch(who):
                    return who
                if who == "all":
                    return "@_all"
                # Beside an embedded document, the message's own list of mentions may be empty.
                label = f"@{element.get('user_name') or who}"
                mention = next((m for m in self.mentions if m.id == who), Mention(label, who))
                if mention not in self.mentions:
                    self.mentions.append(mention)
                return mention.label
            case "code_block":
                return f"```{(element.get('language') or '').lower()}\n{text.rstrip()}\n```"
            case "emotion":
                return f"[{element.get('emoji_type', '')}]"
            case "hr":
                return "---"
            case "img":
                self._attach("image", element.get("image_key"))
            case "media" | "file":
                self._attach("file", element.get("file_key"), element.get("file_name"))
        return text

    def _attach(
        self,
        kind: Literal["image", "file", "voice"],
        key: str | None,
        name: str | None = None,
        media_type: str = "",
    ) -> None:
        ref = f"{self._id}/{key}"
        if key and all(each.ref != ref for each in self.attachments):
            self.attachments.append(Attachment(kind, ref, name or "", media_type))


def _object(raw: str) -> Mapping[str, Any]:
    try:
        value = read_json(raw, prune=True)
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"text": raw}


def _mention(entry: Mapping[str, Any]) -> Mention:
    ids = entry.get("id") or ""
    open_id = ids if isinstance(ids, str) else ids.get("open_id") or ""
    return Mention(f"@{entry.get('name') or open_id}", open_id)


def _card_pictures(node: Any) -> Iterator[str | None]:
    if isinstance(node, dict) and node.get("tag") == "img":
        yield node.get("img_key") or node.get("image_key")
    elif isinstance(node, dict | list):
        for each in node.values() if isinstance(node, dict) else node:
            yield from _card_pictures(each)


def _card_texts(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for each in node:
            yield from _card_texts(each)
    elif isinstance(node, dict):
        for key, value in sorted(node.items(), key=lambda item: item[0] not in ("header", "title")):
            if key in ("title", "content", "text") and isinstance(value, str):
                yield value
            elif key not in ("config", "behaviors", "value"):
                yield from _card_texts(value)
