"""Loops, empty responses, calls written as text, and words of silence beside an answer."""

import itertools
import json

import pytest

from agents.models.call_markup import before_call_markup, has_call_markup
from tests.simulators.model import call
from tests.support.models import PROBES, Probes, Screen, said
from tests.support.tool_calls import one, start

WRITTEN = '<tool_call>\n{"name": "deploy", "arguments": {"what": "site"}}\n</tool_call>'


def raw_call(name, arguments="{}", id="call_0"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def script(model, *answers):
    remaining = iter(answers)
    model.answer = lambda _: next(remaining)


@pytest.fixture
async def probes(site):
    await site.configure([{"id": "main", **PROBES}]).start()
    return Probes(site)


@pytest.mark.parametrize("paths", ["a", "ab"])
async def test_a_model_that_repeats_a_call_is_told_and_then_stopped(site, model, paths):
    names = itertools.cycle(paths)
    model.answer = lambda _: call("read", path=next(names))
    await site.configure().start()
    (line,) = await said(site, "capital of France?")
    assert "the same `read` call 5 times" in line
    told = ["same `read` call 3 times" in asked.everything for asked in model.asked]
    assert (told.index(True), len(told)) == {"a": (3, 5), "ab": (6, 10)}[paths]
    model.answer = lambda _: "Paris"
    assert await said(site, "well?") == ["Paris"]


async def test_a_model_that_heeds_the_warning_answers(site, model):
    model.answer = lambda asked: "Paris" if "3 times" in asked.last else call("read", path="a")
    await site.configure().start()
    assert await said(site, "capital of France?") == ["Paris"]


async def test_the_same_result_after_new_work_is_no_loop(site, model, probes):
    rounds = [(call("deploy", what=str(n)), call("look")) for n in range(6)]
    script(model, *itertools.chain(*rounds), [call("look")] * 6, "done")
    assert await said(site, "go") == ["done"]
    assert "same result" not in model.asked[-1].everything


async def test_polling_is_no_loop(site, model):
    await start(site)
    name = (await one(site, "process", command="sleep 60", wait=0)).split()[0]
    polls = [call("process", action="poll", id=name, wait=0.01)] * 6
    sleeps = [call("exec", command="sleep 0.01; test -e ready")] * 5
    script(model, *polls, *sleeps, "not yet")
    assert await said(site, "go") == ["not yet"]
    assert model.asked[3].results == [f"{name} [running]"]
    assert "same result" not in model.asked[-1].everything


async def test_an_answer_beside_a_call_outlives_an_empty_response(site, model, probes):
    both = {"content": "It is 42.", "tool_calls": call("deploy", what="note")}
    model.answer = lambda asked: "" if asked.results else both
    assert await said(site, "how many?") == ["It is 42."]
    assert probes.deployed == ["note"]
    script(model, {"content": "Let me look.", "tool_calls": call("look")}, "", "It is 43.")
    assert await said(site, "and now?") == ["It is 43."]


async def test_a_call_written_as_text_is_made_and_never_shown(site, model, probes):
    screen = Screen(site)
    script(model, f"Deploying.\n{WRITTEN}", "<tool_response>\nDeployed.\n</tool_response>")
    assert await said(site, "deploy") == ["Deployed."]
    assert probes.deployed == ["site"]
    assert "Deploying." in screen.shown
    assert not any("<tool_call" in shown for shown in screen.shown)
    assert "<tool_call>" not in model.asked[1].everything


@pytest.mark.parametrize(
    "markup",
    [
        '<tool_call>{"name": "deploy", "arguments": {"what"',
        "<tool_call>\n<function=deploy>\n<parameter=what>x</parameter>\n</function>\n</tool_call>",
        "On it. <tool_call>deploy<arg_key>what</arg_key><arg_value>x</arg_value></tool_call>",
        '<minimax:tool_call>\n<invoke name="deploy">',
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.deploy:0",
        '[TOOL_CALLS][{"name": "deploy"}]',
    ],
)
def test_call_markup_is_recognised_and_held_back_from_its_first_letter(markup):
    assert has_call_markup(markup)
    assert not any("<" in before_call_markup(markup[:end]) for end in range(len(markup)))


@pytest.mark.parametrize(
    "text",
    [
        "Qwen wraps its calls in <tool_call> tags.",
        f"Like this:\n```\n{WRITTEN}\n```",
        'It writes `<tool_call>{"name": "x"}</tool_call>`.',
        json.dumps({"sample": WRITTEN.replace("\n", "")}),
    ],
)
def test_markup_that_is_spoken_of_is_an_answer(text):
    assert not has_call_markup(text)


async def test_markup_that_cannot_be_read_is_sent_back_once(site, model, probes):
    broken = '<tool_call>{"name": "deploy", "argu'
    script(model, broken, "Here you are.", broken, broken)
    assert await said(site, "deploy") == ["Here you are."]
    assert "it was not run" in model.asked[1].last
    (line,) = await said(site, "again")
    assert "wrote a tool call as text" in line
    assert probes.deployed == []


async def test_odd_calls_are_stored_in_a_form_that_any_provider_takes(site, model, probes):
    calls = [
        raw_call("functions.deploy", json.dumps(json.dumps({"what": "twice encoded"}))),
        raw_call("Look<|channel|>commentary", "null"),
        raw_call("部署 it", '{"what": '),
    ]
    script(model, {"tool_calls": calls}, {"tool_calls": [raw_call("look")]}, "done")
    assert await said(site, "go") == ["done"]
    assert probes.deployed == ["twice encoded"]
    assert model.asked[1].results[1:] == ["seen ", "Error: you have no tool `unnamed`."]
    sent = [each for m in model.asked[-1].messages for each in m.get("tool_calls", ())]
    assert len({each["id"] for each in sent}) == 4
    assert [each["function"]["name"] for each in sent] == ["deploy", "look", "unnamed", "look"]
    assert all(isinstance(json.loads(each["function"]["arguments"]), dict) for each in sent)


async def test_a_word_of_silence_is_not_posted_or_previewed_with_an_answer(site, model, probes):
    screen = Screen(site)
    script(model, "The build is green again.\n\nNO_REPLY")
    assert await said(site, "well?") == ["The build is green again."]
    assert not any("NO" in shown for shown in screen.shown)


async def test_a_question_put_to_an_agent_never_meets_silence(site, model, telegram):
    account = telegram.account(groups=[telegram.GROUP], require_mention=False, streaming=False)
    await site.configure(channels={"telegram": {"main": account}}).start()
    for text, answers, posted in (
        ("@main thanks, see https://example.com/?q=1", ["NO_REPLY"], ""),
        ("lunch, anyone?", ["NO_REPLY"], ""),
        ("@main is it done?", ["NO_REPLY", "Not yet."], "Not yet."),
        ("@main 做完了吗", ["NO_REPLY", "NO_REPLY"], "main gave no answer"),
    ):
        telegram.posted.clear()
        model.asked.clear()
        script(model, *answers)
        await telegram.say(text, chat=telegram.GROUP)
        await site.settled()
        assert [each.split(" (")[0] for each in telegram.texts()] == [posted] * bool(posted)
        assert len(model.asked) == len(answers)
    assert "That question was put to you" in model.asked[-1].last
