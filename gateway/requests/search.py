"""A search as callers write it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from math import isfinite
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Depends, Query

from crewgate.errors import InputError
from crewgate.phrases import Phrase, Reason
from crewgate.terms import terms_of
from gateway.team.loading import Team
from store.search import Search

_WORDS = "Every word must be in the message or in its replies."
_CHAT = "A `room`, a chat with all its topics, or a chat's id or title on its platform."
_TIME = "Seconds since the epoch, or an ISO time or date in the team's zone. A date counts whole."
_NO_WORD = Reason("Search for a word or a number.", "请输入文字或数字。")
_NO_TIME = Phrase(
    "`{name}`: write a date such as 2026-03-14, an ISO time, or seconds since the epoch.",
    "`{name}`：请写成 2026-03-14 这样的日期、ISO 时间，或 Unix 秒数。",
)


@dataclass(frozen=True)
class SearchFilters:
    q: Annotated[str, Query(max_length=500, description=_WORDS)] = ""
    sender: Annotated[str, Query(max_length=200, description="A name, or a platform's id.")] = ""
    chat: Annotated[str, Query(max_length=500, description=_CHAT)] = ""
    since: Annotated[str, Query(max_length=50, description=_TIME)] = ""
    until: Annotated[str, Query(max_length=50, description=_TIME)] = ""

    def search(self, team: Team, agent: str = "") -> Search:
        if self.q.strip() and not terms_of(self.q):
            raise InputError(_NO_WORD)
        zone = ZoneInfo(team.config.timezone)
        return Search(
            words=self.q,
            sender=self.sender,
            chat=self.chat,
            agent=team.crew.router.names.get(agent) or agent,
            since=_moment("since", self.since, zone, days_on=0),
            until=_moment("until", self.until, zone, days_on=1),
        )


Filters = Annotated[SearchFilters, Depends()]


def _moment(name: str, given: str, zone: ZoneInfo, days_on: int) -> float | None:
    if not given:
        return None
    with suppress(ValueError, OverflowError):
        if "-" not in given and isfinite(seconds := float(given)):
            return seconds
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(given) + timedelta(days_on)
        return datetime.combine(day, time(), zone).timestamp()
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(given)
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    raise InputError(_NO_TIME.reason(name=name))
