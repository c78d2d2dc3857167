"""One server on SQLite: starting, stopping, and a disk that is full."""

import asyncio
import signal

import psutil
import pytest

from crewgate.errors import CrewgateError, InputError
from gateway.server import serving
from gateway.team.folder import Folder
from tests.support.nodes import Held
from tests.support.wire import free_port, need, until


def with_bot(site, telegram):
    return site.configure(channels={"telegram": {"main": telegram.account(allow_from="*")}})


async def test_sigterm_finishes_the_turn_and_sends_its_reply(site, model, telegram):
    site.shortcuts = False
    model.answer = held = Held()
    await with_bot(site, telegram).spawn()
    second = await site.cli("serve")
    assert (second.code, "already running" in second.err) == (1, True)

    await telegram.say("hello")
    await until(lambda: held.waiting)
    stopping = asyncio.create_task(site.stop(signal.SIGTERM))
    await until(lambda: not telegram.bots["main"].poll)  # it takes nothing new
    held.release()
    assert await stopping == 0
    assert (telegram.texts(), len(model.asked)) == (["echo: hello"], 1)


async def test_a_turn_that_outlasts_the_drain_costs_no_retry(site, model):
    model.answer = held = Held()
    await site.configure(limits={"retries": 0, "turns_per_request": 1}).start()
    await site.api.post("/chat", text="hi")
    for _ in range(4):
        await until(lambda: held.waiting)
        await site.stop()
        assert site.rows("SELECT state, attempts, crashes FROM tasks") == [("ready", 0, 0)]
        await until(lambda: not held.waiting)
        await site.start()
    held.release()
    await site.settled()
    assert site.rows("SELECT state, result FROM tasks") == [("done", "echo: hi")]


async def test_a_full_disk_acknowledges_nothing_and_needs_no_restart(site, model, telegram):
    need(hasattr(psutil, "RLIMIT_FSIZE"), "a way to limit a process's file sizes")

    async def is_ready():
        return (await site.http.get("/readyz")).status_code == 200

    async def is_unready():
        return not await is_ready()

    model.answer = held = Held()
    await with_bot(site, telegram).spawn()
    await telegram.say("before", user=telegram.BOB)
    await until(lambda: held.waiting)
    server, unlimited = psutil.Process(site.process.pid), psutil.RLIM_INFINITY
    server.rlimit(psutil.RLIMIT_FSIZE, (1, unlimited))  # its log cannot grow either
    held.release()
    polls = telegram.calls["getUpdates"]
    saying = asyncio.create_task(telegram.say("meanwhile"))
    await until(is_unready)
    await until(lambda: telegram.calls["getUpdates"] > polls + 1)
    assert not saying.done()

    server.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
    await saying
    await until(is_ready)
    await site.settled()
    assert sorted(telegram.texts()) == ["echo: before", "echo: meanwhile"]
    assert len(model.asked) == 2
    assert site.rows("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize(
    ("variables", "role", "complaint"),
    [
        ("", "worker", "--role worker needs"),
        ("CREWGATE_REDIS_URL=redis://127.0.0.1:1", "all", "needs a PostgreSQL"),
        ("CREWGATE_DATABASE_URL=mysql://me:hunter2@db/x", "all", "postgresql://user"),
        ("CREWGATE_DATABASE_URL=hunter2", "all", "postgresql://user"),
        ("CREWGATE_DATABASE_URL=postgres:///x\nCREWGATE_REDIS_URL=hunter2", "all", "redis://host"),
    ],
)
async def test_wrong_settings_are_named_without_their_secrets(site, variables, role, complaint):
    site.configure().write(".env", variables)
    with pytest.raises(InputError, match=complaint) as refusal:
        async with serving(Folder(site.path), role):
            pass
    assert "hunter2" not in str(refusal.value)


async def test_a_database_that_never_comes_is_a_clear_error(site, set_constant):
    set_constant("gateway.server.DATABASE_PATIENCE", 0)
    url = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/x"
    site.configure().write(".env", f"CREWGATE_DATABASE_URL={url}")
    with pytest.raises(CrewgateError, match="The database is unavailable") as refusal:
        await site.start()
    assert "hunter2" not in str(refusal.value)
