"""Feishu's HTTP API, with its scopes, limits and error codes."""

import asyncio
import itertools
import json
import time
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import web

from tests.simulators.feishu_cards import Refusal, Seen, read_card, read_text
from tests.simulators.feishu_push import SERVICE, Pusher
from tests.simulators.platform import Platform, Posted

SEND, READ, CARDKIT = "im:message:send_as_bot", "im:message:readonly", "cardkit:card:write"
REACT, UPLOAD = "im:message.reactions:write_only", "im:resource"
CONTACTS, NAMES = "contact:contact.base:readonly", "contact:user.basic_profile:readonly"
CHATS = "im:chat:read"


@dataclass
class Entity:
    card: dict
    sequence: int = 0
    post: Posted | None = None

    @property
    def streaming(self):
        return self.card["config"].get("streaming_mode", False)


class FeishuApi(Platform):
    def __init__(self):
        super().__init__()
        self.apps, self.pusher = {}, Pusher()
        self.calls = []  # the metered ones, by handler
        self.user_scopes = set()  # those that apps may ask people for
        self.refused = []  # their codes
        self.refusals = defaultdict(list)  # by handler: `Refusal`s for its next calls
        self.sends_per_second = 5
        self.repeat_gets = "the id"  # or "no id" or "a refusal": a repeated uuid is undocumented
        self.tokens, self.token_life = {}, 7200
        self.messages = {}  # by id, as the REST API gives them
        self.modes = {}  # by chat: how it differs from an ordinary group
        self.chat_gate = None  # an event that looking a chat up waits for
        self.names_take = 0  # seconds, to look names up
        self.refuses_files_of_bundles = False  # as the docs say; users report that it gives them
        self.fails_on_bundles = False  # when they are read with whole cards
        self.resources, self.cards, self.reactions = {}, {}, {}
        self._uuids, self._sent_at = {}, defaultdict(list)
        self._numbers = itertools.count(1)
        add, message, card = self.app.router.add_route, "/im/v1/messages/{id}", "/cardkit/v1/cards"
        add("POST", "/open-apis/auth/v3/tenant_access_token/internal", self._token)
        add("POST", "/callback/ws/endpoint", self._endpoint)
        add("GET", "/ws", self._socket)
        for method, path, handler, scope in [
            ("GET", "/bot/v3/info", self._info, None),
            ("GET", "/application/v6/scopes", self._scopes, None),
            ("GET", "/contact/v3/users/{id}", self._user, CONTACTS),
            ("POST", "/contact/v3/users/basic_batch", self._names, NAMES),
            ("GET", "/im/v1/chats/{id}", self._chat, CHATS),
            ("POST", "/im/v1/messages", self._send, SEND),
            ("POST", f"{message}/reply", self._send, SEND),
            ("PATCH", message, self._patch, SEND),
            ("GET", message, self._read, READ),
            ("GET", f"{message}/resources/{{key}}", self._download, READ),
            ("POST", f"{message}/reactions", self._react, REACT),
            ("DELETE", f"{message}/reactions/{{key}}", self._unreact, REACT),
            ("POST", "/im/v1/{what:image|file}s", self._upload, UPLOAD),
            ("POST", card, self._create_card, CARDKIT),
            ("PUT", f"{card}/{{id}}", self._change_card, CARDKIT),
            ("PUT", f"{card}/{{id}}/elements/{{key}}/content", self._change_card, CARDKIT),
            ("PATCH", f"{card}/{{id}}/settings", self._change_card, CARDKIT),
        ]:
            add(method, f"/open-apis{path}", self._guarded(handler, scope))

    def new_id(self, prefix):
        return f"{prefix}_{next(self._numbers):08}"

    def open_id(self, user, bot="main"):
        """Each app has its own for everyone."""
        return f"ou_{user.partition('_')[2]}-{bot}"

    def direct_chat(self, user, bot="main"):
        return f"oc_p2p-{user[3:]}-{bot}"

    def _union_id(self, app, given):
        if given.startswith("ou_") and not given.endswith(f"-{app.name}"):
            raise Refusal(99992361, "open_id cross app")
        return "on_" + given[3:].removesuffix(f"-{app.name}")

    def _signed_in(self, app_id, secret):
        apps = (app for app in self.apps.values() if app.name not in self.revoked)
        return next((app for app in apps if (app.id, app.secret) == (app_id, secret)), None)

    async def _token(self, request):
        given = await request.json()
        if not (app := self._signed_in(given["app_id"], given["app_secret"])):
            return web.json_response({"code": 10014, "msg": "app secret invalid"})
        self.tokens[token := self.new_id("t")] = (app, time.time() + self.token_life)
        return web.json_response(
            {"code": 0, "tenant_access_token": token, "expire": self.token_life}
        )

    async def _endpoint(self, request):
        given = await request.json()
        if not (app := self._signed_in(given["AppID"], given["AppSecret"])):
            return web.json_response({"code": 1000040345, "msg": "app_id or app_secret is invalid"})
        url = f"ws{self.url[4:]}/ws?device_id=1&service_id={SERVICE}&ticket=hush&app={app.name}"
        return web.json_response(
            {"code": 0, "data": {"URL": url, "ClientConfig": self.pusher.config}}
        )

    async def _socket(self, request):
        return await self.pusher.serve(request, self.apps[request.query["app"]])

    def _guarded(self, handler, scope):
        name = handler.__name__.lstrip("_")

        async def handle(request):
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            app, expires = self.tokens.get(token, (None, 0))
            self.calls.append(name)
            try:
                if expires < time.time() or app.name in self.revoked:
                    raise Refusal(99991663 if token else 99991661, "Invalid access token")
                if scope and scope not in app.scopes:
                    raise Refusal(99991672, f"Access denied. One of these is required: [{scope}]")
                if self.refusals[name]:
                    raise self.refusals[name].pop(0)
                data = await handler(request, app)
            except Refusal as refusal:
                self.refused.append(refusal.code)
                body = {"code": refusal.code, "msg": refusal.message}
                return web.json_response(body, status=refusal.status, headers=refusal.headers)
            if isinstance(data, web.Response):
                return data
            return web.json_response({"code": 0, "msg": "success", "data": data or {}})

        return handle

    async def _info(self, request, app):
        bot = {"activate_status": 2, "app_name": f"{app.name}_bot", "open_id": app.open_id}
        return web.json_response({"code": 0, "msg": "ok", "bot": bot})

    async def _scopes(self, request, app):
        granted = {"grant_status": 1, "scope_type": "tenant"}
        for_people = [granted | {"scope_name": s, "scope_type": "user"} for s in self.user_scopes]
        return {"scopes": [granted | {"scope_name": scope} for scope in app.scopes] + for_people}

    async def _user(self, request, app):
        union_id = self._union_id(app, request.match_info["id"])
        return {"user": {"union_id": union_id, "open_id": self.open_id(union_id, app.name)}}

    async def _names(self, request, app):
        await asyncio.sleep(self.names_take)
        if not 1 <= len(ids := (await request.json())["user_ids"]) <= 10:
            raise Refusal(40001, "param is invalid")
        return {"users": [{"user_id": i, "name": i[3:].partition("-")[0].title()} for i in ids]}

    async def _chat(self, request, app):
        if self.chat_gate:
            await self.chat_gate.wait()
        ordinary = {"chat_mode": "group", "group_message_type": "chat", "external": False}
        return ordinary | {"name": self.TITLE} | self.modes.get(request.match_info["id"], {})

    async def _send(self, request, app):
        fault, given = self.next_fault(), await request.json()
        if fault == "outage":
            return web.Response(status=503, text="<html>Service Unavailable</html>")
        if fault == "rate_limit":
            raise Refusal(99991400, "frequency limit", 429, {"x-ogw-ratelimit-reset": "1"})
        chat, thread, reply_to = self._place(request, app, given)
        if (app.name, chat) in self.removed:
            raise Refusal(230002, "The bot can not be outside the group.")
        if len(once := given.get("uuid", "")) > 50:
            raise Refusal(230001, "uuid is too long")
        if not (post := self._uuids.get((app.name, once))):
            if len(await request.read()) > (150_000 if given["msg_type"] == "text" else 30_000):
                raise Refusal(230025, "The length of the message content reaches its limit.")
            post = Posted(self.new_id("om"), app.name, chat, "", thread, reply_to, raw=given)
            self._keep_pace(chat)
            self._fill(post, app, given["msg_type"], json.loads(given["content"]))
            self.posted.append(post)
            self._uuids[app.name, once or post.id] = post
            self.store(post.id, chat, given["msg_type"], given["content"], app.id, thread)
        elif self.repeat_gets == "a refusal":
            raise Refusal(230001, "duplicate uuid")
        elif self.repeat_gets == "no id":
            return {}
        if fault == "lost_answer":
            request.transport.abort()
        return {"message_id": post.id, "chat_id": chat}

    def store(self, message_id, chat, kind, content, sender, thread="", **more):
        head = {"message_id": message_id, "chat_id": chat, "msg_type": kind, "root_id": thread}
        self.messages[message_id] = head | {"body": {"content": content}, "sender": {"id": sender}}
        self.messages[message_id] |= more

    def _place(self, request, app, given):
        if target := request.match_info.get("id"):
            message = self._message(request)
            thread = message["root_id"] or (target if given.get("reply_in_thread") else "")
            return message["chat_id"], thread, target
        chat = given["receive_id"]
        wanted = {"ou_": "open_id", "on_": "union_id"}.get(chat[:3], "chat_id")
        if request.query["receive_id_type"] != wanted:
            raise Refusal(230001, "invalid receive_id")
        if wanted != "chat_id":
            chat = self.direct_chat(self._union_id(app, chat), app.name)
        return chat, "", ""

    def _message(self, request):
        if not (message := self.messages.get(request.match_info["id"])):
            raise Refusal(99992354, "not a valid open_message_id")
        if message.get("deleted"):
            raise Refusal(230011, "The message was withdrawn.")
        return message

    def _keep_pace(self, chat):
        now, times = time.monotonic(), self._sent_at[chat]
        times[:] = [each for each in times if now - each < 1]
        if len(times) >= self.sends_per_second:
            raise Refusal(230020, "This operation triggers the frequency limit.")
        times.append(now)

    def _fill(self, post, app, kind, content, notifies=True):
        if kind == "interactive" and content.get("type") == "card":
            entity = self.cards[content["data"]["card_id"]]
            if entity.post:
                raise Refusal(230099, "a card entity can be sent only once")
            entity.post, content = post, entity.card
        if kind in ("image", "file"):
            seen, post.files = Seen(), [self.resources[content[f"{kind}_key"]]]
        else:
            seen = read_text(content) if kind == "text" else read_card(content)
        bots = {each.open_id for each in self.apps.values()} | {"all"}
        try:
            who = [m if m in bots else self._union_id(app, m) for m in seen.mentions]
            assert kind == "text" or not any(m.startswith("on_") for m in seen.mentions)
        except (Refusal, AssertionError):
            if kind != "text":
                raise Refusal(
                    230099, "ErrCode: 100290; invalid user resource (at/person)"
                ) from None
            who = []
        post.text, post.buttons, post.raw["tags"] = seen.text, seen.buttons, seen.tags
        if notifies:
            post.mentions = who
        else:
            post.edits += 1

    async def _patch(self, request, app):
        message, content = self._message(request), (await request.json())["content"]
        if message["sender"]["id"] != app.id or message["msg_type"] != "interactive":
            raise Refusal(230001, "only the app's own cards can be updated")
        post = next(each for each in self.posted if each.id == message["message_id"])
        if any(entity.post is post for entity in self.cards.values()):
            return  # nothing says that this changes a card that was sent by its id
        self._fill(post, app, "interactive", json.loads(content), notifies=False)
        message["body"]["content"] = content

    def _with_forwarded(self, message):
        items = [message]
        for item in items:
            below = item["message_id"]
            items += [m for m in self.messages.values() if m.get("upper_message_id") == below]
        return items

    async def _read(self, request, app):
        items = self._with_forwarded(self._message(request))
        if request.query.get("card_msg_content_type") != "user_card_content":
            reduced = {"body": {"content": '{"title": "Upgrade to see this card"}'}}
            items = [m | reduced if m["msg_type"] == "interactive" else m for m in items]
        elif self.fails_on_bundles and items[0]["msg_type"] == "merge_forward":
            raise Refusal(2200, "Internal Error", 500)
        return {"items": items}

    async def _download(self, request, app):
        message, key = self._message(request), request.match_info["key"]
        if message.get("upper_message_id") or message["msg_type"] == "interactive":
            raise Refusal(234043, "Unsupported message type.")
        if message["msg_type"] == "merge_forward" and self.refuses_files_of_bundles:
            raise Refusal(234043, "Unsupported message type.")
        is_image = key.startswith("img")
        held = "".join(each["body"]["content"] for each in self._with_forwarded(message))
        if key not in held or is_image != (request.query["type"] == "image"):
            raise Refusal(234003, "File not in msg.")
        kind = "image/png" if is_image else "application/octet-stream"
        return web.Response(body=self.resources[key][1], content_type=kind)

    async def _upload(self, request, app):
        what, form = request.match_info["what"], await request.post()
        with form[what].file as file:
            data = file.read()
        if not data or len(data) > (10 if what == "image" else 30) << 20:
            raise Refusal(234006, "The file size exceed the max value.")
        if what == "image" and not data.startswith(b"\x89PNG"):
            raise Refusal(234011, "Can't regonnize the image format.")
        assert form[f"{what}_type"]
        key = self.new_id("img" if what == "image" else "file")
        self.resources[key] = (form.get("file_name") or form[what].filename, data)
        return {f"{what}_key": key}

    async def _react(self, request, app):
        message = self._message(request)["message_id"]
        self.reactions[key := self.new_id("re")] = message  # nothing says that a repeat is merged
        return {"reaction_id": key}

    async def _unreact(self, request, app):
        self.reactions.pop(request.match_info["key"], None)

    async def _create_card(self, request, app):
        read_card(card := json.loads((await request.json())["data"]))
        self.cards[key := self.new_id("card")] = Entity(card)
        return {"card_id": key}

    async def _change_card(self, request, app):
        entity, given = self.cards[request.match_info["id"]], await request.json()
        if not 0 < given["sequence"] < 2**31:
            raise Refusal(10002, "invalid request parameter")
        if given["sequence"] <= entity.sequence:
            raise Refusal(300317, "sequence number compare failed")
        entity.sequence = given["sequence"]
        if "settings" in given:
            entity.card["config"] |= json.loads(given["settings"])["config"]
            return
        if "card" in given:
            read_card(json.loads(given["card"]["data"]))
            entity.card = json.loads(given["card"]["data"])
        elif not entity.streaming:
            raise Refusal(300309, "streaming mode is closed")
        else:
            [element] = entity.card["body"]["elements"]
            assert element["element_id"] == request.match_info["key"]
            element["content"] = given["content"]
        if entity.post:
            self._fill(entity.post, app, "interactive", entity.card, notifies=False)
