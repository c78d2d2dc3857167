"""A Feishu tenant: its people, its apps, and the events that each app's scopes let it hear."""

import asyncio
import json
import time

from aiohttp import web

from tests.simulators.feishu_api import (
    CARDKIT,
    CHATS,
    CONTACTS,
    NAMES,
    REACT,
    READ,
    SEND,
    UPLOAD,
    FeishuApi,
)
from tests.simulators.feishu_push import App

DIRECT, MENTIONS = "im:message.p2p_msg:readonly", "im:message.group_at_msg:readonly"
MEMBERS = "im:chat.members:read"
EVERYTHING = "im:message.group_msg.include_bot:read"
MENTION_ONLY = frozenset(
    {DIRECT, MENTIONS, SEND, READ, CARDKIT, REACT, UPLOAD, CONTACTS, NAMES, CHATS, MEMBERS}
)


class FakeFeishu(FeishuApi):
    """Apps hear every group message, unless `account` is given `scopes=MENTION_ONLY`.

    For `mode="webhook"`, set `gateway_url` once the gateway is running.
    """

    channel, GROUP, ANN, BOB, EVE = "feishu", "oc_team", "on_ann", "on_bob", "on_eve"
    OTHER_BOT, THREAD, TENANT, SENDS_ONCE = "on_robot", "om_topic", "tenant-1", True

    def __init__(self):
        super().__init__()
        self._last, self._by_webhook = [], []
        self.scans = []  # what the next polls of a QR code's registration answer
        self.app.router.add_post("/oauth/v1/app/registration", self._registration)
        self.store(self.THREAD, self.GROUP, "text", '{"text": "A topic"}', self.ANN, self.THREAD)

    async def __aexit__(self, *details):
        if self.pusher.http:
            await self.pusher.http.close()
        await super().__aexit__(*details)

    def account(self, bot="main", scopes=MENTION_ONLY | {EVERYTHING}, **settings):
        app = self.apps.setdefault(bot, App(bot, f"cli_{bot}", f"ou_bot-{bot}", set(scopes)))
        made = {"app_id": app.id, "app_secret": app.secret, "base_url": self.url}
        if settings.get("mode") == "webhook":
            self._by_webhook.append(bot)
            made |= {"encrypt_key": app.encrypt_key, "verification_token": app.verification_token}
        return made | {"streaming": False} | settings

    def _point_webhooks_at(self, url):
        for bot in self._by_webhook:
            self.apps[bot].webhook_url = f"{url}/channels/feishu/{bot}"

    gateway_url = property(fset=_point_webhooks_at)

    async def say(self, text, *, at=(), **where):
        placeholders = "".join(f"@_user_{number + 1} " for number in range(len(at)))
        return await self.share("text", {"text": placeholders + text}, at=at, **where)

    async def share(self, kind, content, **where):
        """`say`, for a message of any type."""
        message_id, self._last = self.copies(kind, content, **where)
        await self.redeliver()
        return message_id

    def copies(
        self, kind, content, *, user=None, chat=None, bot="main", at=(), reply_to=None, thread=""
    ):
        """A new message's id, and the event for each app that hears it. Nothing is delivered."""
        user, message_id = user or self.ANN, self.new_id("om")
        chat, raw = chat or self.direct_chat(user, bot), json.dumps(content)
        direct, is_bot = chat.startswith("oc_p2p"), user == self.OTHER_BOT
        self.store(message_id, chat, kind, raw, user, thread)
        message = {
            "message_id": message_id,
            "chat_id": chat,
            "chat_type": "p2p" if direct else "group",
            "message_type": kind,
            "content": raw,
            "create_time": str(int(time.time() * 1000)),
        }
        if parent := thread or getattr(reply_to, "id", reply_to):
            message |= {"root_id": parent, "parent_id": parent}
        if thread and chat not in self.modes:  # a topic group's events may lack it
            message["thread_id"] = f"omt_{thread[3:]}"
        hearers = [self.apps[bot]] if direct else self._hearers(chat, at, is_bot)
        return message_id, [
            self._received(app, message | self._mentions(app, at), user, is_bot) for app in hearers
        ]

    async def redeliver(self):
        await self.deliver(self._last)

    async def deliver(self, copies):
        await asyncio.gather(*(self.pusher.deliver(app, event) for app, event in copies))

    async def recall(self, message_id):
        (message := self.messages[message_id])["deleted"] = True
        event = {"message_id": message_id, "chat_id": message["chat_id"]}
        event |= {"recall_time": str(int(time.time() * 1000)), "recall_type": "message_owner"}
        kind = "im.message.recalled_v1"
        await self.deliver([(app, self.envelope(app, kind, event)) for app in self.apps.values()])

    async def echo(self, post):
        """Feishu never gives a bot its own post, only the other bots."""
        message = {"message_id": post.id, "chat_id": post.chat, "chat_type": "group"}
        message |= {"message_type": "text", "content": json.dumps({"text": post.text})}
        others = [app for app in self._hearers(post.chat, (), True) if app.name != post.bot]
        await self.deliver([self._received(a, message, f"on_bot{post.bot}", True) for a in others])

    async def press(self, post, label, *, user=None, frame_type="card"):
        app = self.apps[post.bot]
        event = {
            "operator": self._ids(app, user or self.ANN),
            "token": self.new_id("c"),
            "action": {"tag": "button", "value": post.buttons[label]},
            "context": {"open_message_id": post.id, "open_chat_id": post.chat},
        }
        envelope = self.envelope(app, "card.action.trigger", event)
        return await self.pusher.deliver(app, envelope, frame_type)

    async def add_bot(self, chat, bot="main", user=None):
        self.removed.discard((bot, chat))
        await self._membership("added", chat, self.apps[bot], user)

    async def remove_bot(self, chat, bot="main", user=None):
        self.removed.add((bot, chat))
        await self._membership("deleted", chat, self.apps[bot], user)

    async def leave(self, user, chat):
        for app in self.apps.values():
            event = {"chat_id": chat, "users": [{"name": "", "user_id": self._ids(app, user)}]}
            kind = "im.chat.member.user.deleted_v1"
            await self.pusher.deliver(app, self.envelope(app, kind, event))

    async def disconnect(self):
        for app in self.apps.values():
            while app.sockets:
                app.sockets.pop()[1].abort()

    def resource(self, prefix, data):
        """The key of something that a person uploaded: `prefix` is "img" or "file"."""
        self.resources[key := self.new_id(prefix)] = ("", data)
        return key

    def envelope(self, app, kind, event):
        header = {"event_id": self.new_id("ev"), "event_type": kind, "app_id": app.id}
        header |= {"token": app.verification_token, "tenant_key": self.TENANT}
        return {"schema": "2.0", "header": header, "event": event}

    def scan(self, bot="main", user=None, **settings):
        """Someone will scan the next QR code, which makes this app."""
        made = self.account(bot, **settings)
        who = {"open_id": self.open_id(user or self.ANN, bot), "tenant_brand": "feishu"}
        done = {"client_id": made["app_id"], "client_secret": made["app_secret"], "user_info": who}
        self.scans += [{"error": "authorization_pending"}, done]

    async def _registration(self, request):
        action = (await request.post())["action"]
        if action == "init":
            return web.json_response({"supported_auth_methods": ["client_secret"]})
        if action == "begin":
            page = {"verification_uri_complete": f"{self.url}/page/launcher?user_code=ABCD"}
            return web.json_response(page | {"device_code": "d", "interval": 0, "expires_in": 600})
        answer = self.scans.pop(0) if self.scans else {"error": "expired_token"}
        return web.json_response(answer, status=400 if "error" in answer else 200)

    async def _membership(self, what, chat, app, user):
        event = {"chat_id": chat, "operator_id": self._ids(app, user or self.ANN)}
        await self.pusher.deliver(app, self.envelope(app, f"im.chat.member.bot.{what}_v1", event))

    def _hearers(self, chat, at, is_bot):
        return [
            app
            for app in self.apps.values()
            if (app.name, chat) not in self.removed and app.name not in self.revoked
            if EVERYTHING in app.scopes or (app.name in at and not is_bot)
        ]

    def _ids(self, app, user):
        return {"open_id": self.open_id(user, app.name), "union_id": user}

    def _received(self, app, message, user, is_bot):
        sender = {"sender_id": self._ids(app, user), "sender_type": "bot" if is_bot else "user"}
        event = {"sender": sender | {"tenant_key": self.TENANT}, "message": message}
        return app, self.envelope(app, "im.message.receive_v1", event)

    def _mentions(self, app, at):
        """Another app's bot, too, has an open id of its own for each app."""
        entries = []
        for number, name in enumerate(at, 1):
            ids = self._ids(app, f"on_bot{name}")
            ids |= {"open_id": app.open_id} if name == app.name else {}
            entries.append({"key": f"@_user_{number}", "id": ids, "name": f"{name}_bot"})
        return {"mentions": entries} if entries else {}
