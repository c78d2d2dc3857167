"""Before deciding, a person may ask about the work, or send it back with what to change."""

import re

import pytest
from PIL import Image

from store import tasks
from tests.simulators.model import call
from tests.support.pictures import encoded, sent_to
from tests.support.workflows import TEAM, in_group, last_run, run_flow, script, to_group, write_flow

DRAFT = [{"id": "draft", "agent": "writer", "approve": "Right?"}]
CAREFUL = [{"id": "main", "confirm": "write"}]
WRITING = call("write", path="plan.md", content="Use SQLite")
SHOTS = [encoded(Image.new("RGB", (8, 8), (10 * n, 0, 0))) for n in range(2)]


async def still_open(site):
    return len((await site.api.get("/questions"))["items"])


async def test_a_question_reaches_the_author_and_a_later_yes_approves(site, model, ann):
    script(model, writer=["First draft", "It adds one line."])
    write_flow(site, DRAFT)
    await ann.open(TEAM)
    await ann.say("/workflow run flow")
    await ann.reply(await ann.sees("Right?"), "show me the diff first")
    answer = await ann.sees("It adds one line.")
    asked = model.asked_of("writer")[-1]
    assert "is still open" in asked.last and asked.last.endswith("show me the diff first")
    assert any(each["content"] == "First draft" for each in asked.messages)
    assert await still_open(site)
    await ann.reply(answer, "yes")
    assert (await last_run(site, "done"))["result"] == "First draft"


async def test_a_plain_question_and_a_plain_yes_do_the_same_for_a_call(site, model, ann):
    script(model, main=[WRITING, "It is a new file.", "Written"])
    await ann.open(CAREFUL)
    await ann.say("write the plan")
    await ann.say("show me the diff first")
    await ann.sees("It is a new file.")
    assert "Use SQLite" in model.asked[-1].last
    assert await still_open(site)
    await ann.say("yes")
    await ann.sees("Written")
    assert "Wrote plan.md" in model.asked[-1].results[-1]


async def test_a_yes_that_may_be_for_something_else_approves_nothing(site, model, ann):
    script(model, main=[WRITING, "Sunny. Do you want the forecast?", "Rain later.", "Good"])
    await ann.open(CAREFUL)
    await ann.say("write the plan")
    await ann.say("how is the weather?")
    await ann.say("yes")
    await ann.sees("meant for something else")
    await ann.sees("Rain later.")
    await ann.say("ok")
    assert await still_open(site)


async def test_a_yes_after_an_answer_about_something_else_approves_nothing(site, model, ann):
    script(model, main=[WRITING, "Sunny. I can add the forecast.", "Rain later."])
    await ann.open(CAREFUL)
    await ann.say("write the plan")
    await ann.say("how is the weather?")
    await ann.reply(await ann.sees("Sunny"), "yes")
    await ann.sees("meant for something else")
    await ann.sees("Rain later.")
    assert await still_open(site)


async def test_a_yes_counts_after_answers_that_the_agent_marks_as_about_it(site, model, ann):
    def answer(asked):
        mark = re.search("begin with “(.*?)”", asked.last)
        return "Written" if asked.results else f"{mark[1]} It is." if mark else WRITING

    model.answer = answer
    await ann.open(CAREFUL)
    for text in ("write the plan", "is it safe?", "and can it be undone?", "yes"):
        await ann.say(text)
    await ann.sees("Written")


@pytest.mark.parametrize(
    "asked, said", [("show me the diff first", "ok thanks"), ("明天开会吗", "同意")]
)
async def test_mere_agreement_with_an_answer_approves_nothing(site, model, asked, said):
    script(model, main=[WRITING, "Here you are.", "Good"])
    await site.configure(CAREFUL).start()
    for text in ("write the plan", asked, said):
        await site.chat(text)
    assert await still_open(site)


@pytest.mark.parametrize("as_album", [False, True])
async def test_a_question_about_a_card_brings_its_pictures_in_one_turn(
    site, model, telegram, set_constant, as_album
):
    set_constant("gateway.core.intake.utterances.WAIT_FOR_REST", 600)
    script(model)
    write_flow(site, DRAFT)
    await in_group(site, telegram).start()
    await telegram.say("/workflow run flow", chat=telegram.GROUP, at=["main"])
    reply = {"chat": telegram.GROUP, "reply_to": await telegram.wait_for("Right?")}
    where = reply | {"media_group_id": "7"} if as_album else {"chat": telegram.GROUP}
    for shot in SHOTS:
        await telegram.say("", **telegram.photo(shot), **where)
    await telegram.say("does it match these?", **reply)
    await site.settled()
    assert [(a.agent, sent_to(a)) for a in model.asked[1:]] == [("writer", SHOTS)]
    assert model.asked[1].last.count("is still open") == 1


async def test_a_bare_picture_does_not_end_the_wait_for_a_reason(site, model, telegram):
    script(model)
    write_flow(site, DRAFT)
    await in_group(site, telegram).start()
    await telegram.say("/workflow run flow", chat=telegram.GROUP, at=["main"])
    await telegram.press(await telegram.wait_for("Right?"), "Revise")
    await telegram.wait_for("What should change?")
    await telegram.say("", **telegram.photo(SHOTS[0]), chat=telegram.GROUP)
    await telegram.say("make it red", chat=telegram.GROUP)
    await site.settled()
    assert "REVISE by Ann: make it red" in model.asked[-1].last
    assert sent_to(model.asked[-1]) == SHOTS[:1]


async def test_an_album_with_a_reason_reaches_an_earlier_step_and_wins_meanwhile(
    site, model, telegram, set_constant
):
    set_constant("orchestration.questions.ALBUM_SECONDS", 60)
    script(model, writer=["Draft", call("ask_human", question="Which font?"), "Second draft"])
    confirm = {"id": "confirm", "approve": "Right?", "next": {"REVISE": "draft"}}
    write_flow(site, [{"id": "draft", "agent": "writer"}, confirm])
    await in_group(site, telegram).start()
    await telegram.say("/workflow run flow", chat=telegram.GROUP, at=["main"])
    card, group = await telegram.wait_for("Right?"), {"chat": telegram.GROUP}
    album = group | {"media_group_id": "7", "reply_to": card}
    for text, shot in zip(("REVISE: like these", ""), SHOTS, strict=True):
        await telegram.say(text, **telegram.photo(shot), **album)
    await telegram.say("/approve", reply_to=card, **group)
    await telegram.wait_for("already settled. Sent back by Ann")
    await site.execute("UPDATE tasks SET due = 0")
    await site.gateway.store.run(lambda tx: tx.signal(tasks.lanes.topic))  # wakes the dispatcher
    asking = await telegram.wait_for("Which font?")
    assert sent_to(model.asked[-1]) == SHOTS and "like these" in model.asked[-1].last
    font = telegram.document("font.txt", b"Garamond")
    await telegram.say("this one", **font, reply_to=asking, **group)
    await telegram.wait_for("Second draft")
    assert "Garamond" in model.asked[-1].results[-1] and len(model.asked) == 3


async def test_a_yes_after_two_cards_asks_which(site, model, ann):
    write_flow(site, [{"id": each, "approve": f"{each}?", "blocked_by": []} for each in "ab"])
    await ann.open(TEAM)
    await ann.say("/workflow run flow")
    await ann.say("yes")
    await ann.sees("Several are waiting")
    assert await still_open(site) == 2


async def test_revise_asks_what_to_change_and_the_next_words_are_the_reason(site, model, ann):
    script(model)
    write_flow(site, DRAFT)
    await ann.open(TEAM)
    await ann.say("/workflow run flow")
    await ann.press(await ann.sees("Right?"), "Revise")
    await ann.sees("What should change?")
    await ann.say("ok")
    assert len(model.asked) == 1
    await site.stop()
    await site.start()
    await ann.say("no, could it be shorter?")
    assert "REVISE by" in model.asked[1].last and "no, could it be shorter?" in model.asked[1].last


async def test_in_a_group_only_the_approvers_own_words_count(site, model, platform, set_constant):
    async def say(text, user, **how):
        await platform.say(text, user=user, chat=platform.GROUP, **how)
        await site.settled()

    script(model, writer=["Secret draft", "Second draft"])
    write_flow(site, [DRAFT[0] | {"approvers": "Bob"}, {"id": "b", "approve": "Sure?"}])
    await in_group(site, platform).start()
    await say("/workflow run flow", platform.ANN, at=["main"])
    card = await platform.wait_for("Right?")
    await platform.press(card, "Revise", user=platform.EVE)
    await platform.wait_for("Only Bob")
    await platform.press(card, "Revise", user=platform.BOB)
    assert (await platform.wait_for("What should change?")).mentions == [platform.BOB]
    await say("lunch, anyone", platform.EVE)
    await say("add a dragon", platform.BOB)
    assert "REVISE by Bob: add a dragon" in model.asked[-1].last

    card = await platform.wait_for("Second draft")
    await say("who wrote this?", platform.EVE, reply_to=card)
    assert "Secret draft" not in str([m for m in model.asked[-1].messages if m["role"] != "user"])
    await say("yes", platform.BOB)  # it may answer Eve
    await say("coffee?", platform.EVE)
    await say("yes", platform.BOB)
    assert not any("Sure?" in text for text in platform.texts())
    await platform.press(card, "Revise", user=platform.BOB)
    await site.settled()
    set_constant("gateway.approvals.revisions.WAIT_SECONDS", 0)
    await say("good morning", platform.BOB)
    await say("/approve", platform.BOB, at=["main"])
    await platform.wait_for("Sure?")
    await site.settled()
    await say("yes", platform.ANN)
    await last_run(site, "done")


async def test_the_terminal_shows_asks_and_revises(site, model):
    script(model, writer=["x" * 12_000 + " the end", "It is long.", "Short"])
    write_flow(site, DRAFT)
    await site.configure(TEAM).start()
    number = (await run_flow(site))["questions"][0]["id"]
    assert "the end" in (await site.cli("questions", number)).out
    assert "Writer: It is long." in (await site.cli("ask", number, "why?")).out
    assert "What should change?" in (await site.cli("revise", number, stdin="cut it\n")).out
    await site.settled()
    assert "REVISE by Operator: cut it" in model.asked[-1].last


async def test_a_yes_to_another_agent_or_after_another_post_approves_nothing(site, model, feishu):
    script(model)
    gate = {"id": "a", "approve": "Wipe it?"}
    write_flow(site, [gate], deliver_to=to_group(feishu))
    write_flow(
        site,
        [{"id": "a", "message": "Stand-up at ten?", "channel": "feishu", "target": feishu.GROUP}],
        "other",
    )
    await in_group(site, feishu).start()
    await run_flow(site)
    await feishu.say("@Artist yes", chat=feishu.GROUP)
    await site.settled()
    await run_flow(site)
    await run_flow(site, "other")
    await feishu.say("yes", chat=feishu.GROUP)
    await feishu.wait_for("meant for something else")
    assert await still_open(site) == 2
