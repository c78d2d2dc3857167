"""Metrics, traces for OpenTelemetry, and the secrets that logs must hide."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gateway.core.capability import Capability
from gateway.observability import logs
from store import totals
from store.engine import StoreUnavailable

if TYPE_CHECKING:
    from agents.tools.tool import Toolset
    from gateway.core.runtime import Gateway
    from gateway.observability.metrics import Metrics
    from gateway.observability.spans import SpanSender
    from gateway.team.loading import Team
    from orchestration.crew import Crew


def _collector(team: "Team") -> str:
    variables = team.crew.variables
    base = variables.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").rstrip("/")
    return variables.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (base and f"{base}/v1/traces")


def _can_export() -> bool:
    return all(map(find_spec, ("opentelemetry.sdk", "opentelemetry.exporter")))


class Monitoring(Capability):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._start: totals.Mark | None = None
        self._metrics: Metrics | None = None
        self._spans: SpanSender | None = None

    @classmethod
    def lint(cls, team: "Team") -> Iterator[str]:
        if _collector(team) and not _can_export():
            yield "An OTLP endpoint is set, but no trace is sent until crewgate[otel] is installed."

    def toolsets(self, crew: "Crew") -> Iterable["Toolset"]:
        logs.hide(self.gateway.token, *logs.secrets_in(crew.config, crew.variables))
        return ()

    async def run(self) -> None:
        self._start = self._start or await self.gateway.store.retry_idempotent(totals.mark)
        team = self.gateway.team
        if (endpoint := _collector(team)) and _can_export():
            from gateway.observability.spans import SpanSender

            self._spans = self._spans or SpanSender(self.gateway, endpoint, team.crew.variables)
            await self._spans.run()

    async def close(self) -> None:
        if self._spans:
            with suppress(StoreUnavailable):
                await self._spans.close()

    async def metrics(self) -> bytes:
        if self._metrics is None:
            module = await asyncio.to_thread(import_module, "gateway.observability.metrics")
            start = self._start or await self.gateway.store.run(totals.mark)
            self._metrics = self._metrics or module.Metrics(self.gateway, start)
        return await self._metrics.text()


FEATURE = Monitoring
