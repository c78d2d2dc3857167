"""Errors that look like an outage or a bad key, but are about one request."""

import json

import pytest
from aiohttp import web

from tests.simulators.model import failure
from tests.support.models import is_summary, said


@pytest.mark.parametrize("how", ["403", "error event"])
async def test_a_blocked_message_does_not_end_a_callers_chat(site, model, set_constant, how):
    set_constant("orchestration.parking.LONGEST_PROBE_PAUSE", 0.05)

    def answer(asked):
        if "poison" not in asked.everything:
            return "ok"
        if how == "403":
            return failure(403, "flagged")
        error = json.dumps({"error": {"message": "flagged", "code": "data_inspection_failed"}})
        if asked.body.get("stream"):
            return web.Response(text=f"data: {error}\n\n", content_type="text/event-stream")
        return web.json_response(text=error)

    model.answer = answer
    await site.configure().start()
    await site.chat("my name is Ann")
    assert "this message was refused" in (await said(site, "poison"))[-1]
    assert await said(site, "hello") == ["ok"]
    assert "my name is Ann" in model.asked[-1].everything


async def test_a_history_larger_than_the_rate_is_summarised_and_not_parked(site, model):
    def answer(asked):
        if asked.size > 24_000:
            return failure(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 6000")
        return "notes" if is_summary(asked) else "ok"

    model.answer = answer
    await site.configure().start()
    for number in range(8):
        assert await said(site, f"{number} " + "word " * 700) == ["ok"]
    assert any(map(is_summary, model.asked))
