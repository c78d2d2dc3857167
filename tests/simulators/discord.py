"""Discord's HTTP API and Gateway, for one bot in one server."""

import json
import re
import time

from aiohttp import web

from tests.simulators.platform import Platform, Posted
from tests.support.wire import until

MESSAGE_CONTENT = 1 << 15
VIEW_CHANNEL, READ_HISTORY = 1 << 10, 1 << 16
EPOCH_MS = 1420070400000


class Refusal(Exception):
    def __init__(self, status, code, message):
        self.status, self.body = status, {"code": code, "message": message}


class FakeDiscord(Platform):
    channel, GROUP, ANN, BOB, EVE = "discord", "777", "501", "502", "503"
    NAMES = {ANN: "Ann", BOB: "Bob", EVE: "Eve"}
    OTHER_BOT, THREAD, ME, GUILD, OWN_ROLE = "800", "778", "900", "70", "71"
    TOKEN = "simulated.bot.token"
    SENDS_ONCE = True  # but not through a webhook

    def __init__(self):
        super().__init__()
        self.may_manage_webhooks = self.may_read_content = True
        self.webhooks, self.typing = {}, []  # by channel; channels
        self.socket = self.session = None
        self.sessions = self.handled = 0
        self._events, self._nonces, self._answered, self._files = [], {}, set(), {}
        self._said, self.threads_are = [], "active"
        self.left, self.overwrites, self.in_private_thread = set(), [], None
        self._last_id = self._last_awaited = self.pages = 0
        self.app.router.add_route("*", "/api/v10/{path:.*}", self._handle)
        self.app.router.add_get("/attachments/{name}", self._download)
        self.app.router.add_get("/gateway", self._connect)

    def account(self, bot="main", **settings):
        return {"token": self.TOKEN, "base_url": self.url, "streaming": False} | settings

    def direct_chat(self, user, bot="main"):
        return f"6{user}"

    async def say(
        self,
        text,
        *,
        user=None,
        chat=None,
        bot="main",
        at=(),
        reply_to=None,
        thread="",
        roles=(),
        **more,
    ):
        user = user or self.ANN
        self.left.discard(user)
        message = {"id": self._snowflake(), "type": 0, "author": self._user(user)}
        message |= {"content": f"<@{self.ME}> " * len(at) + text}
        message |= {"channel_id": thread or chat or self.direct_chat(user)}
        message |= {"guild_id": self.GUILD, "member": {"roles": list(roles)}} if chat else {}
        message |= {"type": 19, "message_reference": {"message_id": reply_to}} if reply_to else {}
        self._last = message | more
        self._said.append(self._last)
        if not self.drops_events:
            await self.redeliver()
        return message["id"]

    async def leave(self, user, chat):
        self.left.add(user)  # only a bot with a privileged intent is told

    def document(self, name, data, media_type="text/plain"):
        self._files[name] = data
        file = {"filename": name, "content_type": media_type, "size": len(data)}
        return {"attachments": [file | {"url": f"{self.url}/attachments/{name}"}]}

    async def press(self, post, label, *, user=None):
        press = {"id": self._snowflake(), "token": "t", "type": 3, "message": {"id": post.id}}
        press |= {
            "channel_id": post.thread or post.chat,
            "data": {"custom_id": post.buttons[label]},
        }
        presser = {"user": self._user(user or self.ANN)}
        press |= {"guild_id": self.GUILD, "member": presser} if post.chat == self.GROUP else presser
        await self.dispatch("INTERACTION_CREATE", press)
        await until(lambda: press["id"] in self._answered)

    async def redeliver(self):
        await self.dispatch("MESSAGE_CREATE", self._last)

    async def echo(self, post):
        message = {"id": post.id, "type": 0, "channel_id": post.chat, "guild_id": self.GUILD}
        author = {"author": {"id": "1", "username": "PM", "bot": True}, "webhook_id": "1"}
        author["application_id"] = self.ME
        await self.dispatch("MESSAGE_CREATE", message | author | {"content": post.raw["content"]})

    async def disconnect(self):
        await until(lambda: self.socket is not None)
        socket, self.socket = self.socket, None
        await socket.close(code=4000)

    async def dispatch(self, name, data):
        """Nothing is acknowledged here, so this asks for heartbeats until one has its number."""
        await until(lambda: self.session)
        event = self._numbered(name, data)
        if self.socket is not None:
            await self.socket.send_json(event)

        async def handled():
            is_last = event["s"] >= self._last_awaited  # one asks for a whole burst
            if is_last and self.socket is not None and not self.socket.closed:
                await self.socket.send_json({"op": 1, "d": None})
            return self.handled >= event["s"]

        self._last_awaited = event["s"]
        await until(handled)

    def _snowflake(self):
        self._last_id = max(self._last_id, int(time.time() * 1000 - EPOCH_MS) << 22) + 1
        return str(self._last_id)

    def _numbered(self, name, data):
        self._events.append({"op": 0, "t": name, "s": len(self._events) + 1, "d": data})
        return self._events[-1]

    def _user(self, user):
        is_bot = user in (self.ME, self.OTHER_BOT)
        return {"id": user, "username": self.NAMES.get(user, "bot"), "bot": is_bot}

    async def _download(self, request):
        return web.Response(body=self._files[request.match_info["name"]])

    async def _connect(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})
        try:
            while (frame := await socket.receive()).type is web.WSMsgType.TEXT:
                await self._hear(socket, frame.json()["op"], frame.json()["d"])
            if frame.type is web.WSMsgType.CLOSE and frame.data in (1000, 1001):
                self.session = None
        finally:
            self.socket = None if self.socket is socket else self.socket
        return socket

    async def _hear(self, socket, op, data):
        if op == 1:
            self.handled = data or 0
            return await socket.send_json({"op": 11})
        if data["token"] != self.TOKEN or self.revoked:
            return await socket.close(code=4004)
        if op == 2 and data["intents"] & MESSAGE_CONTENT and not self.may_read_content:
            return await socket.close(code=4014)
        if op == 6 and data["session_id"] != self.session:
            return await socket.send_json({"op": 9, "d": False})
        if op == 2:
            self.sessions += 1
            self.session, self._events, self.handled = f"s{self.sessions}", [], 0
            url = f"ws{self.url[4:]}/gateway"
            self._numbered("READY", {"session_id": self.session, "resume_gateway_url": url})
        else:
            self._numbered("RESUMED", None)
        self.socket = socket
        for event in self._events[data.get("seq", 0) :]:
            await socket.send_json(event)
        return None

    async def _handle(self, request):
        path = request.match_info["path"].split("/")
        given = await request.json() if request.content_type == "application/json" else {}
        if request.content_type == "multipart/form-data":
            form = await request.post()
            file = form["files[0]"]
            given = json.loads(form["payload_json"]) | {
                "files": [(file.filename, file.file.read())]
            }
        sends = request.method == "POST" and (path[0] == "webhooks" or path[-1] == "messages")
        fault = self.next_fault() if sends else None
        if request.method == "GET" and path[-1] == "messages":
            self.pages += 1
            fault = "rate_limit" if self.history_is_limited and self.pages % 2 == 0 else None
            fault = "outage" if self.history_is_down else fault
        if fault == "rate_limit":
            return web.json_response({"retry_after": 0.2, "global": False}, status=429)
        if fault == "outage":
            return web.Response(status=503, text="upstream connect error")
        try:
            known = request.headers.get("Authorization") == f"Bot {self.TOKEN}" and not self.revoked
            if not known and path[0] not in ("webhooks", "interactions"):
                raise Refusal(401, 0, "401: Unauthorized")
            if path[0] == "channels" and ("main", path[1]) in self.removed:
                raise Refusal(403, 50001, "Missing Access")
            answer = self._answer([request.method, *path], given, request.query)
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.status)
        if fault == "lost_answer":
            request.transport.abort()
        return web.Response(status=204) if answer is None else web.json_response(answer)

    def _answer(self, route, given, query):
        match route:
            case ["GET", "users", "@me"]:
                return self._user(self.ME)
            case ["GET", "applications", "@me"]:
                return {"flags": self.may_read_content << 19}
            case ["GET", "gateway", "bot"]:
                return {"url": f"ws{self.url[4:]}/gateway"}
            case ["GET", "users", "@me", "guilds"]:
                return [{"id": self.GUILD}]
            case ["GET", "guilds", _, "channels"]:
                said = (m["id"] for m in self._said[::-1] if m["channel_id"] == self.GROUP)
                return [{"id": self.GROUP, "type": 0, "last_message_id": next(said, None)}]
            case ["GET", "guilds", _, "roles"]:
                return [{"id": self.OWN_ROLE, "tags": {"bot_id": self.ME}}, {"id": "72"}]
            case ["GET", _, _, "threads", listed, *_] if listed == self.threads_are:
                inside = [m["id"] for m in self._said if m["channel_id"] == self.THREAD]
                thread = {"id": self.THREAD, "type": 11, "parent_id": self.GROUP}
                return {"threads": [thread | {"last_message_id": last} for last in inside[-1:]]}
            case ["GET", "guilds", guild]:
                everyone = {"id": guild, "permissions": str(VIEW_CHANNEL | READ_HISTORY)}
                return {"owner_id": "1", "roles": [everyone, {"id": "72", "permissions": "0"}]}
            case ["GET", "guilds", _, "members", user] if user in self.left:
                raise Refusal(404, 10007, "Unknown Member")
            case ["GET", "channels", _, "thread-members", user] if user in self.in_private_thread:
                return {"user_id": user}
            case ["GET", "guilds", _, "members", user]:
                by_them = (m for m in reversed(self._said) if m["author"]["id"] == user)
                return next(m["member"] for m in by_them if "member" in m)
            case ["GET", "channels", channel, "messages"]:
                later = [
                    {key: value for key, value in m.items() if key not in ("guild_id", "member")}
                    for m in self._said
                    if m["channel_id"] == channel and int(m["id"]) > int(query["after"])
                ]
                return later[: int(query["limit"])][::-1]
            case ["GET", "channels", self.THREAD]:
                kind = 11 if self.in_private_thread is None else 12
                return {"id": self.THREAD, "type": kind, "parent_id": self.GROUP}
            case ["GET", "channels", channel]:
                found = {"id": channel, "type": 0, "parent_id": "5"}  # a category
                found |= {"guild_id": self.GUILD, "permission_overwrites": self.overwrites}
                return found | {"name": self.TITLE}
            case [_, "channels", _, "webhooks"] if not self.may_manage_webhooks:
                raise Refusal(403, 50013, "Missing Permissions")
            case ["GET", "channels", channel, "webhooks"]:
                return [self.webhooks[channel]] if channel in self.webhooks else []
            case ["POST", "channels", channel, "webhooks"]:
                made = {"id": self._snowflake(), "token": "hook", "user": self._user(self.ME)}
                self.webhooks[channel] = made
                return made
            case ["POST", "channels", channel, "messages"]:
                return self._post(channel, given)
            case ["POST", "webhooks", webhook, "hook"]:
                channel = next((c for c, w in self.webhooks.items() if w["id"] == webhook), None)
                if not channel:
                    raise Refusal(404, 10015, "Unknown Webhook")
                if re.search("discord|clyde", given["username"], re.IGNORECASE):
                    raise Refusal(400, 50035, "Invalid Form Body")
                posted = self._post(query.get("thread_id", channel), given)
                return posted if query.get("wait") == "true" else None
            case ["PATCH", by, *_, "messages", message]:
                post = next((p for p in self.posted if p.id == message), None)
                if not post or ("username" in post.raw) != (by == "webhooks"):
                    raise Refusal(404, 10008, "Unknown Message")
                vars(post).update(_content(post.raw | given), edits=post.edits + 1)
                return {"id": message}
            case ["POST", "channels", channel, "typing"]:
                return self.typing.append(channel)
            case ["POST", "interactions", interaction, _, "callback"]:
                return self._answered.add(interaction)
        raise Refusal(404, 0, "404: Not Found")

    def _post(self, channel, given):
        if len(nonce := given.get("nonce", "")) > 25:
            raise Refusal(400, 50035, "Invalid Form Body")
        if given.get("enforce_nonce") and nonce in self._nonces:
            return {"id": self._nonces[nonce]}
        chat, thread = (self.GROUP, channel) if channel == self.THREAD else (channel, "")
        post = Posted(self._snowflake(), "main", chat, thread=thread, **_content(given))
        self.posted.append(post)
        self._nonces[nonce] = post.id
        return {"id": post.id}


def _content(given):
    text, rows = (
        given.get("content", ""),
        [row["components"] for row in given.get("components", ())],
    )
    if not (text.strip() or given.get("files")):
        raise Refusal(400, 50006, "Cannot send an empty message")
    if len(text) > 2000 or len(rows) > 5 or any(len(row) > 5 for row in rows):
        raise Refusal(400, 50035, "Invalid Form Body")
    allowed = given.get("allowed_mentions", {"parse": ["everyone", "users", "roles"]})
    listed, parsed = list(map(str, allowed.get("users", ()))), allowed["parse"]
    notified = [u for u in re.findall(r"<@!?(\d+)>", text) if "users" in parsed or u in listed]
    notified += ["all"] * ("everyone" in parsed and bool(re.search("@everyone|@here", text)))
    notified += re.findall(r"<@&(\d+)>", text) if "roles" in parsed else []
    name = f"{given['username']}\n" if "username" in given else ""
    return {
        "text": name + re.sub(r"\\(\W|_)", r"\1", text),
        "mentions": notified,
        "buttons": {button["label"]: button["custom_id"] for row in rows for button in row},
        "reply_to": given.get("message_reference", {}).get("message_id", ""),
        "files": given.get("files", []),
        "raw": given,
    }
