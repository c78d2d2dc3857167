"""The Python client against the real API."""

import asyncio
import pickle
import subprocess
import sys

import pytest

from crewgate import AgentPool, RunFailed, SharedMemory
from crewgate.errors import CrewgateError, InputError, NotFoundError
from gateway.web.idempotency import IdempotentCall
from store.engine import StoreUnavailable
from tests.simulators.model import call, failure
from tests.support.wire import ROOT, until


@pytest.fixture
async def pool(site, monkeypatch):
    await site.configure([{"id": "main", "shared_memory": "研究"}]).start()
    monkeypatch.setenv("CREWGATE_DIR", str(site.path))
    return AgentPool()


async def test_runs_of_one_agent_go_side_by_side_and_see_nothing_of_each_other(pool, model):
    together = asyncio.Barrier(5)

    async def answer(asked):
        await together.wait()
        assert asked.everything.count("question") == 1
        return asked.last.splitlines()[-1]

    model.answer = answer
    answers = await asyncio.gather(
        *(pool.run("main", "question", context={"n": n}) for n in range(5))
    )
    assert [each.json() for each in answers] == [{"n": n} for n in range(5)]
    assert len({each.request for each in answers}) == 5


async def test_runs_beyond_a_pools_most_start_as_others_end(pool, site, model, set_constant):
    set_constant("crewgate.client.pool.MAX_RUNS", 2)
    model.answer = lambda _: str(len(site.rows("SELECT 1 FROM tasks WHERE ended_at IS NULL")))
    assert set(await asyncio.gather(*(pool.run("main", "go") for _ in range(6)))) <= {"1", "2"}


async def test_a_start_that_is_in_doubt_is_sent_again_and_runs_once(pool, site, model, monkeypatch):
    faults = [StoreUnavailable(OSError("gone"), in_doubt=True)]

    async def fail_once_stored(*args, run=IdempotentCall.run):
        result = await run(*args)
        if faults:
            raise faults.pop()
        return result

    monkeypatch.setattr(IdempotentCall, "run", fail_once_stored)
    assert (await pool.run("main", "go"), len(model.asked), faults) == ("echo: go", 1, [])


async def test_a_question_is_logged_and_the_run_waits_for_its_answer(pool, site, model, caplog):
    model.answer = lambda a: a.results[0] if a.results else call("ask_human", question="Hue?")
    running = asyncio.create_task(pool.run("main", "go"))
    await until(lambda: "Hue?" in caplog.text)
    (question,) = (await site.api.get("/questions"))["items"]
    await site.api.post(f"/questions/{question['id']}/answer", text="ultramarine")
    assert "ultramarine" in await running and caplog.text.count("Hue?") == 1


async def test_a_named_conversation_goes_on(pool, model):
    assert await pool.run("main", "first", conversation="c") == "echo: first"
    await pool.run("main", "second", conversation="c")
    assert "echo: first" in model.asked[-1].everything


async def test_failures_say_why(pool, site, model):
    model.answer = lambda _: failure(400, "bad prompt")
    with pytest.raises(RunFailed, match="bad prompt") as failed:
        await pool.run("main", "go")
    assert pickle.loads(pickle.dumps(failed.value)).request in str(failed.value)
    for context in ({1, 2}, float("nan")):
        with pytest.raises(InputError, match="JSON cannot hold"):
            await pool.run("main", "go", context=context)
    with pytest.raises(InputError, match="http://"):
        await AgentPool(site.url.removeprefix("http://")).agents()
    with pytest.raises(CrewgateError, match="not as a gateway"):
        await AgentPool(model.url).agents()
    with pytest.raises(NotFoundError, match="Did you mean `main`"):
        await pool.run("mian", "go")
    with pytest.raises(InputError, match="task"):
        await pool.run("main", " ")
    with pytest.raises(CrewgateError, match="refused the token"):
        await AgentPool(site.url, token="wrong").agents()
    await site.stop()
    with pytest.raises(CrewgateError, match="crewgate serve"):
        await pool.run("main", "go")


async def test_a_timeout_or_a_cancellation_stops_the_run(pool, site, model):
    model.answer = lambda _: asyncio.Event().wait()
    running = asyncio.create_task(pool.run("main", "go"))
    await until(lambda: model.asked)
    running.cancel()
    await asyncio.wait([running])
    with pytest.raises(TimeoutError, match="request"):
        await pool.run("main", "go", timeout=0.5)
    assert set(site.rows("SELECT state FROM tasks")) == {("stopped",)}


async def test_a_run_that_is_cancelled_as_it_starts_is_stopped(pool, site, model, monkeypatch):
    model.answer = lambda _: asyncio.Event().wait()
    run, arrived, stored = IdempotentCall.run, asyncio.Event(), asyncio.Event()

    async def slow_to_start(call, transition):
        arrived.set()
        await asyncio.sleep(0.2)
        result = await run(call, transition)
        stored.set()
        return result

    monkeypatch.setattr(IdempotentCall, "run", slow_to_start)
    running = asyncio.create_task(pool.run("main", "go"))
    await arrived.wait()
    running.cancel()
    await asyncio.wait([running])
    await stored.wait()
    assert site.rows("SELECT state FROM tasks") == [("stopped",)]


async def test_a_run_outlives_a_restart(pool, site, model):
    model.answer = lambda _: asyncio.Event().wait()
    running = asyncio.create_task(pool.run("main", "go"))
    await until(lambda: model.asked)
    await site.stop()
    model.answer = lambda _: "after"
    await site.start()
    assert await running == "after"


async def test_shared_memory_is_the_one_that_agents_have(pool, use):
    memory = SharedMemory("研究")
    reference = await memory.set("a/b ?", {"found": [1, 2]})
    await memory.append("电池成本下降")
    assert await use.all(
        call("memory_get", ref=reference), call("memory_search", query="电池")
    ) == [
        '{"found": [1, 2]}',
        "memory://shared/研究\n- 电池成本下降",
    ]
    await use("kv_set", key="next", value="write", shared="研究")
    await memory.delete("a/b ?")
    assert await memory.items() == {"next": "write"}
    assert await memory.get("a/b ?", 0) == 0
    assert await memory.search("成本") == [(await memory.read()).strip()]
    with pytest.raises(InputError, match="letters"):
        await SharedMemory("..x").append("out")


def test_importing_crewgate_loads_nothing_else():
    code = "import crewgate, sys; print({'aiohttp', 'pydantic', 'asyncio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
