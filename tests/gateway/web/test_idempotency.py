"""A write whose answer is lost runs once when it is sent again."""

import asyncio

import httpx2
from aiohttp import web

from gateway.cli.connection import Connection
from tests.support.wire import LocalServer, until
from tests.support.workflows import write_flow


async def test_each_call_that_starts_work_runs_once_for_its_key(
    site, model, database_url, monkeypatch
):
    monkeypatch.setenv("CREWGATE_DATABASE_URL", database_url)
    write_flow(site, [{"id": "one", "agent": "main"}])
    await site.configure().start()

    async def twice(path, **body):
        sending = (site.http.post(path, json=body, headers={"Idempotency-Key": path}) for _ in "12")
        first, second = (each.raise_for_status().json() for each in await asyncio.gather(*sending))
        assert first.get("request", first.get("id")) == second.get("request", second.get("id"))
        if "request" in first:
            _ = [progress async for progress in site.api.follow(first["request"])]
        return first

    await twice("/api/v1/chat", text="hello")
    await twice("/api/v1/agents/main/runs", task="work")
    run = await twice("/api/v1/workflows/flow/runs", input="go")
    await twice(f"/api/v1/runs/{run['id']}/retry", step="one")
    await twice("/v1/chat/completions", model="main", messages=[{"role": "user", "content": "hi"}])
    assert len(model.asked) == 5

    reused = {"Idempotency-Key": "/api/v1/chat"}
    refused = await site.http.post("/api/v1/chat", json={"text": "other"}, headers=reused)
    assert refused.status_code == 400 and "different call" in refused.text


async def test_a_refused_call_does_not_use_up_its_key(site):
    await site.configure().start()
    for path, status in (("/api/v1/runs/none/retry", 404), ("/api/v1/chat", 200)):
        body = {"text": "hi"} if status == 200 else {}
        answer = await site.http.post(path, json=body, headers={"Idempotency-Key": "k"})
        assert answer.status_code == status


async def test_a_command_sends_again_when_its_answer_is_lost(site):
    await site.configure().start()
    keys = []

    async def relay(request):
        keys.append(key := request.headers["Idempotency-Key"])
        body = await request.json()
        answer = await site.http.post(request.path, json=body, headers={"Idempotency-Key": key})
        if len(keys) == 1:
            request.transport.close()
        return web.json_response(answer.json())

    (proxy := LocalServer()).app.router.add_post("/api/v1/chat", relay)
    async with proxy, httpx2.AsyncClient(base_url=proxy.url, verify=False) as http:
        accepted = await Connection(http).post("/chat", text="pay Bob")
    assert len(keys) == 2
    assert site.rows("SELECT request FROM tasks") == [(accepted["request"],)]


async def test_an_openai_client_with_a_key_comes_back_for_its_answer(site, model):
    released = asyncio.Event()

    async def slowly(_):
        await released.wait()
        return "at last"

    def ask():
        body = {"model": "main", "messages": [{"role": "user", "content": "hi"}]}
        return site.http.post("/v1/chat/completions", json=body, headers={"Idempotency-Key": "k"})

    model.answer = slowly
    await site.configure().start()
    first = asyncio.create_task(ask())
    await until(lambda: model.asked)
    first.cancel()
    await asyncio.wait([first])
    await site.api.get("/agents")  # by now the gateway has seen it hang up
    released.set()
    assert "at last" in (await ask()).text and len(model.asked) == 1
