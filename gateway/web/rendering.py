"""Templates, and what every page needs."""

import asyncio
import secrets
import zlib
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

from crewgate.message import LOCAL, Mention, RoomKey, Sender, chat_of, topic_of
from crewgate.phrases import Language, Phrase
from gateway.core.accounts import Accounts
from gateway.core.intake import admission
from gateway.core.principals import OPERATOR, Principal
from gateway.team.loading import CurrentTeam, Team
from gateway.web import text
from gateway.web.dependencies import part
from gateway.web.guard import POLICY
from gateway.web.members import open_questions
from routing.mentions import NameIndex
from routing.words import visible
from store import chat_titles, history, unsent
from store.engine import Store
from store.sql import Tx

STATIC = Path(__file__).parent / "static"
# Named by their contents, so that a browser may keep them.
ASSETS = f"/static/{zlib.crc32(b''.join(map(Path.read_bytes, sorted(STATIC.iterdir())))):x}"

_TEAM_ROOM = Phrase("Team room", "团队群聊")
_TOPIC = Phrase("topic {id}", "话题 {id}")
_DIRECT = Phrase("Chat with {name}", "与 {name} 单聊")


def _say(language: Language, en: str, zh: str, **values: object) -> str:
    return Phrase(en, zh)(language, **values)


@cache
def _templates(language: Language) -> Environment:
    """A capability's template is named by its package, as in `budget/costs`."""
    templates = Environment(
        loader=FileSystemLoader([STATIC.with_name("templates"), STATIC, STATIC.parents[1]]),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(t=partial(_say, language), language=language, assets=ASSETS)
    for function in (text.markdown, text.duration, text.count, text.pretty, text.ticks):
        templates.filters[function.__name__] = function
    return templates


@lru_cache(maxsize=128)
def _mentioned(names: NameIndex, said: str) -> list[Mention]:
    return names.mentioned_in(said)


class View:
    """The team, as a page names and colours it."""

    def __init__(self, request: Request, titles: Mapping[str, str] | None = None) -> None:
        self.titles = titles or {}  # of the groups that the reader may see
        team = part(request, CurrentTeam).team
        self.config, self._request = team.config, request
        self.who: Principal | None = request.state.who
        self.is_admin = bool(self.who and self.who.admin)
        chosen: dict[str, Language] = {"en": "en", "zh": "zh"}
        # Before signing in there is no menu, so the address says which.
        asked = request.query_params.get("language", "") if self.who is None else ""
        usual = self.config.language
        if request.headers.get("accept-language", "").startswith("zh"):
            usual = "zh"
        self.language = chosen.get(asked or request.cookies.get("crewgate-language", ""), usual)
        self._names = team.crew.router.names
        self._hues = {agent: index % text.HUES for index, agent in enumerate(self.config.by_id)}

    def name(self, agent: str) -> str:
        return self.config.label_of(agent)

    def person(self, name: str, room: str) -> str:
        """A sender's name. That of whoever holds the gateway's token is ours, so it is translated."""
        is_operator = name == OPERATOR.name and room.startswith(f"{LOCAL}:")
        return OPERATOR.signature(self.language) if is_operator else name

    def face(self, agent: str) -> str:
        """Its emoji or its initial. An icon that is an address is not loaded."""
        icon = self.config.by_id[agent].icon if agent in self.config.by_id else ""
        return (
            icon if icon and not icon.isascii() and len(icon) < 8 else self.name(agent)[:1].upper()
        )

    def hue(self, agent: str) -> int:
        return self._hues[agent] if agent in self._hues else text.hue(agent)

    def mentions(self, said: str) -> text.Mentions:
        found = _mentioned(self._names, said) if len(said) <= text.LONGEST_MARKDOWN else ()
        return tuple((mention.label, self.hue(mention.id)) for mention in found)

    def place(self, room: str, with_id: bool = False) -> str:
        """The console's own chats by their names; any other as `telegram · Release crew`."""
        channel, agent, chat = RoomKey.parse(room)
        if channel != LOCAL:
            topic = topic_of(room) and _TOPIC(self.language, id=topic_of(room))
            title, key = self._title(chat_of(room)), RoomKey.parse(chat_of(room))[2]
            name = f"{title} ({key})" if title and with_id else title or key
            return " · ".join(filter(None, (channel, agent, name, topic)))
        if not agent:
            return _TEAM_ROOM(self.language) if chat == "team" else chat
        direct = _DIRECT(self.language, name=self.name(agent))
        return direct if chat == "team" else f"{direct} · {chat}"

    def _title(self, chat: str) -> str:
        """A group's title, or a direct chat's person, if it is known."""
        channel, account, key = RoomKey.parse(chat)
        if account and self.who and chat in self.who.sees:
            person = self.config.person(channel, Sender(key))
            return person.name if person else ""
        return visible(self.titles.get(chat, ""))

    def chat_link(self, room: str) -> str:
        """The console's page for a room, if it is one of its own."""
        channel, agent, chat = RoomKey.parse(room)
        query = urlencode({"agent": agent, "chat": "" if chat == "team" else chat})
        return f"/?{query}" if channel == LOCAL and agent in ("", *self._hues) else ""

    def money(self, amount: float | None) -> str:
        return text.money(amount, self.config.currency.code)

    def moment(self, at: float) -> datetime:
        return datetime.fromtimestamp(at, UTC).astimezone(ZoneInfo(self.config.timezone))

    def link(self, **changes: object) -> str:
        """This page, with some of its query changed."""
        url = self._request.url.include_query_params(**changes)
        return f"?{url.query}"


def render(
    request: Request,
    name: str,
    *,
    status: int = 200,
    titles: Mapping[str, str] | None = None,
    **values: Any,
) -> HTMLResponse:
    view = View(request, titles)
    theme = request.cookies.get("crewgate-theme", "")
    shared = {"view": view, "status": status, "held": 0, "faults": 0, "query": request.query_params}
    html = (
        _templates(view.language).get_template(f"{name}.html").render(shared | values, theme=theme)
    )
    return HTMLResponse(html.encode(errors="replace"), status)


def _count_waiting(tx: Tx, team: Team, who: Principal) -> int:
    if who.admin:
        return history.count_held(tx) + len(admission.strangers(tx, team))
    paused = (row for row in history.paused(tx, who.sees, 100) if row.waits_for != "provider")
    return len([*open_questions(tx, who.sees, 0, 100), *paused])


async def page(request: Request, name: str, **values: Any) -> HTMLResponse:
    """Rendered on a thread, so that a long page holds up no message."""
    who: Principal = request.state.who
    team = part(request, CurrentTeam).team

    def read(tx: Tx) -> tuple[int, int, dict[str, str]]:
        undelivered = unsent.count_needing_attention(tx) if who.admin else 0
        return _count_waiting(tx, team, who), undelivered, chat_titles.seen_by(tx, who.sees)

    held, undelivered, titles = await part(request, Store).read(read)
    accounts = part(request, Accounts)
    down = sum(bool(line.error and not line.up) for line in accounts.lines.values())
    faults = down + undelivered + bool(part(request, CurrentTeam).reload_error)
    values |= {"held": held, "faults": faults, "titles": titles}
    return await asyncio.to_thread(render, request, name, **values)


def sign_in_page(
    request: Request,
    status: int,
    then: str = "/",
    tried: bool = False,
    link: str = "",
    person: str = "",
    away: bool = False,
) -> HTMLResponse:
    """It carries its own styles, since even those need the token."""
    nonce = secrets.token_urlsafe(12)
    values: dict[str, Any] = {"then": then, "tried": tried, "link": link, "away": away}
    response = render(request, "sign_in", status=status, person=person, nonce=nonce, **values)
    if (language := request.query_params.get("language")) in ("en", "zh"):
        response.set_cookie("crewgate-language", language, max_age=365 * 86400)
    policy = POLICY.replace("style-src 'self'", f"style-src 'nonce-{nonce}'")
    response.headers["content-security-policy"] = policy
    return response
