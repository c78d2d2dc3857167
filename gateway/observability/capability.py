"""Metrics, traces for OpenTelemetry, and the secrets that logs must hide."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gateway.core.accounts import Accounts
from gateway.core.capability import Capability, Routers
from gateway.observability import logs
from gateway.team.loading import CurrentTeam, Team
from store import totals
from store.engine import Store, StoreUnavailable

if TYPE_CHECKING:
    from gateway.core.cluster.relay import Relay
    from gateway.observability.metrics import Metrics
    from gateway.observability.spans import SpanSender


def _collector(team: Team) -> str:
    variables = team.crew.variables
    base = variables.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").rstrip("/")
    return variables.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (base and f"{base}/v1/traces")


def _can_export() -> bool:
    return all(map(find_spec, ("opentelemetry.sdk", "opentelemetry.exporter")))


def _import_metrics() -> type["Metrics"]:
    from gateway.observability.metrics import Metrics

    return Metrics


class Monitoring(Capability):
    def __init__(
        self,
        store: Store,
        current: CurrentTeam,
        accounts: Accounts,
        token: str,
        node: str,
        relay: "Relay | None",
    ) -> None:
        self._store, self._current, self._accounts = store, current, accounts
        self._token, self.node, self.relay = token, node, relay
        self._start: totals.Mark | None = None
        self._metrics: Metrics | None = None
        self._spans: SpanSender | None = None

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        if _collector(team) and not _can_export():
            yield "An OTLP endpoint is set, but no trace is sent until crewgate[otel] is installed."

    def adopt(self, team: Team) -> None:
        logs.hide(self._token, *logs.secrets_in(team.config, team.crew.variables))

    async def run(self) -> None:
        self._start = self._start or await self._store.retry_idempotent(totals.mark)
        team = self._current.team
        if (endpoint := _collector(team)) and _can_export():
            from gateway.observability.spans import SpanSender

            self._spans = self._spans or SpanSender(
                self._store, self.node, endpoint, team.crew.variables
            )
            await self._spans.run()

    async def close(self) -> None:
        if self._spans:
            with suppress(StoreUnavailable):
                await self._spans.close()

    async def metrics(self) -> bytes:
        if self._metrics is None:
            kind = await asyncio.to_thread(_import_metrics)
            start = self._start or await self._store.run(totals.mark)
            self._metrics = self._metrics or kind(self._store, self._current, self._accounts, start)
        return await self._metrics.text()

    def routes(self) -> Routers:
        from gateway.observability import model_calls, routes

        return [routes.router, model_calls.router]

    def open_routes(self) -> Routers:
        from gateway.observability import routes

        return [routes.open_router]

    def pages(self) -> Routers:
        from gateway.observability import pages

        return [pages.router]
