"""The generic webhook: any system that can POST JSON or text."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

from channels.protocol import MEGABYTE, Channel, EventAccount, Port, Refused, Webhook
from channels.webhooks import Secret, is_signed, json_value, same
from crewgate.message import Event

_LONGEST_TEXT = 20_000  # of what an agent is shown; a workflow gets the whole payload


class Settings(EventAccount):
    secret: Secret

    def open(self, port: Port) -> Channel:
        return GenericWebhook(self, port)


class GenericWebhook:
    max_body = MEGABYTE

    def __init__(self, settings: Settings, port: Port) -> None:
        self._secret, self._port = settings.secret, port

    async def listen(self) -> None:
        await self._port.connected()

    async def close(self) -> None:
        pass

    async def receive(self, request: Webhook) -> Mapping[str, Any]:
        headers = request.headers
        signature = headers.get("x-signature-256") or headers.get("x-hub-signature-256", "")
        bearer = f"Bearer {self._secret.get_secret_value()}"
        has_token = same(headers.get("authorization", ""), bearer)
        if not (has_token or is_signed(signature, self._secret, request.body)):
            raise Refused(401, "send `Authorization: Bearer <secret>` or sign the body")
        payload: Any = request.body.decode("utf-8-sig", "replace")
        if "json" in headers.get("content-type", ""):
            payload = json_value(payload)
        text = payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)
        if not text.strip():
            raise Refused(400, "the body is empty")
        if (surplus := len(text) - _LONGEST_TEXT) > 0:
            text = f"{text[:_LONGEST_TEXT]}\n[{surplus} more characters not shown]"
        key = headers.get("idempotency-key") or uuid.uuid4().hex
        if len(key) > 255:
            raise Refused(400, "Idempotency-Key is longer than 255 characters")
        await self._port.accept(Event(key, "webhook", self._port.account, text, payload))
        return {"ok": True}
