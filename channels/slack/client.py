"""Calls Slack's Web API through its SDK, and says what each failure means."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from channels import http
from channels.slack import Settings
from crewgate.errors import DeliveryError
from crewgate.phrases import Reason

_BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_NOT_THERE = {"not_in_channel", "channel_not_found", "is_archived"}
_SLACKS_FAULT = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}
_NAME_SECONDS = 1.5  # half of what Slack allows before an acknowledgement
_MAX_NAMES = 10_000


class Client:
    def __init__(self, settings: Settings) -> None:
        self.session = http.new_session(settings.proxy)
        self.web = AsyncWebClient(
            settings.bot_token.get_secret_value(),
            base_url=f"{settings.base_url.removesuffix('/api')}/api/",
            session=self.session,
            retry_handlers=[],  # the outbox retries
        )
        self.web.proxy = None  # the session chooses; the SDK would ignore NO_PROXY
        self._app_token = settings.app_token.get_secret_value()
        self._names: dict[str, asyncio.Task[str]] = {}

    async def answer(self, call: Awaitable[AsyncSlackResponse], token: str = "bot_token") -> Any:
        """Raises `DeliveryError`. `token` is the setting that the call depends on."""
        try:
            return await call
        except SlackApiError as error:
            raise _delivery_error(error.response, token) from None
        except (SlackClientError, *http.NETWORK_ERRORS) as error:
            raise http.network_failure("Slack", error) from None

    async def socket_url(self) -> str:
        opening = self.web.apps_connections_open(app_token=self._app_token)
        return str((await self.answer(opening, "app_token"))["url"])

    async def name_of(self, user: str) -> str:
        """Empty if Slack does not say, as without the scope users:read."""
        return await asyncio.shield(self._once(user, self._user_name))

    def title_of(self, channel: str) -> str:
        """Empty until Slack has said, so that no message waits for it."""
        asked = self._once(channel, self._channel_name)
        return asked.result() if asked.done() else ""

    def _once(self, key: str, ask: Callable[[str], Awaitable[str]]) -> asyncio.Task[str]:
        if key not in self._names:
            if len(self._names) >= _MAX_NAMES:
                self._names.clear()
            self._names[key] = asyncio.create_task(self._look_up(key, ask))
        return self._names[key]

    async def _look_up(self, key: str, ask: Callable[[str], Awaitable[str]]) -> str:
        try:
            async with asyncio.timeout(_NAME_SECONDS):
                return await ask(key)
        except (DeliveryError, TimeoutError) as error:
            if getattr(error, "outcome", None) != "rejected":
                self._names.pop(key, None)  # ask again next time
            return ""

    async def _channel_name(self, channel: str) -> str:
        answer = await self.answer(self.web.conversations_info(channel=channel))
        return f"#{name}" if (name := (answer.get("channel") or {}).get("name")) else ""

    async def _user_name(self, user: str) -> str:
        found = (await self.answer(self.web.users_info(user=user))).get("user") or {}
        shown = (found.get("profile") or {}).get("display_name")
        return str(shown or found.get("real_name") or found.get("name", ""))


def missing_scope(scope: str) -> DeliveryError:
    reason = Reason(
        f"the app lacks the scope {scope}; add it and reinstall the app",
        f"应用缺少权限 {scope}，请添加后重新安装应用",
    )
    return DeliveryError(reason, outcome="rejected")


def _delivery_error(response: Any, token: str) -> DeliveryError:
    if not isinstance(response, AsyncSlackResponse):  # its body was not JSON
        return http.outage("Slack", response.status)
    data = response.data if isinstance(response.data, dict) else {}
    code, pause = data.get("error"), response.headers.get("Retry-After", "")
    if response.status_code == 429 or code in ("ratelimited", "rate_limited"):
        wait = float(pause) if pause.isdecimal() else None
        return DeliveryError(
            Reason("Slack's rate limit", "触发了 Slack 的频率限制"), outcome="retry", wait=wait
        )
    if not code or code in _SLACKS_FAULT:
        return http.outage("Slack", response.status_code)
    if code in _BAD_TOKEN or code == "not_allowed_token_type":  # replies wait for a new token
        reason = Reason(
            f"Slack refuses `{token}` ({code}); copy it again from the app's settings",
            f"Slack 拒绝了 `{token}`（{code}），请从应用设置中重新复制",
        )
        return DeliveryError(reason, outcome="retry")
    if code == "missing_scope":
        return missing_scope(data.get("needed", ""))
    return DeliveryError(
        Reason(f"Slack: {code}", f"Slack：{code}"),
        outcome="absent" if code in _NOT_THERE else "rejected",
    )
