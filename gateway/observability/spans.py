"""Sends ended tasks to an OpenTelemetry collector, with their model and tool calls and no text.

A task may outlive the process that began it, so spans are made from the store, and their ids
from the request's and the task's.
"""

import asyncio
import hashlib
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags
from opentelemetry.util.re import parse_env_headers

from crewgate.network.proxies import ProxyRule
from gateway.observability import traces
from gateway.observability.traces import Step
from store import totals
from store.engine import Store
from store.sql import Tx

_BEHIND = 1.0  # seconds, for transactions that have begun to commit
_BATCH = 512
_SCOPE = InstrumentationScope("crewgate")


class _Activity(NamedTuple):
    name: str
    key: str  # unique in its request
    parent: str  # a key
    start: float
    end: float
    failed: bool
    attributes: dict[str, Any]
    kind: SpanKind = SpanKind.INTERNAL


class _Session(requests.Session):
    """Takes our proxy rule in place of its own."""

    def __init__(self) -> None:
        super().__init__()
        self._rule = ProxyRule()

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        proxy = self._rule.for_url(request.url or "")
        options["proxies"] = {"all": proxy.secret_url} if proxy else {}
        return super().send(request, **options)


class SpanSender:
    def __init__(
        self, store: Store, node: str, endpoint: str, variables: Mapping[str, str]
    ) -> None:
        self._store, self._node, self._sent_to = store, node, time.time()
        headers = variables.get("OTEL_EXPORTER_OTLP_TRACES_HEADERS") or variables.get(
            "OTEL_EXPORTER_OTLP_HEADERS", ""
        )
        self._exporter = OTLPSpanExporter(
            endpoint,
            headers=dict(parse_env_headers(headers, liberal=True)),
            timeout=3,
            session=_Session(),
        )
        name = variables.get("OTEL_SERVICE_NAME") or "crewgate"
        self._resource = Resource.create({"service.name": name})

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_BEHIND)
            await self._send(time.time() - _BEHIND)

    async def close(self) -> None:
        await self._send(time.time())
        self._exporter.shutdown()  # type: ignore[no-untyped-call]

    async def _send(self, until: float) -> None:
        """What a collector does not take is dropped; the console still has it."""
        spans = await self._store.read(self._ended, self._sent_to, until)
        self._sent_to = min(max(until, self._sent_to), time.time())  # it may have been set back
        for start in range(0, len(spans), _BATCH):
            await asyncio.to_thread(self._exporter.export, spans[start : start + _BATCH])

    def _ended(self, tx: Tx, after: float, until: float) -> list[ReadableSpan]:
        ours = defaultdict(set)
        for task in totals.ended_tasks(tx, after, until):
            if task.owner in (None, self._node):
                ours[task.request].add(task.id)
        return [
            span
            for request, ended in ours.items()
            for step in traces.steps(tx, request)
            if step.id in ended
            for span in self._spans(request, step)
        ]

    def _spans(self, request: str, step: Step) -> Iterator[ReadableSpan]:
        for each in _activities(step):
            yield ReadableSpan(
                each.name,
                _context(request, each.key),
                _context(request, each.parent) if each.parent else None,
                self._resource,
                {"crewgate.request": request, "gen_ai.agent.id": step.agent} | each.attributes,
                kind=each.kind,
                status=Status(StatusCode.ERROR if each.failed else StatusCode.UNSET),
                start_time=int(each.start * 1e9),
                end_time=int(each.end * 1e9),
                instrumentation_scope=_SCOPE,
            )


def _activities(step: Step) -> Iterator[_Activity]:
    task, end = f"task {step.id}", step.ended_at or step.created_at
    yield _Activity(
        name=f"invoke_agent {step.agent}" if step.agent else step.kind,
        key=task,
        parent=f"task {step.parent}" if step.parent else "",
        start=step.created_at,
        end=end,
        failed=step.state == "failed",
        attributes={"crewgate.task.kind": step.kind, "crewgate.task.state": step.state},
    )
    for call in step.calls:
        provider, _, model = call.model.partition("/")
        about = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": call.input_tokens,
            "gen_ai.usage.output_tokens": call.output_tokens,
        }
        yield _Activity(
            name=f"chat {model}",
            key=f"call {call.id}",
            parent=task,
            start=call.at,
            end=call.at + call.seconds,
            failed=bool(call.error),
            attributes=about if call.cost is None else about | {"crewgate.cost": call.cost},
            kind=SpanKind.CLIENT,
        )
    for index, tool in enumerate(step.tools):
        yield _Activity(
            name=f"execute_tool {tool.name}",
            key=f"{task} tool {index}",
            parent=task,
            start=tool.at,
            end=end if tool.seconds is None else tool.at + tool.seconds,
            failed=tool.result is None or tool.failed,
            attributes={"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool.name},
        )


def _context(request: str, key: str) -> SpanContext:
    def number(text: str, size: int) -> int:
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:size])

    sampled = TraceFlags(TraceFlags.SAMPLED)
    return SpanContext(number(request, 16), number(f"{request} {key}", 8), False, sampled)
