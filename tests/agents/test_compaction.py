"""Long histories. The fake model refuses any request that parts a call from its result."""

import asyncio

import pytest

from tests.simulators.anthropic import error
from tests.simulators.model import FakeModel, call, failure
from tests.support.models import PROBES, Probes, is_summary, rebuilt_texts, said, sent_texts
from tests.support.wire import until

OVERFLOW = "This model's maximum context length is 4000 tokens."


@pytest.fixture
def short_memory(set_constant):
    set_constant("agents.compaction.MAX_TURNS", 3)
    set_constant("agents.compaction.TURNS_KEPT", 1)


async def test_a_long_chat_sends_a_summary_and_its_latest_turns(site, model, short_memory):
    model.answer = lambda a: f"notes {sum(map(is_summary, model.asked))}" if is_summary(a) else "ok"
    await site.configure().start()
    for number in range(6):
        assert await said(site, f"message {number}.") == ["ok"]
    first, second = filter(is_summary, model.asked)
    last = model.asked[-1]
    assert len(last.messages) <= 7
    assert "notes 1" in second.messages[1]["content"]
    assert "notes 2" in last.messages[1]["content"]
    for number in range(6):
        assert any(f"message {number}." in each.everything for each in (first, second, last))
    for summary in (first, second):  # it extends the request before it, which is cached
        before = model.asked[model.asked.index(summary) - 1]
        assert summary.messages[:-2] == before.messages
        assert summary.body | {"messages": []} == before.body | {"messages": []}
    for asked in model.asked:  # after a summary too, the first turn says where it is
        turns = [each["content"] for each in asked.messages if "message " in each["content"]]
        assert "asked by" in turns[0]
    assert "meanwhile" not in last.everything  # what was folded is not told again as missed
    assert await rebuilt_texts(site) == sent_texts(model)


async def test_a_model_that_goes_on_working_is_asked_to_summarise_a_record(
    site, model, short_memory
):
    misses = [call("deploy", what="v1"), "NO_REPLY"]

    def answer(asked):
        if not is_summary(asked):
            return "ok"
        return misses.pop() if asked.tools else "notes"

    model.answer = answer
    await site.configure([{"id": "main", **PROBES}]).start()
    probes = Probes(site)
    for number in range(6):
        assert await said(site, f"message {number}.") == ["ok"]
    assert not misses and not probes.deployed
    summaries = site.rows("SELECT body FROM journal WHERE kind = 'summary'")
    assert [r"]\nnotes" in body for (body,) in summaries] == [True, True]


@pytest.mark.parametrize("window", [{"context_window": 4000}, {}], ids=["known", "overflows"])
async def test_one_long_turn_is_compacted_between_its_steps(site, model, window):
    def answer(asked):
        if asked.size > 16_000:
            return failure(400, OVERFLOW)
        if is_summary(asked):
            return "I looked a lot"
        return (
            "done"
            if len(probes.deployed) == 12
            else [call("look", size=500), call("deploy", what=f"v{len(probes.deployed)}")]
        )

    model.answer = answer
    await site.configure([{"id": "main", **PROBES, **window}]).start()
    probes = Probes(site)
    assert await said(site, "the assignment") == ["done"]
    assert len(probes.deployed) == 12
    assert "I looked a lot" in model.asked[-1].everything
    assert all("the assignment" in a.everything for a in model.asked if not is_summary(a))
    assert any(asked.size > 16_000 for asked in model.asked) == (not window)
    assert await rebuilt_texts(site) == sent_texts(model)


async def test_a_result_too_large_for_the_window_is_clipped(site, model):
    def answer(asked):
        if asked.size > 16_000:
            return failure(400, OVERFLOW)
        return "done" if asked.results else call("look", size=8000)

    model.answer = answer
    await site.configure([{"id": "main", **PROBES}]).start()
    Probes(site)
    assert await said(site, "go") == ["done"]
    assert "characters left out" in model.asked[-1].results[0]
    assert await rebuilt_texts(site) == sent_texts(model)


async def test_a_message_too_large_for_the_window_fails_alone(site, claude):
    too_long = "prompt is too long: 9000 tokens > 4000 maximum"
    claude.answer = lambda a: (
        error(400, "invalid_request_error", too_long) if a.size > 16_000 else "ok"
    )
    providers = {"anthropic": {"base_url": claude.url}}
    await site.configure(
        [{"id": "main", "model": "anthropic/claude-sonnet-4-6"}], providers=providers
    ).start()
    assert "prompt is too long" in (await said(site, "word " * 8000))[0]
    assert await said(site, "short") == ["ok"]


async def test_an_excerpt_stands_in_when_the_model_will_not_summarise(site, model, short_memory):
    model.answer = lambda asked: failure(400, "no") if is_summary(asked) else "ok"
    await site.configure().start()
    for text in ("my name is Ann", "two", "three", "four"):
        assert await said(site, text) == ["ok"]
    assert "[You were told]" in model.asked[-1].messages[1]["content"]
    assert "my name is Ann" in model.asked[-1].messages[1]["content"]


async def test_a_turn_that_waited_through_a_compaction_resumes_with_its_call(
    site, model, short_memory
):
    built = asyncio.Event()

    async def answer(asked):
        if asked.agent == "dev":
            await built.wait()
            return "built"
        if is_summary(asked):
            return "notes"
        if asked.last.endswith("build it"):
            return call("delegate", agent="dev", task="build")
        return f"dev has {asked.results[0]}" if asked.results else "ok"

    model.answer = answer
    await site.configure([{"id": "lead", "talks_to": "dev"}, {"id": "dev"}]).start()
    waiting = asyncio.create_task(said(site, "build it"))
    await until(lambda: model.asked_of("dev"))
    for number in range(5):
        await site.chat(f"chatter {number}")
    assert "build it" not in model.asked[-1].everything
    built.set()
    assert await waiting == ["dev has built"]
    assert "build it" in model.asked[-1].everything
    assert await said(site, "thanks") == ["ok"]
    assert len(model.asked_of("dev")) == 1
    assert await rebuilt_texts(site) == sent_texts(model)


async def test_a_stopped_tool_call_does_not_spoil_later_turns(site, model):
    model.answer = lambda asked: call("hang") if asked.last.endswith("hang") else "ok"
    await site.configure([{"id": "main", **PROBES}]).start()
    Probes(site)
    await site.api.post("/chat", text="hang")
    await until(lambda: site.rows("SELECT 1 FROM journal WHERE kind = 'started'"))
    await site.chat("/stop")
    assert await said(site, "hello") == ["ok"]


async def test_a_history_is_summarised_before_ollama_would_drop_some_of_it(site, model):
    model.ollama_window, model.answer = 4096, lambda _: "ok"
    providers = {"ollama": {"base_url": f"{model.url}/v1"}}
    await site.configure([{"id": "main", "model": "ollama/main"}], providers=providers).start()
    for number in range(6):
        assert await said(site, f"{number} " + "word " * 600) == ["ok"]
    assert any(map(is_summary, model.asked))
    assert max(model.usage(each)[0] for each in model.asked) < 4096


async def test_ollama_is_found_under_another_name_and_as_a_fallback(site, model):
    is_down = False

    def answer(asked):
        return failure(503) if is_down and asked.body["model"] == "main" else "ok"

    model.answer = answer
    async with FakeModel() as ollama:
        ollama.ollama_window, ollama.answer = 4096, lambda _: "from the attic"
        providers = {
            "cloud": {"base_url": f"{model.url}/v1"},
            "attic": {"base_url": f"{ollama.url}/v1"},
        }
        agents = [{"id": "main", "model": "cloud/main", "fallbacks": ["attic/small"]}]
        await site.configure(agents, providers=providers).start()
        for number in range(4):
            assert await said(site, f"{number} " + "word " * 6000) == ["ok"]
        assert not any(map(is_summary, model.asked))  # an unused fallback costs no history
        is_down = True
        assert await said(site, "and now?") == ["from the attic"]
        assert any(map(is_summary, ollama.asked))
        assert max(ollama.usage(each)[0] for each in ollama.asked) < 4096
