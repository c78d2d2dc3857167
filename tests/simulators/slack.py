"""Slack's Web API and Socket Mode, for one app."""

import html
import itertools
import json
import re
import time
from collections import Counter

from aiohttp import web

from tests.simulators.platform import Platform, Posted
from tests.support.wire import until

SCOPES = """chat:write chat:write.customize channels:history im:history users:read files:read
    files:write channels:read groups:read im:read mpim:read"""


class Refusal(Exception):
    pass


class FakeSlack(Platform):
    channel, GROUP, ANN, BOB, EVE = "slack", "C777", "U501", "U502", "U503"
    NAMES = {ANN: "Ann", BOB: "Bob", EVE: "Eve"}
    OTHER_BOT, THREAD, ME, TEAM = "B800", "1700000000.000001", "U900", "T1"
    BOT_TOKEN, APP_TOKEN = "xoxb-simulated", "xapp-simulated"

    def __init__(self):
        super().__init__()
        self.scopes, self.reactions, self.calls = SCOPES.split(), [], Counter()
        self.socket, self._unacknowledged, self._files = None, {}, {}
        self._said, self._clock = {}, 0
        self._ids = itertools.count(100)
        self.app.router.add_route("*", "/api/{method}", self._handle)
        self.app.router.add_route("*", "/files/{id}", self._transfer)
        self.app.router.add_get("/link", self._connect)

    def account(self, bot="main", **settings):
        tokens = {"bot_token": self.BOT_TOKEN, "app_token": self.APP_TOKEN}
        return tokens | {"base_url": self.url, "streaming": False} | settings

    def direct_chat(self, user, bot="main"):
        return f"D{user}"

    async def say(
        self, text, *, user=None, chat=None, bot="main", at=(), reply_to=None, thread="", **more
    ):
        user = user or self.ANN
        event = {"type": "message", "channel": chat or self.direct_chat(user), "ts": self._ts()}
        event["text"] = f"<@{self.ME}> " * len(at) + html.escape(text, quote=False)
        event["bot_id" if user == self.OTHER_BOT else "user"] = user
        event |= {"thread_ts": reply_to or thread} if reply_to or thread else {}
        if parent := self._said.get(reply_to or thread):
            event["parent_user_id"] = parent["user"]
        self._last = self._said[event["ts"]] = event | more
        if self.drops_events:
            return event["ts"]
        await self.redeliver()
        if at and chat:
            await self.event(self._last | {"type": "app_mention"})
        return event["ts"]

    def document(self, name, data, media_type="text/plain"):
        self._files[name] = data
        file = {"name": name, "mimetype": media_type, "size": len(data)}
        file["url_private_download"] = f"{self.url}/files/{name}"
        return {"subtype": "file_share", "files": [file]}

    async def press(self, post, label, *, user=None):
        message = {"ts": post.id} | ({"thread_ts": post.thread} if post.thread else {})
        press = {"type": "block_actions", "trigger_id": self._ts(), "message": message}
        press |= {"user": {"id": user or self.ANN}, "channel": {"id": post.chat}}
        press |= {"team": {"id": self.TEAM}, "actions": [{"value": post.buttons[label]}]}
        await self.push("interactive", press)

    async def leave(self, user, chat):
        await self.say("has left the channel", user=user, chat=chat, subtype="channel_leave")

    async def redeliver(self):
        await self.event(self._last)

    async def echo(self, post):
        event = {"type": "message", "subtype": "bot_message", "bot_id": "B900", "ts": post.id}
        await self.event(event | {"channel": post.chat, "text": post.raw["text"]})

    async def disconnect(self):
        await until(lambda: self.socket is not None)
        socket, self.socket = self.socket, None
        await socket.close(code=1011)

    async def event(self, event):
        payload = {"team_id": self.TEAM, "event_id": f"Ev{next(self._ids)}", "event": event}
        await self.push("events_api", payload)

    async def push(self, kind, payload):
        """An envelope that is not acknowledged comes again on the next connection."""
        envelope = {"envelope_id": (key := self._ts()), "type": kind, "payload": payload}
        self._unacknowledged[key] = envelope
        if self.socket is not None:
            await self.socket.send_json(envelope)
        await until(lambda: key not in self._unacknowledged)

    def _ts(self):
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        return f"{self._clock // 10**6}.{self._clock % 10**6:06}"

    async def _connect(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.socket = socket
        try:
            for message in [{"type": "hello"}, *self._unacknowledged.values()]:
                await socket.send_json(message)
            async for frame in socket:
                self._unacknowledged.pop(frame.json()["envelope_id"], None)
        finally:
            self.socket = None if self.socket is socket else self.socket
        return socket

    async def _transfer(self, request):
        if request.method == "POST":
            self._files[request.match_info["id"]] = await request.read()
            return web.Response(text="OK")
        assert request.headers["Authorization"] == f"Bearer {self.BOT_TOKEN}"
        return web.Response(body=self._files[request.match_info["id"]])

    async def _handle(self, request):
        method, is_json = request.match_info["method"], request.content_type == "application/json"
        given = dict(request.query) | (
            await request.json() if is_json else dict(await request.post())
        )
        self.calls[method] += 1
        fault = self.next_fault() if method == "chat.postMessage" else None
        if method == "conversations.history" and self.history_is_down:
            fault = "outage"
        elif method == "conversations.history" and self.history_is_limited:
            fault = None if self.calls[method] % 2 else "rate_limit"
        if fault == "rate_limit":
            refusal = {"ok": False, "error": "ratelimited"}
            return web.json_response(refusal, status=429, headers={"Retry-After": "1"})
        if fault == "outage":
            return web.Response(status=503, text="<html>away</html>", content_type="text/html")
        token = self.APP_TOKEN if method == "apps.connections.open" else self.BOT_TOKEN
        try:
            if self.revoked or request.headers.get("Authorization") != f"Bearer {token}":
                raise Refusal("invalid_auth")
            if ("main", given.get("channel")) in self.removed:
                raise Refusal("not_in_channel")
            answer = {"ok": True} | self._answer(method, given)
        except Refusal as refusal:
            answer = {"ok": False, "error": str(refusal)}
        if fault == "lost_answer":
            request.transport.abort()
        return web.json_response(answer, headers={"x-oauth-scopes": ",".join(self.scopes)})

    def _history(self, given):
        """Two to a page, and without `channel`. Replies are listed only under their thread."""
        chat = given["channel"]
        said = [m for m in self._said.values() if m["channel"] == chat]
        ours = {"type": "message", "bot_id": "B900"}
        said += [ours | {"ts": post.id} for post in self.posts(chat) if not post.thread]
        said.sort(key=lambda message: message["ts"])
        latest = {m["thread_ts"]: {"latest_reply": m["ts"]} for m in said if "thread_ts" in m}
        if thread := given.get("ts"):
            found = [m for m in said if thread in (m["ts"], m.get("thread_ts"))]
        else:
            found = [m | latest.get(m["ts"], {}) for m in said[::-1] if "thread_ts" not in m]
        end = int(given.get("cursor", 0)) + 2
        page = [{k: v for k, v in m.items() if k != "channel"} for m in found[end - 2 : end]]
        more = {"next_cursor": str(end) if found[end:] else ""}
        return {"messages": page, "response_metadata": more}

    def _answer(self, method, given):
        match method:
            case "auth.test":
                return {"user_id": self.ME, "user": "crew", "bot_id": "B900", "team_id": self.TEAM}
            case "apps.connections.open":
                return {"url": f"ws{self.url[4:]}/link"}
            case "users.info":
                return {
                    "user": {"real_name": self.NAMES.get(given["user"], "Someone"), "profile": {}}
                }
            case "conversations.info":
                return {"channel": {"id": given["channel"], "name": self.TITLE}}
            case "chat.postMessage":
                name = given.get("username") if "chat:write.customize" in self.scopes else None
                chat = re.sub("^U", "DU", given["channel"])
                where = {"chat": chat, "thread": given.get("thread_ts", "")}
                self.posted.append(Posted(self._ts(), "main", **where, **_content(given, name)))
                return {"ts": self.posted[-1].id}
            case "conversations.open":
                return {"channel": {"id": self.direct_chat(given["users"])}}
            case "users.conversations":
                chats = {message["channel"] for message in self._said.values()}
                return {"channels": [{"id": chat} for chat in sorted(chats)]}
            case "chat.update" if given["channel"].startswith("U"):
                raise Refusal("channel_not_found")
            case "chat.update" if len(given["text"].encode()) > 4000:
                raise Refusal("msg_too_long")
            case "chat.update":
                if not (post := next((p for p in self.posted if p.id == given["ts"]), None)):
                    raise Refusal("message_not_found")
                kept = post.raw | given  # blocks that are left out stay
                vars(post).update(_content(kept, kept.get("username")), edits=post.edits + 1)
            case "conversations.history" | "conversations.replies":
                return self._history(given)
            case "reactions.add" | "reactions.remove":
                self.reactions.append((method, given["timestamp"]))
            case "files.getUploadURLExternal":
                file = f"F{next(self._ids)}"
                return {"file_id": file, "upload_url": f"{self.url}/files/{file}"}
            case "files.completeUploadExternal":
                files = json.loads(given["files"])
                shared = [(file["title"], self._files[file["id"]]) for file in files]
                where = {"chat": given["channel_id"], "thread": given.get("thread_ts", "")}
                self.posted.append(Posted(self._ts(), "main", text="", files=shared, **where))
                return {"files": files}
            case _:
                raise Refusal("unknown_method")
        return {}


def _content(given, name):
    text, blocks = given["text"], given.get("blocks") or []
    sections = [block["text"] for block in blocks if block["type"] == "section"]
    if not text.strip():
        raise Refusal("no_text")
    if len(text) > 4000:
        raise Refusal("msg_too_long")
    buttons = [button for block in blocks for button in block.get("elements", ())]
    if len(buttons) > 25 or any(len(section["text"]) > 3000 for section in sections):
        raise Refusal("invalid_blocks")
    notified = [user or "all" for user in re.findall(r"<@(\w+)|<!", text)]
    if given.get("link_names") or not all(section.get("verbatim") for section in sections):
        notified += ["all"] * len(re.findall("@here|@channel|@everyone", text))
    return {
        "text": (f"{name}\n" if name else "") + html.unescape(text),
        "mentions": notified,
        "buttons": {button["text"]["text"]: button["value"] for button in buttons},
        "raw": given,
    }
