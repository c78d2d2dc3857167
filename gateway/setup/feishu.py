"""Makes a Feishu app by QR code, or takes one that exists, and admits whoever scanned."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from channels.feishu import FEISHU, LARK, Settings, events
from channels.feishu.client import Client
from channels.feishu.names import names_of
from channels.feishu.oauth import accounts_url
from channels.feishu.scopes import NEEDS, check_scopes, check_tool_scopes, tool_scopes
from channels.feishu.sdk import lark_module
from channels.protocol import Finding
from crewgate.errors import CrewgateError, DeliveryError
from crewgate.network.proxies import ProxyRule
from crewgate.phrases import Reason
from crewgate.text import first_free
from gateway.setup.bots import NewBot, refuse_duplicate, save_bot
from gateway.team.folder import Folder
from gateway.team.yaml_changes import list_at

_EVENTS = [events.MESSAGE, events.RECALLED, events.JOINED, events.REMOVED, *events.DEPARTURES]
_ADDONS = {
    "events": {"items": {"tenant": _EVENTS}},
    "callbacks": {"items": [events.PRESS]},
}
_FAILURES = {
    "access_denied": Reason("The request was declined in Feishu.", "请求已在飞书中被拒绝。"),
    "expired_token": Reason("The QR code expired. Start again.", "二维码已过期，请重新开始。"),
}


@dataclass(frozen=True)
class App:
    id: str
    secret: str = field(repr=False)
    base_url: str
    scanner: str = ""  # an open id


async def register(bot: NewBot, base_url: str, say: Callable[[str], None]) -> App:
    """Shows the code in the terminal."""
    import segno

    def show(code: dict[str, Any]) -> None:
        say(f"Scan this with Feishu or Lark to create the bot {bot.name}, or open the link.")
        symbol = segno.make(code["url"], error="l")
        if (spare := shutil.get_terminal_size().columns - int(symbol.symbol_size(border=0)[0])) < 2:
            say("This window is too narrow for the QR code, so open the link.")
        else:
            symbol.terminal(compact=True, border=min(spare // 2, 4))
        say(f"{code['url']}\nWaiting, for up to {code['expire_in'] // 60} minutes...")

    return await wait_for_scan(bot, base_url, show)


async def wait_for_scan(bot: NewBot, base_url: str, show: Callable[[dict[str, Any]], None]) -> App:
    """`show` gets the code's `url` and `expire_in`. It sets the process's proxy variables."""
    import httpx  # the SDK's

    from crewgate.network.tunnels import require_tunnel

    sdk = lark_module("scene.registration")
    # A scan starts on either edition's page; the scanner's tenant says where the app lives.
    editions = {"feishu": FEISHU, "lark": LARK} if base_url in (FEISHU, LARK) else {}
    lark_url, statuses = editions.get("lark", base_url), list[dict[str, Any]]()
    own_proxy = bot.kept.get("proxy")
    rule = ProxyRule(own_proxy.get_secret_value() if own_proxy else None)
    page, lark_page = accounts_url(base_url), accounts_url(lark_url)
    if proxy := rule.for_url(page):
        await require_tunnel(proxy, page)
    try:
        with rule.as_environment(page, lark_page):
            made = await sdk.aregister_app(
                show,
                statuses.append,
                source="crewgate",
                domain=page,
                lark_domain=lark_page,
                app_preset={"name": bot.name},  # with a description, the code outgrows 80 columns
                addons={"scopes": _scopes(bot), **_ADDONS},
            )
    except sdk.RegisterAppError as error:
        refused = Reason("Feishu refused: ", "飞书拒绝了请求：") + Reason.quoted(str(error))
        raise CrewgateError(_FAILURES.get(error.code, refused)) from None
    except (httpx.HTTPError, ValueError, KeyError) as error:
        raise CrewgateError(
            Reason(
                f"{page} did not answer as expected ({type(error).__name__}). "
                "Try again, or make the app by hand and give it to `crewgate connect feishu --app-id`.",
                f"{page} 的响应不符合预期（{type(error).__name__}）。请重试，或手动创建应用后运行 "
                "`crewgate connect feishu --app-id`。",
            )
        ) from None
    who = made.get("user_info", {})
    switched = any(each["status"] == "domain_switched" for each in statuses)
    home = lark_url if switched else editions.get(who.get("tenant_brand"), base_url)
    return App(made["client_id"], made["client_secret"], home, who.get("open_id", ""))


async def add_app(folder: Folder, bot: NewBot, app: App, your_name: str) -> list[Finding]:
    refuse_duplicate(folder, bot, lambda other: other.app_id == app.id)
    given = {"app_id": app.id, "app_secret": app.secret, "base_url": app.base_url}
    settings = Settings.model_validate({**bot.kept, **given})
    client = Client(settings, lambda: None)
    async with client.session:
        ids, found_name = await _identify(client, app.scanner) if app.scanner else ([], "")
        if not ids:
            await client.token()  # typed credentials are saved only if they work
        admins: list[str] = []

        def admit(data: Any) -> None:
            if ids:
                admins.append(_make_admin(data, ids, your_name, found_name or "Admin"))

        saved = {"app_id": app.id, "base_url": None if app.base_url == FEISHU else app.base_url}
        save_bot(folder, bot, saved, "app_secret", app.secret, admit)
        findings = [
            Finding(True, f"{name} is an admin in `people`", f"{name} 已是 `people` 中的管理员")
            for name in admins
        ]
        findings += await check_scopes(client, settings)
        if bot.feishu_tools:
            findings.append(await check_tool_scopes(client, bot.feishu_tools))
        return findings


async def _identify(client: Client, open_id: str) -> tuple[list[str], str]:
    """A person's ids, best first, and name. Either scope may be waiting for approval."""
    union_id = name = ""
    with suppress(DeliveryError, KeyError):
        union_id = (await client.call("GET", f"/contact/v3/users/{open_id}"))["user"]["union_id"]
    with suppress(DeliveryError, KeyError):
        name = (await names_of(client, [open_id]))[open_id]
    return list(filter(None, (union_id, open_id))), name


def _make_admin(data: Any, ids: Sequence[str], given_name: str, found_name: str) -> str:
    """Matches someone in `people` by id or by the name that the user typed, else adds them."""
    people = list_at(data, "people")

    def is_them(person: Any) -> bool:
        known = person.get("feishu")
        return any(each in ids for each in (known if isinstance(known, list) else [known]))

    person = next(filter(is_them, people), None)
    person = person or next((each for each in people if each["name"] == given_name), None)
    if person is None:
        taken = {each["name"] for each in people}
        person = {"name": given_name or first_free(found_name, " ", lambda name: name in taken)}
        people.append(person)
    known = list_at(person, "feishu")
    known += [each for each in ids[:1] if each not in known]
    person["admin"] = True
    return str(person["name"])


def _scopes(bot: NewBot) -> dict[str, list[str]]:
    for_chat = dict.fromkeys(need.scopes[0] for need in NEEDS)
    scopes = {"tenant": [*for_chat, *tool_scopes(bot.feishu_tools, "tenant")]}
    if for_people := tool_scopes(bot.feishu_tools, "user"):
        scopes["user"] = for_people
    return scopes
