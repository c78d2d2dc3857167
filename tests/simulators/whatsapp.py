"""WhatsApp's Cloud API and its webhooks, for one business number. Set `gateway_url` first."""

import hashlib
import hmac
import itertools
import json
import time

import aiohttp
from aiohttp import web

from tests.simulators.platform import Platform, Posted
from tests.support.wire import until


def refusal(code, message, status=400):
    return web.json_response({"error": {"code": code, "message": message}}, status=status)


class FakeWhatsApp(Platform):
    channel, GROUP, ANN, BOB, EVE = "whatsapp", "", "15550501", "15550502", "15550503"
    NUMBER, TOKEN, SECRET, VERIFY = "4242", "simulated-token", "simulated-secret", "simulated-word"

    def __init__(self):
        super().__init__()
        self.gateway_url, self.typing = "", []
        self._heard, self._files, self._ids = set(), {}, itertools.count(100)
        self.app.router.add_post(f"/{{version}}/{self.NUMBER}/messages", self._send)
        self.app.router.add_post(f"/{{version}}/{self.NUMBER}/media", self._upload)
        self.app.router.add_get("/{version}/{id}", self._get)

    def account(self, bot="main", **settings):
        secrets = {"token": self.TOKEN, "app_secret": self.SECRET, "verify_token": self.VERIFY}
        place = {"phone_number_id": self.NUMBER, "base_url": self.url, "streaming": False}
        return secrets | place | settings

    def direct_chat(self, user, bot="main"):
        return user

    async def say(self, text, *, user=None, chat=None, reply_to=None, **more):
        self._heard.add(user := user or self.ANN)
        by_phone = user.isdecimal()
        message = {"id": f"wamid.{next(self._ids)}", "timestamp": str(int(time.time()))}
        message |= {"from" if by_phone else "from_user_id": user}
        message |= {"context": {"id": reply_to}} if reply_to else {}
        message |= more if "type" in more else {"type": "text", "text": {"body": text}} | more
        contact = {"wa_id" if by_phone else "user_id": user, "profile": {"name": "Someone"}}
        self._last = {"messages": [message], "contacts": [contact]}
        await self.redeliver()
        return message["id"]

    def document(self, name, data, media_type="text/plain"):
        self._files[media := f"m{next(self._ids)}"] = data
        return {
            "type": "document",
            "document": {"id": media, "filename": name, "mime_type": media_type},
        }

    async def press(self, post, label, *, user=None):
        kind = f"{post.raw['interactive']['type']}_reply"
        reply = {"type": kind, kind: {"id": post.buttons[label], "title": label}}
        await self.say("", user=user, reply_to=post.id, type="interactive", interactive=reply)

    async def redeliver(self):
        async def taken():
            return await self.notify(self._last) == 200

        await until(taken)

    async def notify(self, value, number=NUMBER, secret=SECRET):
        """One signed webhook; returns the gateway's status."""
        change = {"field": "messages", "value": value | {"metadata": {"phone_number_id": number}}}
        body = json.dumps({"object": "whatsapp_business_account", "entry": [{"changes": [change]}]})
        digest = hmac.new(secret.encode(), body.encode(), hashlib.sha256).hexdigest()
        url, headers = (
            f"{self.gateway_url}/channels/whatsapp/main",
            {"X-Hub-Signature-256": f"sha256={digest}"},
        )
        async with aiohttp.request("POST", url, data=body, headers=headers) as answer:
            return answer.status

    def _unauthorised(self, request):
        if self.revoked or request.headers.get("Authorization") != f"Bearer {self.TOKEN}":
            return refusal(190, "Error validating access token", 401)
        return None

    async def _get(self, request):
        version, key = request.match_info["version"], request.match_info["id"]
        if (refused := self._unauthorised(request)) is not None:
            return refused
        if version == "media":
            return web.Response(body=self._files[key])
        number = {"id": key, "display_phone_number": "+1 555 0100"}
        return web.json_response(
            number if key == self.NUMBER else {"url": f"{self.url}/media/{key}"}
        )

    async def _upload(self, request):
        form = await request.post()
        if form.get("messaging_product") != "whatsapp" or form["type"] != form["file"].content_type:
            return refusal(100, "Invalid parameter")
        self._files[media := f"m{next(self._ids)}"] = form["file"].file.read()
        return web.json_response({"id": media})

    async def _send(self, request):
        given = await request.json()
        if given.get("messaging_product") != "whatsapp":
            return refusal(100, "The parameter messaging_product is required")
        if "typing_indicator" in given:
            self.typing.append(given["message_id"])
            return web.json_response({"success": True})
        fault, chat = self.next_fault(), given.get("to") or given["recipient"]
        if (refused := self._unauthorised(request)) is not None:
            return refused
        if fault == "rate_limit":
            return refusal(130429, "(#130429) Rate limit hit")
        if fault == "outage":
            return web.Response(status=503, text="<html>away</html>")
        if chat not in self._heard:
            return refusal(131047, "Re-engagement message")
        post, content = (
            Posted(f"wamid.{next(self._ids)}", "main", chat, "", raw=given),
            given[given["type"]],
        )
        if given["type"] == "text":
            post.text, fits = content["body"], 0 < len(content["body"]) <= 4096
        elif given["type"] == "interactive":
            action, post.text = content["action"], content["body"]["text"]
            choices = [each["reply"] for each in action.get("buttons", ())]
            most, longest = (3, 20) if choices else (10, 24)
            post.buttons = {c["title"]: c["id"] for c in choices or action["sections"][0]["rows"]}
            fits = len(post.buttons) <= most and max(map(len, post.buttons)) <= longest
            fits = fits and len(post.text) <= 1024
        else:
            post.files, fits = [(content.get("filename", ""), self._files[content["id"]])], True
        if not fits:
            return refusal(131009, "Parameter value is not valid")
        self.posted.append(post)
        if fault == "lost_answer":
            request.transport.abort()
        return web.json_response({"messages": [{"id": post.id}]})
