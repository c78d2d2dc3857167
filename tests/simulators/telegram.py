"""A Telegram Bot API server, with Telegram's limits and its words for refusing."""

import asyncio
import contextlib
import itertools
import math
import re
import time
from collections import Counter
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from tests.simulators.platform import Platform, Posted
from tests.support.wire import until

USERNAME = re.compile(r"(?<![\w@])@\w{4,32}\b", re.ASCII)


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.body = {"ok": False, "error_code": status, "description": description}
        self.body |= {"parameters": parameters} if parameters else {}


def bad_request(why, **parameters):
    return Refusal(400, f"Bad Request: {why}", **parameters)


def units(text):
    return len(text.encode("utf-16-le")) // 2


def notified_by(text, entities):
    """Checks a text as Telegram does, and returns whom it notifies."""
    if not text.strip():
        raise bad_request("message text is empty")
    if units(text) > 4096 or len(text.encode()) > 32 * 1024:
        raise bad_request("message is too long")
    notified, shielded = [], []
    for entity in entities[:100]:
        start, end = entity["offset"], entity["offset"] + entity["length"]
        try:
            text.encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le")
        except UnicodeError:
            raise bad_request("entity begins in a middle of a UTF-16 symbol") from None
        if not 0 <= start < end <= units(text):
            raise bad_request("can't parse entities: entity ends after the end of the text")
        if entity["type"] == "text_mention":
            notified.append(str(entity["user"]["id"]))
        if (url := entity.get("url")) and not re.match(r"tg://|https?://[^/.]+\.", url):
            raise bad_request(f"entity URL '{url}' is invalid: Wrong HTTP URL")
        notified += re.findall(r"^tg://user\?id=(\d+)", entity.get("url", ""))
        if entity["type"] in ("code", "pre", "text_link", "text_mention"):
            shielded.append(range(start, end))
    names = ((units(text[: name.start()]), name[0]) for name in USERNAME.finditer(text))
    return notified + [name for at, name in names if not any(at in each for each in shielded)]


@dataclass
class Bot:
    name: str
    id: int
    pending: list = field(default_factory=list)
    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    poll: web.Request | None = None  # the newest; an older one gets 409
    webhook: dict = field(default_factory=dict)
    menus: dict = field(default_factory=dict)  # by language code
    privacy: bool = False

    @property
    def user(self):
        names = {"first_name": self.name, "username": f"{self.name}_bot"}
        return {"id": self.id, "is_bot": True} | names


class FakeTelegram(Platform):
    channel, GROUP, ANN, BOB, EVE = "telegram", "-100777", "501", "502", "503"
    NAMES = {ANN: "Ann", BOB: "Bob", EVE: "Eve"}
    OTHER_BOT, THREAD = "8000", "33"
    BASIC_GROUP = "-555"  # where each bot has its own message numbers

    def __init__(self):
        super().__init__()
        self.bots = {}
        self.calls = Counter()
        self.drafts, self.typing = [], []  # (chat, text) and chats
        self.conflicts = 0
        self.flood = None  # (messages, seconds) for one bot in one chat; a group's is (20, 60)
        self._sent_at = {}
        self.refuses_entities = False
        self.titles = {}  # by group
        self.moved = {}  # old chat id -> new
        self._files, self._messages, self._answered = {}, {}, set()
        self._ids, self.update_ids = itertools.count(100), itertools.count(1)
        self.app.router.add_post(r"/bot{id:\d+}:{secret}/{method}", self._handle)
        self.app.router.add_get(r"/file/bot{token}/files/{id}", self._download)

    def account(self, bot="main", **settings):
        made = self.bots.setdefault(bot, Bot(bot, 9000 + len(self.bots)))
        return {"token": f"{made.id}:secret", "base_url": self.url, "streaming": False} | settings

    def direct_chat(self, user, bot="main"):
        return user

    async def say(
        self, text, *, user=None, chat=None, bot="main", at=(), reply_to=None, thread="", **more
    ):
        """`more` goes into the message as it is: `**telegram.photo(data)`, for one."""
        user, text = user or self.ANN, "".join(f"@{name}_bot " for name in at) + text
        message = self._message(chat or user, self._user(user), thread)
        if text:
            message["caption" if {"photo", "document", "voice"} & set(more) else "text"] = text
        if reply_to:
            message["reply_to_message"] = self._messages[str(getattr(reply_to, "id", reply_to))]
        message |= more
        self._last = ({"message": message}, self._bots_in(chat) if chat else [bot])
        await self.push(*self._last)
        return str(message["message_id"])

    def photo(self, data):
        return {
            "photo": [
                self._file(b"thumb", width=9, height=9),
                self._file(data, width=90, height=90),
            ]
        }

    def document(self, name, data, media_type="text/plain"):
        return {"document": self._file(data, file_name=name, mime_type=media_type)}

    def voice(self, data):
        return {"voice": self._file(data, duration=1, mime_type="audio/ogg")}

    async def press(self, post, label, *, user=None):
        press = {"id": str(next(self._ids)), "from": self._user(user or self.ANN)}
        press |= {"message": self._messages[post.id], "data": post.buttons[label]}
        await self.push({"callback_query": press | {"chat_instance": "1"}}, [post.bot])
        await until(lambda: press["id"] in self._answered)

    async def redeliver(self):
        await self.push(*self._last)

    async def echo(self, post):
        await self.push({"message": self._messages[post.id]}, self._bots_in(post.chat))

    async def disconnect(self):
        await until(lambda: all(bot.poll for bot in self.bots.values()))
        for bot in self.bots.values():
            bot.poll.transport.abort()

    async def set_member(self, chat, is_in, *, bot="main", by=None):
        """Someone (Ann) adds the bot to a group, or removes it."""
        (self.removed.discard if is_in else self.removed.add)((bot, chat))
        change = {"chat": self._chat(chat), "from": self._user(by or self.ANN), "date": 1}
        for when, inside in (("old", not is_in), ("new", is_in)):
            status = "member" if inside else "kicked"
            change[f"{when}_chat_member"] = {"user": self.bots[bot].user, "status": status}
        await self.push({"my_chat_member": change}, [bot])

    async def leave(self, user, chat):
        await self.say("", user=user, chat=chat, left_chat_member=self._user(user))

    async def upgrade(self, old, new="-100999"):
        """A basic group becomes a supergroup, whose id this returns."""
        self.moved[old] = new
        await self.say("", chat=old, migrate_to_chat_id=int(new))
        await self.say("", chat=new, migrate_from_chat_id=int(old))
        return new

    async def push(self, update, bots=("main",)):
        """Deliver any update, and return once each bot has acknowledged it."""
        await asyncio.gather(*(self._deliver(self.bots[name], update) for name in bots))

    async def _deliver(self, bot, update):
        update = self._as_seen_by(bot, update) | {"update_id": next(self.update_ids)}
        if bot.webhook:
            headers = {"X-Telegram-Bot-Api-Secret-Token": bot.webhook.get("secret_token", "")}
            call = aiohttp.request("POST", bot.webhook["url"], json=update, headers=headers)
            async with call as answer:
                assert answer.status == 200
            return
        bot.pending.append(update)
        bot.arrived.set()
        await until(lambda: update not in bot.pending)

    def _as_seen_by(self, bot, value):
        if not isinstance(value, dict):
            return value
        seen = {key: self._as_seen_by(bot, inner) for key, inner in value.items()}
        if "message_id" in seen and seen.get("chat") == self._chat(self.BASIC_GROUP):
            seen["message_id"] += self._shift(bot, self.BASIC_GROUP)
        return seen

    def _shift(self, bot, chat):
        return (bot.id - 9000) * 100_000 if chat == self.BASIC_GROUP else 0

    def _bots_in(self, chat):
        return [name for name in self.bots if (name, chat) not in self.removed]

    def _user(self, user):
        name = self.NAMES.get(user, user)
        return {"id": int(user), "is_bot": user == self.OTHER_BOT, "first_name": name}

    def _chat(self, chat):
        kind = "supergroup" if chat.startswith("-100") else "group" if int(chat) < 0 else "private"
        title = {} if kind == "private" else {"title": self.titles.get(chat, self.TITLE)}
        return {"id": int(chat), "type": kind} | title

    def _file(self, data, **more):
        self._files[file_id := f"file{next(self._ids)}"] = data
        return {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data)} | more

    def _message(self, chat, sender, thread=""):
        message = {"message_id": next(self._ids), "date": int(time.time())}
        message |= {"chat": self._chat(chat), "from": sender}
        if thread:
            created = message | {"message_id": int(thread), "forum_topic_created": {"name": "T"}}
            message |= {"message_thread_id": int(thread), "is_topic_message": True}
            message["reply_to_message"] = created
        self._messages[str(message["message_id"])] = message
        return message

    async def _download(self, request):
        return web.Response(body=self._files[request.match_info["id"]])

    async def _handle(self, request):
        token, method = request.match_info, request.match_info["method"]
        bot = next((each for each in self.bots.values() if each.id == int(token["id"])), None)
        self.calls[method] += 1
        is_json = request.content_type == "application/json"
        given = await request.json() if is_json else dict(await request.post())
        sends = method in ("sendMessage", "sendPhoto", "sendDocument")
        fault = self.next_fault() if sends else None
        try:
            if not bot or bot.name in self.revoked or token["secret"] != "secret":
                raise Refusal(401, "Unauthorized")
            if fault == "rate_limit":
                raise Refusal(429, "Too Many Requests: retry after 1", retry_after=1)
            if isinstance(fault, Refusal):
                raise fault
            if fault == "outage":
                return web.Response(status=503, text=f"<html>{request.path} is away</html>")
            if "chat_id" in given:
                self._check_place(bot, str(given["chat_id"]), given)
            if method == "getUpdates":
                result = await self._updates(bot, given, request)
            else:
                result = self._send(bot, given) if sends else self._answer(bot, method, given)
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.body["error_code"])
        if fault == "lost_answer":
            request.transport.abort()
        return web.json_response({"ok": True, "result": self._as_seen_by(bot, result)})

    def _check_place(self, bot, chat, given):
        if (bot.name, chat) in self.removed:
            raise Refusal(403, "Forbidden: bot was kicked from the supergroup chat")
        if new := self.moved.get(chat):
            why = "group chat was upgraded to a supergroup chat"
            raise bad_request(why, migrate_to_chat_id=int(new))
        if str(given.get("message_thread_id")) == "1":
            raise bad_request("message thread not found")

    async def _updates(self, bot, given, request):
        if bot.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        bot.pending[:] = [u for u in bot.pending if u["update_id"] >= given.get("offset", 0)]
        bot.arrived.set()  # ends an older poll
        bot.poll, bot.arrived = request, asyncio.Event()
        try:
            if not bot.pending:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(bot.arrived.wait(), given.get("timeout", 0))
            if bot.poll is not request:
                self.conflicts += 1
                raise Refusal(409, "Conflict: terminated by other getUpdates request")
        finally:
            bot.poll = None if bot.poll is request else bot.poll
        return bot.pending[:100]

    def _answer(self, bot, method, given):
        chat = str(given.get("chat_id"))
        match method:
            case "getMe":
                return bot.user | {"can_read_all_group_messages": not bot.privacy}
            case "getChatMember":
                return {"user": bot.user, "status": "member"}
            case "getWebhookInfo":
                return {"url": bot.webhook.get("url", ""), "pending_update_count": 0}
            case "setWebhook" | "deleteWebhook":
                bot.webhook = given
            case "setMyCommands":
                bot.menus[given.get("language_code", "")] = given["commands"]
            case "answerCallbackQuery":
                self._answered.add(given["callback_query_id"])
            case "sendChatAction":
                self.typing.append(chat)
            case "sendMessageDraft":
                if int(chat) < 0 or not given["draft_id"]:
                    raise bad_request("TEXTDRAFT_PEER_INVALID")
                self.drafts.append((chat, self._content(given)["text"]))
            case "editMessageText":
                return self._edit(bot, chat, given)
            case "getFile":
                if given["file_id"] not in self._files:
                    raise bad_request("wrong file_id or the file is temporarily unavailable")
                if len(self._files[given["file_id"]]) > 20 << 20:
                    raise bad_request("file is too big")
                return {"file_id": given["file_id"], "file_path": f"files/{given['file_id']}"}
            case _:
                raise Refusal(404, "Not Found")
        return True

    def _content(self, given):
        if self.refuses_entities and given.get("entities"):
            raise bad_request("can't parse entities")
        rows = given.get("reply_markup", {}).get("inline_keyboard", [])
        buttons = {key["text"]: key["callback_data"] for row in rows for key in row}
        if not all(1 <= len(data.encode()) <= 64 for data in buttons.values()):
            raise bad_request("BUTTON_DATA_INVALID")
        mentions = notified_by(given["text"], given.get("entities", []))
        return {"text": given["text"], "mentions": mentions, "buttons": buttons, "raw": given}

    def _send(self, bot, given):
        chat, thread = str(given["chat_id"]), str(given.get("message_thread_id", ""))
        self._check_flood(self._sent_at.setdefault((bot.name, chat), []))
        if file := given.get("photo") or given.get("document"):
            data = file.file.read()
            if not 0 < len(data) <= (10 if "photo" in given else 50) << 20:
                raise bad_request("file must be non-empty and within the limit")
            if "photo" in given and not data.startswith((b"\x89PNG", b"\xff\xd8")):
                raise bad_request("IMAGE_PROCESS_FAILED")
            content = {"text": "", "files": [(file.filename, data)], "raw": given}
        else:
            content = self._content(given)
        message = self._message(chat, bot.user, thread)
        message["text"] = content["text"]
        reply_to = given.get("reply_parameters", {}).get("message_id")
        content["reply_to"] = str(reply_to - self._shift(bot, chat)) if reply_to else ""
        self.posted.append(
            Posted(str(message["message_id"]), bot.name, chat, thread=thread, **content)
        )
        return message

    def _check_flood(self, times):
        most, seconds = self.flood or (1, 0)
        if (
            len(times) >= most
            and (wait := math.ceil(times[-most] + seconds - time.monotonic())) > 0
        ):
            raise Refusal(429, f"Too Many Requests: retry after {wait}", retry_after=wait)
        times.append(time.monotonic())

    def _edit(self, bot, chat, given):
        wanted = (str(given["message_id"] - self._shift(bot, chat)), bot.name)
        if not (post := next((p for p in self.posts(chat) if (p.id, p.bot) == wanted), None)):
            raise bad_request("message to edit not found")
        content, shown = self._content(given), ("text", "entities", "reply_markup")
        if all(given.get(key) == post.raw.get(key) for key in shown):
            raise bad_request("message is not modified")
        vars(post).update(content, edits=post.edits + 1)
        self._messages[post.id]["text"] = post.text
        return self._messages[post.id]
