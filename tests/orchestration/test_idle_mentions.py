"""A mention that wakes nobody."""

from tests.simulators.model import call

TEAM = [{"id": "lead", "talks_to": "dev"}, {"id": "dev", "talks_to": "qa"}, {"id": "qa"}]


async def test_an_agent_that_asks_in_vain_answers_again(any_chat, model):
    model.answer = lambda asked: (
        "Please ask QA." if "@qa would wake nobody" in asked.last else "@qa please test"
    )
    await any_chat.start(TEAM)
    said = await any_chat.say("have it tested")
    assert "Please ask QA." in said and "please test" not in said
    assert [each.agent for each in model.asked] == ["lead", "lead"]


async def test_an_agent_that_insists_is_not_asked_a_third_time(site, model):
    model.answer = lambda asked: "@qa please test"
    await site.configure(TEAM).start()
    assert [post["text"] for post in await site.chat("go")] == ["@qa please test"]
    assert len(model.asked) == 2


async def test_thanks_cost_no_call_and_the_agent_learns_at_its_next_turn(site, model):
    answers = {
        "lead": iter(["@dev build it", "Done. Thanks, @qa"]),
        "dev": iter(["@qa test it", "Built, @lead"]),
        "qa": iter(["Fine. Thanks, @dev and @lead"]),
    }
    model.answer = lambda asked: next(answers[asked.agent], "ok")
    await site.configure(TEAM).start()
    await site.chat("go")
    assert len(model.asked) == 5
    await site.chat("@lead @dev @qa next")
    told = {each.agent: each.everything for each in model.asked[5:]}
    assert "@qa woke nobody" in told["lead"] and "answer, @lead woke nobody" in told["qa"]
    assert "woke nobody" not in told["dev"]


async def test_a_mention_in_a_posted_message_is_reported_in_its_result(site, model):
    model.answer = lambda asked: "ok" if asked.results else call("message", text="@dev look")
    await site.configure(TEAM, defaults={"tools": {"allow": "message"}}).start()
    await site.chat("go")
    assert "@dev woke nobody" in model.asked[-1].results[0]


async def test_a_teammate_asked_in_a_direct_chat_sees_only_what_it_is_asked(site, model):
    answers = iter(["Noted.", "@dev first", "One.", "Done.", "@dev second", "Two.", "Done."])
    model.answer = lambda asked: next(answers)
    await site.configure(TEAM).start()
    for text in ("a secret", "go", "go on"):
        await site.chat(text, agent="lead")
    seen = model.asked_of("dev")[-1].everything
    assert "first" in seen and "second" in seen and "secret" not in seen


async def test_a_turn_that_waited_is_told_too(site, model):
    answers = iter([call("delegate", agent="dev", task="build"), "Built.", "@qa test", "Ask QA."])
    model.answer = lambda asked: next(answers)
    await site.configure(TEAM).start()
    assert [post["text"] for post in await site.chat("go")] == ["Ask QA."]
