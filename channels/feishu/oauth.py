"""A person's consent, by the device flow, which needs no public address."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

import aiohttp

from channels.feishu.client import Client
from channels.feishu.errors import FeishuError
from channels.feishu.scopes import USER_SCOPES
from channels.http import call
from crewgate.backoff import backoff
from crewgate.errors import DeliveryError
from crewgate.phrases import Reason

TIMEOUT_SECONDS = 20
_REVOKE_TRIES = 4
_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
# The refresh token is another app's, invalid, expired, revoked or used; or the app may not refresh.
_ENDED = (20024, 20026, 20037, 20064, 20073, 20074)


class OAuthError(FeishuError):
    def __init__(self, answer: dict[str, Any], status: int) -> None:
        self.error = str(answer.get("error", ""))
        said = answer.get("error_description") or answer.get("msg") or self.error
        super().__init__(answer.get("code") or 0, str(said), status)

    @property
    def ends_consent(self) -> bool:
        return self.code in _ENDED or self.error == "invalid_grant"


@dataclass(frozen=True)
class DeviceCode:
    code: str = field(repr=False)
    url: str
    life: float
    interval: float


@dataclass(frozen=True)
class Tokens:
    access: str = field(repr=False)
    refresh: str = field(repr=False)
    life: float
    refresh_life: float


def accounts_url(base_url: str) -> str:
    return base_url.replace("//open.", "//accounts.", 1)


async def begin(client: Client) -> DeviceCode:
    """At the address of Feishu's own CLI. That of lark-oapi's device flow is reported to give 404."""
    app = client.settings
    signed = aiohttp.encode_basic_auth(app.app_id, app.app_secret.get_secret_value())
    answer = await _post(
        client,
        f"{accounts_url(app.base_url)}/oauth/v1/device_authorization",
        "device_code",
        data={"client_id": app.app_id, "scope": " ".join(USER_SCOPES)},
        headers={"Authorization": signed},
    )
    url = answer.get("verification_uri_complete") or answer["verification_uri"]
    life, interval = answer.get("expires_in", 240), answer.get("interval", 5)
    return DeviceCode(answer["device_code"], url, life, interval)


async def redeem(client: Client, device_code: str) -> Tokens:
    """Until the person has answered, raises `OAuthError` with `authorization_pending`."""
    return await _tokens(client, "data", grant_type=_DEVICE_GRANT, device_code=device_code)


async def refresh(client: Client, refresh_token: str) -> Tokens:
    """A refresh token works once."""
    return await _tokens(client, "json", grant_type="refresh_token", refresh_token=refresh_token)


async def revoke(client: Client, access_token: str, refresh_token: str) -> None:
    """As Feishu's own CLI does when it logs out. It waits out a short outage."""
    for kind, token in (("refresh_token", refresh_token), ("access_token", access_token)):
        if token:
            await _revoke(client, _signed(client, token=token, token_type_hint=kind))


async def _revoke(client: Client, form: dict[str, str]) -> None:
    url = f"{accounts_url(client.settings.base_url)}/oauth/v1/revoke"
    for tries in range(_REVOKE_TRIES):
        try:
            await _post(client, url, "", data=form)
            return
        except DeliveryError as error:
            if error.outcome == "rejected" or tries + 1 == _REVOKE_TRIES:
                raise
        await asyncio.sleep(backoff(tries, TIMEOUT_SECONDS))


def _signed(client: Client, **fields: str) -> dict[str, str]:
    app = client.settings
    return fields | {"client_id": app.app_id, "client_secret": app.app_secret.get_secret_value()}


async def _tokens(client: Client, encoding: str, **grant: str) -> Tokens:
    url = f"{client.settings.base_url}/open-apis/authen/v2/oauth/token"
    got = await _post(client, url, "access_token", **{encoding: _signed(client, **grant)})
    lives = got.get("expires_in", 7200), got.get("refresh_token_expires_in", 0)
    return Tokens(got["access_token"], got.get("refresh_token", ""), *lives)


async def _post(client: Client, url: str, wanted: str, **request: Any) -> dict[str, Any]:
    """`wanted` is the field that a good answer has, if it has any."""
    timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
    response, answer = await call("Feishu", client.session, "POST", url, timeout=timeout, **request)
    if not isinstance(answer, dict):
        reason = Reason("Feishu's answer was not understood", "无法理解飞书的响应")
        raise DeliveryError(reason, outcome="uncertain")
    is_refused = not response.ok or answer.get("code") or answer.get("error")
    if not answer.get(wanted) if wanted else is_refused:
        raise OAuthError(answer, response.status)
    return answer
