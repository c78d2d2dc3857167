"""Takes GitHub's webhooks, or polls for finished runs where GitHub cannot reach us."""

import asyncio
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import parse_qs

import structlog

from channels.github import REPOSITORY, Settings
from channels.github.api import Api, GitHubError
from channels.github.polling import Poller
from channels.github.runs import event_of, is_finished_run
from channels.incoming import Json
from channels.protocol import MEGABYTE, Finding, Port, Refused, Webhook
from channels.webhooks import is_signed, json_object
from crewgate.backoff import backoff
from crewgate.message import Event

log = structlog.get_logger()

_LONGEST_PAUSE = 300.0


class GitHub:
    max_body = 25 * MEGABYTE

    def __init__(self, settings: Settings, port: Port) -> None:
        self._settings, self._port = settings, port
        self.api = Api(settings)
        self._poller = Poller(self.api, port, self._announce)
        self._has_refused = asyncio.Event()

    async def listen(self) -> None:
        if self._settings.mode == "webhook":
            await self._port.connected()
            while True:
                self._has_refused.clear()
                await self._catch_up()
                await self._has_refused.wait()
        while True:
            polls = map(self._poller.poll, self._settings.repos)
            errors = list(filter(None, await asyncio.gather(*polls, return_exceptions=True)))
            if errors:  # after the others have had their turn
                waits = (each.wait for each in errors if isinstance(each, GitHubError))
                await asyncio.sleep(max(self._settings.every, *waits, 0))
                raise errors[0]
            await self._port.connected()
            await asyncio.sleep(self._settings.every)

    async def close(self) -> None:
        await self.api.close()

    async def receive(self, request: Webhook) -> Mapping[str, Any]:
        headers, secret = request.headers, self._settings.secret
        if not (secret and is_signed(headers.get("x-hub-signature-256", ""), secret, request.body)):
            raise Refused(401, "the signature does not match this account's `secret`")
        body: bytes | str = request.body
        if request.body.startswith(b"payload="):
            body = parse_qs(request.body.decode(errors="replace")).get("payload", [""])[0]
        delivery = headers.get("x-github-delivery") or hashlib.sha256(request.body).hexdigest()
        event = self._event(headers.get("x-github-event", ""), delivery, json_object(body))
        is_listed = is_finished_run(event) and REPOSITORY.fullmatch(event.source)
        try:
            await self._port.accept(event)
        except Exception:  # as when the database is away
            if is_listed:
                self._poller.note_refused(event.source)
                self._has_refused.set()
            raise
        if is_listed:
            await self._poller.note_webhook(event.source)
        return {"ok": True}

    async def check(self) -> Sequence[Finding]:
        if not (self._settings.token or self._settings.repos):
            return [Finding(True, "no `token`, so alerts will have no logs")]
        paths = {
            f"/repos/{each}/actions/runs": f"the runs of {each}" for each in self._settings.repos
        }
        # Enterprise Server has no /rate_limit unless its limits are on.
        probe = "/meta" if self._settings.base_url.endswith("/api/v3") else "/rate_limit"
        findings = []
        for path, what in (paths or {probe: "the token"}).items():
            try:
                await self.api.get_path(path, per_page=1)
                findings.append(Finding(True, what))
            except GitHubError as error:
                findings.append(Finding(False, f"{what}: {error}"))
        return findings

    async def _catch_up(self) -> None:
        tries = 0
        while True:
            try:
                return await self._poller.catch_up()
            except GitHubError as error:  # webhooks still come, so the account is not down
                log.info("catching up later", account=self._port.account, reason=str(error))
                await asyncio.sleep(max(error.wait, backoff(tries, _LONGEST_PAUSE)))
                tries += 1

    async def _announce(self, repository: str, runs: Sequence[Json]) -> None:
        """Accepts polled runs in the form of the webhooks that GitHub would have sent."""
        about = {"action": "completed", "repository": {"full_name": repository}}
        for run in runs:
            payload = about | {"workflow_run": run, "sender": run.get("actor")}
            await self._port.accept(self._event("workflow_run", "", payload))

    def _event(self, name: str, delivery: str, payload: Json) -> Event:
        return event_of(self._port.account, self._settings.events, name, delivery, payload)
