"""Metrics, OpenTelemetry and logs."""

import json
import logging
import warnings

import pytest
import structlog
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from gateway.observability import logs
from tests.simulators.model import failure
from tests.support.gateways import TOKEN
from tests.support.handoffs import PRICES, TEAM, hand_off
from tests.support.wire import LocalServer, until


@pytest.mark.parametrize("settling", [0, 60])
async def test_metrics_count_each_thing_once(site, model, set_constant, settling):
    set_constant("gateway.observability.metrics.SETTLING_SECONDS", settling)
    model.answer, model.usage = hand_off, lambda asked: (100, 10)
    await site.configure(TEAM, prices=PRICES).start()

    async def total(name, **labels):
        families = text_string_to_metric_families((await site.http.get("/metrics")).text)
        samples = (s for each in families for s in each.samples if s.name == f"crewgate_{name}")
        return sum(s.value for s in samples if labels.items() <= s.labels.items())

    for count in (1, 2):
        await site.chat("@Lead go", chat=str(count))
        assert await total("messages_total", channel="local", tier="mention") == count
        assert await total("tasks_total", state="done") == 2 * count
        assert await total("model_calls_total", agent="pm", outcome="ok") == 2 * count
        assert await total("model_call_seconds_bucket", le="1800.0") == 4 * count
        assert await total("tokens_total", kind="input") == 400 * count
        assert await total("cost_total") == pytest.approx(0.48 * count)


async def test_a_collector_gets_one_tree_of_spans_and_no_text(site, model):
    bodies = []

    async def collect(request):
        assert request.headers["x-team"] == "a"
        bodies.append(await request.read())
        return web.Response()

    collector = LocalServer()
    collector.app.router.add_post("/v1/traces", collect)
    async with collector:
        model.answer = hand_off
        variables = (
            f"OTEL_EXPORTER_OTLP_ENDPOINT={collector.url}\nOTEL_EXPORTER_OTLP_HEADERS=x-team=a"
        )
        site.write(".env", variables)
        await site.configure(TEAM).start()
        await site.chat("@Lead a private wish")
        await site.stop()
    batches = [ExportTraceServiceRequest.FromString(body).resource_spans[0] for body in bodies]
    spans = [span for batch in batches for span in batch.scope_spans[0].spans]
    names = {span.span_id: span.name for span in spans}
    assert sorted((names.get(span.parent_span_id, ""), span.name) for span in spans) == [
        ("", "invoke_agent lead"),
        *[("invoke_agent lead", "chat lead")] * 2,
        ("invoke_agent lead", "invoke_agent pm"),
        *[("invoke_agent pm", "chat pm")] * 2,
        ("invoke_agent pm", "execute_tool kv_set"),
    ]
    assert len({span.trace_id for span in spans}) == 1
    sent = b"".join(bodies)
    assert site.last_request.encode() in sent
    assert b"private wish" not in sent and b"the spec" not in sent


async def test_the_servers_log_is_json_with_request_ids_and_no_text(site, model):
    await site.configure(TEAM).spawn()
    await site.chat("a private wish")
    answered, model.answer = site.last_request, lambda asked: failure(400, "no")
    await site.chat("a private wish")
    await until(lambda: site.last_request in site.log_file.read_text())
    await site.stop()
    text = site.log_file.read_text()
    lines = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    assert {answered, site.last_request} <= {line.get("request") for line in lines}
    assert "private wish" not in text and TOKEN not in text


def test_secrets_and_what_exceptions_and_libraries_quote_stay_out_of_the_log(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
    before, words = dict(structlog.get_config()), "a private wish"
    logs.set_up_logging()
    try:
        logs.hide("sk-12345678")
        structlog.get_logger().warning("down", reason="GET /botsk-12345678/getMe")
        logging.getLogger("sdk").error("could not send %s", words)
        logging.getLogger("sdk").error(f"bad frame: {words}")
        warnings.showwarning(f"odd value {words}", UserWarning, "sdk.py", 7)
        try:
            int(words)
        except ValueError:
            structlog.get_logger().exception("crashed")
    finally:
        structlog.configure(**before)
    text = capsys.readouterr().err
    down, library, formatted, warned, crashed = map(json.loads, text.splitlines())
    assert down["reason"] == "GET /bot***/getMe"
    assert (library["logger"], library["event"]) == ("sdk", "could not send %s")
    assert formatted["event"] == "bad frame:"
    assert (warned["event"], warned["at"]) == ("UserWarning", "sdk.py:7")
    assert "int(words)" in crashed["exception"] and crashed["exception"].endswith("ValueError")
    assert words not in text
