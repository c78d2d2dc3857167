"""The generic webhook."""

import asyncio
import hashlib
import hmac

import pytest

PATH, BEARER = "/channels/webhook/alerts", {"Authorization": "Bearer s3cret"}


@pytest.fixture
async def hooked(site, telegram):
    alerts = {"secret": "s3cret", "deliver_to": {"channel": "telegram", "chat": telegram.GROUP}}
    broken = {"token": "1:x", "base_url": f"{telegram.url}/nowhere"}
    channels = {
        "telegram": {"main": telegram.account(), "broken": broken},
        "webhook": {"alerts": alerts},
    }
    bindings = [{"agent": "ops", "match": {"channel": "webhook", "contains": "disk"}}]
    return await site.configure(
        [{"id": "lead"}, {"id": "ops"}], channels=channels, bindings=bindings
    ).start()


async def test_an_event_is_routed_and_answered_once_per_key(hooked, telegram, model):
    headers = BEARER | {"Idempotency-Key": "k1"}
    sends = (hooked.http.post(PATH, json={"alert": "disk 满了"}, headers=headers) for _ in range(5))
    assert {answer.status_code for answer in await asyncio.gather(*sends)} == {200}
    digest = hmac.new(b"s3cret", b"/stop @ops", hashlib.sha256).hexdigest()
    await hooked.http.post(
        PATH, content=b"/stop @ops", headers={"X-Signature-256": f"sha256={digest}"}
    )
    await hooked.settled()
    assert sorted(asked.agent for asked in model.asked) == ["lead", "ops"]
    assert "disk 满了" in model.asked_of("ops")[0].last
    assert len(telegram.posts(telegram.GROUP)) == 2


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ({}, b"hi", 401),
        ({"X-Signature-256": "sha256=00"}, b"hi", 401),
        (BEARER | {"Content-Type": "application/json"}, b"{oops", 400),
        (BEARER, b" ", 400),
    ],
)
async def test_a_bad_request_is_refused(hooked, headers, body, status):
    assert (await hooked.http.post(PATH, content=body, headers=headers)).status_code == status
    assert hooked.rows("SELECT * FROM tasks") == []


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 2000000\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n200000\r\n" + b"x" * 1_100_000,
    ],
    ids=["declared", "chunked"],
)
async def test_an_oversized_body_is_refused_before_it_has_all_come(hooked, rest):
    reader, writer = await asyncio.open_connection("127.0.0.1", hooked.http.base_url.port)
    writer.write(f"POST {PATH} HTTP/1.1\r\nHost: x\r\n".encode() + rest)
    assert b" 413 " in await reader.readline()
    writer.close()
