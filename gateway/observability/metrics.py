"""Prometheus metrics, read from the store when they are asked for."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from agents.budget.caps import daily_caps
from gateway.core.accounts import Accounts
from gateway.team.loading import CurrentTeam
from store import history, tasks, totals
from store.engine import Store
from store.sql import Tx
from store.totals import Mark, Sums

SETTLING_SECONDS = 10.0  # rows may commit out of order, so the latest are counted afresh


@dataclass(eq=False)
class _Reading(Collector):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


class Metrics:
    def __init__(self, store: Store, current: CurrentTeam, accounts: Accounts, start: Mark) -> None:
        self._store, self._current, self._accounts = store, current, accounts
        self._settled: Sums = {}
        self._settled_to = self._next = start
        self._one_at_a_time = asyncio.Lock()

    async def text(self) -> bytes:
        async with self._one_at_a_time:
            families = await self._store.read(self._read)
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Reading([*families, *self._channels()]))
        return generate_latest(registry)

    def _read(self, tx: Tx) -> list[Metric]:
        if tx.now - self._next.at > SETTLING_SECONDS:
            settled = _plus(self._settled, totals.between(tx, self._settled_to, self._next))
            following = totals.mark(tx, self._next)
            self._settled, self._settled_to, self._next = settled, self._next, following
        sums = _plus(self._settled, totals.between(tx, self._settled_to, totals.END))
        return [*_counters(sums), *self._gauges(tx)]

    def _gauges(self, tx: Tx) -> Iterator[Metric]:
        yield (load := _gauge("tasks_open", "Tasks that have not ended.", "agent", "state"))
        for labels, count in tasks.load_by_agent(tx).items():
            load.add_metric(labels, count)
        yield (outbox := _gauge("outbox", "Posts not yet sent; `failed` were given up.", "state"))
        for state, count in ({"failed": 0, "queued": 0} | history.outbox_load(tx)).items():
            outbox.add_metric([state], count)
        yield (held := _gauge("waiting_for_people", "Tasks that only a person can move on."))
        held.add_metric([], history.count_held(tx))
        yield (limit := _gauge("daily_cap", "The daily cap; the team's has no agent.", "agent"))
        yield (spent := _gauge("daily_spent", "Today's spend against that cap.", "agent"))
        for cap in daily_caps(tx, self._current.team.config):
            limit.add_metric([cap.agent], cap.limit)
            spent.add_metric([cap.agent], cap.spent)
        yield (limit := _gauge("daily_token_cap", "The daily cap on tokens.", "agent"))
        yield (spent := _gauge("daily_tokens_spent", "Today's tokens against that cap.", "agent"))
        for cap in daily_caps(tx, self._current.team.config, "tokens"):
            limit.add_metric([cap.agent], cap.limit)
            spent.add_metric([cap.agent], cap.spent)

    def _channels(self) -> Iterator[Metric]:
        yield (up := _gauge("channel_up", "Whether messages can arrive.", "channel", "account"))
        for labels, line in self._accounts.lines.items():
            if not line.standby:
                up.add_metric(labels, line.up)


def _plus(sums: Sums, more: Sums) -> Sums:
    added = dict(sums)
    for key, numbers in more.items():
        pairs = zip_longest(sums.get(key, ()), numbers, fillvalue=0)
        added[key] = [old + float(new) for old, new in pairs]
    return added


def _counters(sums: Sums) -> list[Metric]:
    by_model = ("agent", "model")
    messages = _counter("messages", "Messages and events received.", "channel", "account", "tier")
    ended = _counter("tasks", "Tasks that have ended.", "agent", "state")
    task_time = _histogram("task_seconds", "From a task's creation to its end.", "agent", "state")
    calls = _counter("model_calls", "Model calls.", *by_model, "outcome")
    call_time = _histogram("model_call_seconds", "How long model calls took.", *by_model)
    tokens = _counter("tokens", "Tokens; `cached` are part of `input`.", *by_model, "kind")
    cost = _counter("cost", "Spend in the team's currency, where the price is known.", *by_model)
    for (table, *labels), numbers in sums.items():
        if table == "receipts":
            messages.add_metric(labels, numbers[0])
        elif table == "tasks":
            ended.add_metric(labels, numbers[0])
            _observe(task_time, labels, numbers)
        else:
            errors, given, made, cached, spent, *timing = numbers
            calls.add_metric([*labels, "ok"], timing[0] - errors)
            calls.add_metric([*labels, "error"], errors)
            for kind, count in (("input", given), ("output", made), ("cached", cached)):
                tokens.add_metric([*labels, kind], count)
            cost.add_metric(labels, spent)
            _observe(call_time, labels, timing)
    return [messages, ended, task_time, calls, call_time, tokens, cost]


def _observe(histogram: HistogramMetricFamily, labels: list[str], timing: Sequence[float]) -> None:
    count, seconds, *upto = timing
    buckets = [*zip(map(str, totals.BUCKETS), upto, strict=True), ("+Inf", count)]
    histogram.add_metric(labels, buckets, seconds)


def _counter(name: str, about: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"crewgate_{name}", about, labels=labels)


def _gauge(name: str, about: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"crewgate_{name}", about, labels=labels)


def _histogram(name: str, about: str, *labels: str) -> HistogramMetricFamily:
    return HistogramMetricFamily(f"crewgate_{name}", about, labels=labels)
