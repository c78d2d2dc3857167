"""The caps that apply to a task, and what has been spent against them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from heapq import nlargest
from itertools import starmap
from zoneinfo import ZoneInfo

from agents.budget.config import AgentBudget, TeamBudget
from agents.config import AgentsConfig
from store import kv, spend_reports
from store.spend import SpendAccount, Unit
from store.spend_reports import Span, Sum
from store.sql import Tx
from store.tasks import Task
from store.visibility import EVERYTHING, Visible

MAX_DAYS = 3660
_COUNTS = ("calls", "input_tokens", "output_tokens", "cached_tokens", "unpriced")


@dataclass(frozen=True, slots=True)
class Cap:
    account: SpendAccount
    limit: float

    @property
    def key(self) -> str:
        """A new day or a new limit makes it another cap."""
        account = self.account
        return f"{account.over}|{account.key}|{account.since:.0f}|{self.limit}|{account.unit}"


@dataclass(frozen=True, slots=True)
class Refusal:
    """The last call that a daily cap could not pay for."""

    at: float
    agent: str
    needed: float  # the least that the call had to reserve


REFUSALS = kv.Namespace("budget refusals", Refusal, expires=True)  # by currency and cap


def day_start(config: AgentsConfig, now: float, days_ago: int = 0) -> float:
    zone = ZoneInfo(config.timezone)
    day = datetime.fromtimestamp(now, zone).date() - timedelta(days_ago)
    return datetime.combine(day, time(), zone).timestamp()


def latest_days(config: AgentsConfig, now: float, count: int) -> list[Span]:
    """Today first."""
    return [(day_start(config, now, ago), day_start(config, now, ago - 1)) for ago in range(count)]


def caps_on(config: AgentsConfig, task: Task, now: float) -> list[Cap]:
    """The caps that apply to the task, starting with the team's."""
    team, agent = config.budget, config.by_id.get(task.agent)
    if not (_is_capped(team) or (agent and _is_capped(agent.budget))):
        return []
    today = day_start(config, now)
    limits = _daily_limits(SpendAccount("team", since=today), team)
    if agent:
        limits += _daily_limits(SpendAccount("agent", agent.id, today), agent.budget)
        limits.append(
            (SpendAccount("task", task.id, allowance=task.allowance), agent.budget.per_task)
        )
    if task.origin.project and team.per_project is not None:
        limits.append((SpendAccount("project", task.origin.project), team.per_project))
    else:
        limits.append((SpendAccount("allowance", task.allowance), team.per_request))
    return [Cap(account, limit) for account, limit in limits if limit is not None]


def _is_capped(budget: AgentBudget | TeamBudget) -> bool:
    return budget.has_cap or budget.daily_tokens is not None


def _daily_limits(
    account: SpendAccount, budget: AgentBudget | TeamBudget
) -> list[tuple[SpendAccount, float | None]]:
    return [(account, budget.daily), (replace(account, unit="tokens"), budget.daily_tokens)]


@dataclass(slots=True)
class CostLine:
    name: str
    cost: float = 0.0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    unpriced: int = 0  # calls whose cost is unknown, and so missing from `cost`


@dataclass(frozen=True, slots=True)
class DailyCap:
    agent: str  # empty: the whole team
    limit: float
    spent: float
    reserved: float
    refused: Refusal | None = None  # set while what is left could not pay for that call


@dataclass(frozen=True, slots=True)
class Costs:
    currency: str
    timezone: str
    days: int
    total: float
    unpriced: int
    by_agent: list[CostLine]
    by_model: list[CostLine]
    by_request: list[CostLine]  # from the most expensive of each day
    by_project: list[CostLine]  # likewise
    by_day: list[CostLine]
    daily_by_agent: dict[str, dict[str, float]]  # day, then agent
    daily_by_model: dict[str, dict[str, float]]
    caps: list[DailyCap]  # today's
    token_caps: list[DailyCap]  # likewise, in tokens


def report(tx: Tx, config: AgentsConfig, days: int, sees: Visible = EVERYTHING) -> Costs:
    """The costs of the last `days` days. Slow. A report of some rooms has no caps."""
    zone, by_date = ZoneInfo(config.timezone), {}
    rooms = spend_reports.rooms_of(tx, sees)
    for day, period in spend_reports.of(tx, latest_days(config, tx.now, days), rooms).items():
        if period.kinds:
            by_date[f"{datetime.fromtimestamp(day[0], zone):%Y-%m-%d}"] = period
    rows = [row for period in by_date.values() for row in period.kinds]
    by_day = [_line(day, period.kinds) for day, period in by_date.items()]

    def daily(by: str) -> dict[str, dict[str, float]]:
        lines = {day: _lines(period.kinds, by) for day, period in by_date.items()}
        return {day: {line.name: line.cost for line in lines[day]} for day in lines}

    return Costs(
        config.currency.code,
        config.timezone,
        days,
        _rounded(sum(line.cost for line in by_day)),
        sum(line.unpriced for line in by_day),
        _lines(rows),
        _lines(rows, "model"),
        _most_expensive([row for period in by_date.values() for row in period.requests]),
        _most_expensive([row for period in by_date.values() for row in period.projects]),
        by_day,
        daily("name"),
        daily("model"),
        daily_caps(tx, config) if rooms is None else [],
        daily_caps(tx, config, "tokens") if rooms is None else [],
    )


def daily_caps(tx: Tx, config: AgentsConfig, unit: Unit = "money") -> list[DailyCap]:
    today = day_start(config, tx.now)
    limits = _daily_limits(SpendAccount("team", since=today), config.budget)
    for agent in config.agents:
        limits += _daily_limits(SpendAccount("agent", agent.id, today), agent.budget)
    return [
        _standing(tx, config, Cap(account, limit))
        for account, limit in limits
        if limit is not None and account.unit == unit
    ]


def _standing(tx: Tx, config: AgentsConfig, cap: Cap) -> DailyCap:
    spent, reserved = map(_rounded, cap.account.spent_and_reserved(tx))
    last = REFUSALS.within(config.currency.code).get(tx, cap.key)
    refused = last if last and spent + last.needed > cap.limit else None
    return DailyCap(str(cap.account.key), cap.limit, spent, reserved, refused)


def _lines(rows: Iterable[Sum], by: str = "name") -> list[CostLine]:
    """The most expensive first."""
    groups: dict[str, list[Sum]] = defaultdict(list)
    for row in rows:
        groups[getattr(row, by)].append(row)
    return sorted(starmap(_line, groups.items()), key=lambda line: -line.cost)


def _most_expensive(rows: list[Sum]) -> list[CostLine]:
    """There may be thousands, so only their costs are added up to choose them."""
    totals: dict[str, float] = defaultdict(float)
    for row in rows:
        totals[row.name] += row.cost
    chosen = set(nlargest(spend_reports.MAX_LISTED, totals, key=totals.__getitem__))
    return _lines(row for row in rows if row.name in chosen)


def _line(name: str, rows: list[Sum]) -> CostLine:
    counts = (sum(getattr(row, column) for row in rows) for column in _COUNTS)
    return CostLine(name, _rounded(sum(row.cost for row in rows)), *counts)


def _rounded(amount: float) -> float:
    """Removes the rounding errors of adding floats."""
    return round(float(amount), 9)
