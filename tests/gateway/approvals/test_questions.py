"""Approvals and questions: who may answer, from where, and how."""

import asyncio

from orchestration.questions import AskHumanTool
from orchestration.workflows.state import RunInput
from orchestration.workflows.triggers import start_workflow
from tests.simulators.model import call
from tests.support.wire import until
from tests.support.workflows import (
    TEAM,
    in_group,
    last_run,
    order,
    rested,
    run_flow,
    script,
    to_group,
    write_flow,
)

PUBLISH = [
    {"id": "draft", "agent": "writer"},
    {"id": "confirm", "approve": "Publish this?"},
    {"id": "send", "message": "Published: ${draft}"},
]


async def test_only_named_approvers_count_and_the_first_decision_wins(site, model, telegram):
    script(model)
    write_flow(site, PUBLISH, deliver_to=to_group(telegram), approvers="Bob")
    await in_group(site, telegram).start()
    number = (await run_flow(site))["questions"][0]["id"]
    question = await telegram.wait_for("Publish this?")
    assert "writer did it" in question.text
    assert question.mentions == [telegram.BOB]
    await site.stop()
    await site.start()

    for user in (telegram.EVE, telegram.ANN):
        await telegram.press(question, "Approve", user=user)
    await until(lambda: sum("Only Bob" in text for text in telegram.texts()) == 2)
    await telegram.say(f"/approve {number}", user=telegram.BOB)
    await telegram.wait_for(f"no question {number} here", telegram.BOB)
    await telegram.say(f"/approve {number}", user=telegram.EVE)
    await telegram.wait_for("not been admitted", telegram.EVE)

    await telegram.press(question, "Approve", user=telegram.BOB)
    await telegram.say(f"/reject {number}", user=telegram.BOB, chat=telegram.GROUP)
    await telegram.wait_for("already settled")
    await last_run(site, "done")
    await site.settled()
    assert sum("Published" in text for text in telegram.texts()) == 1
    assert not question.buttons


async def test_of_two_decisions_at_once_one_is_taken(site, model, database_url, monkeypatch):
    monkeypatch.setenv("CREWGATE_DATABASE_URL", database_url)
    script(model)
    write_flow(site, PUBLISH)
    await site.configure(TEAM).start()
    await run_flow(site)
    (question,) = (await site.api.get("/questions"))["items"]
    path = f"/api/v1/questions/{question['id']}/answer"
    yes, no = await asyncio.gather(
        *(site.http.post(path, json={"choice": choice}) for choice in ("APPROVED", "REJECTED"))
    )
    assert {yes.status_code, no.status_code} == {204, 409}
    await last_run(site, "done" if yes.is_success else "stopped")


async def test_a_rejection_ends_the_run_unless_next_names_it(site, model, telegram):
    script(model)
    write_flow(site, PUBLISH)
    write_flow(site, [PUBLISH[0], PUBLISH[1] | {"next": {"REJECTED": "draft"}}], name="again")
    await in_group(site, telegram).start()
    await telegram.say("/workflow run flow", user=telegram.EVE, chat=telegram.GROUP)
    question = await telegram.wait_for("Publish this?")
    await telegram.say("/approve", user=telegram.BOB, chat=telegram.GROUP)
    await telegram.wait_for("Only Eve / an admin")
    await telegram.say("not sure", user=telegram.EVE, chat=telegram.GROUP, reply_to=question)
    await site.settled()
    assert model.asked_of("writer")[-1].last.endswith("Eve: not sure")
    await telegram.say("no, too dull", user=telegram.EVE, chat=telegram.GROUP, reply_to=question)
    assert "too dull" in (await last_run(site, "stopped"))["result"]

    await telegram.say("/workflow run again")
    await telegram.wait_for("Publish this?", telegram.ANN)
    await telegram.say("/reject add a dragon")
    await until(lambda: len(model.asked) == 4)
    assert "add a dragon" in model.asked[-1].last


async def test_an_agents_step_ends_only_when_a_person_confirms_it(site, model, telegram):
    script(model)
    write_flow(site, [PUBLISH[0] | {"approve": "Right?"}, {"id": "next", "agent": "artist"}])
    await in_group(site, telegram).start()
    await telegram.say("/workflow run flow")
    await telegram.press(await telegram.wait_for("Right?"), "Revise")
    await telegram.say("shorter", reply_to=await telegram.wait_for("What should change?"))
    await until(lambda: sum("Right?" in text for text in telegram.texts()) == 2)
    await telegram.say("/approve")
    await last_run(site, "done")
    assert order(model) == ["writer", "writer", "artist"]


async def test_ask_human_waits_without_holding_the_chat_and_takes_a_reply(site, model, telegram):
    script(model, main=[call("ask_human", question="Which colour?"), "It is noon", "Blue it is"])
    await in_group(site, telegram, [{"id": "main"}], limits={"concurrency": 1}).start()
    await telegram.say("paint it")
    question = await telegram.wait_for("Which colour?")
    await telegram.say("what time is it?")
    await telegram.wait_for("It is noon")
    await telegram.say("blue", reply_to=question)
    await telegram.wait_for("Blue it is")
    assert model.asked[-1].results == ["Ann: blue"]
    assert len(AskHumanTool(site.gateway.team.crew)._tools[0].as_json) < 250


async def test_a_confirmed_tool_runs_only_once_approved(site, model):
    saving = call("kv_set", key="k", value="v")
    model.answer = lambda asked: asked.results[0] if asked.results else saving
    await site.configure([{"id": "main", "confirm": "kv_set"}]).start()
    assert "kv_set" in (await site.chat("save"))[-1]["text"]
    assert "REJECTED by Operator: not now" in (await site.chat("/reject not now"))[-1]["text"]
    await site.chat("save")
    assert "REJECTED" not in (await site.chat("/approve"))[-1]["text"]
    assert len(model.asked) == 4
    assert "Nothing here" in (await site.chat("/approve"))[-1]["text"]


async def test_in_a_direct_chat_the_next_plain_message_is_the_answer(site, model, telegram):
    model.answer = lambda a: (
        f"Got {a.results[0]}" if a.results else call("ask_human", question="Hue?")
    )
    await in_group(site, telegram, [{"id": "main"}]).start()
    await telegram.say("paint it")
    await telegram.wait_for("Hue?")
    await telegram.say("blue")
    await telegram.wait_for("Got Ann: blue")
    assert len(telegram.texts()) == 2

    await site.chat("paint it", "main")
    assert (await site.chat("red", "main"))[-1]["text"] == "Got Operator: red"
    await site.chat("paint it", "main")
    assert (await site.chat("/answer 4200", "main"))[-1]["text"] == "Got Operator: 4200"


async def test_admins_hear_of_a_question_that_is_asked_in_no_chat(site, model, telegram):
    script(model, main=[call("ask_human", question="Renew the domain?")])
    site.write("agents/main/HEARTBEAT.md", "- look at the domain")
    await in_group(site, telegram, [{"id": "main", "heartbeat": {"every": "100ms"}}]).start()
    assert "crewgate questions" in (await telegram.wait_for("Renew the domain?", telegram.ANN)).text


async def test_a_direct_chat_is_one_place_by_any_of_its_ids(site, model, feishu):
    in_group(site, feishu)
    chats = {"open": feishu.open_id(feishu.BOB, "main")}
    chats["chat"] = feishu.direct_chat(feishu.BOB)
    steps = [{"id": each, "approve": f"Step {each}?"} for each in "abc"]
    for name, chat in chats.items():
        place = {"channel": "feishu", "chat": chat}
        write_flow(site, steps, name, deliver_to=place, approvers="Bob")
    await site.start()
    for name in chats:
        number = (await run_flow(site, name))["questions"][0]["id"]
        await feishu.say(f"/approve {number}", user=feishu.ANN)
        await feishu.wait_for(f"no question {number} here")
        await feishu.say(f"/approve {number}，好", user=feishu.BOB)
        await feishu.wait_for(f"{name}: Step b?")
        await feishu.say("/approve", user=feishu.BOB)
        question = await feishu.wait_for(f"{name}: Step c?")
        await site.settled()
        await feishu.say("yes", user=feishu.BOB, reply_to=question)
        await last_run(site, "done")
    assert not model.asked


async def test_a_number_with_punctuation_never_decides_another_question(site):
    write_flow(site, [{"id": "a", "approve": "One?"}, {"id": "b", "approve": "Two?"}])
    await site.configure(TEAM).start()
    await site.chat("/workflow run flow")
    [first] = (await site.api.get("/questions"))["items"]
    await site.chat(f"/approve {first['id']}")
    for again in ("{}, thanks", "{}。", "＃{}同意"):
        posts = await site.chat("/approve " + again.format(first["id"]))
        assert "already settled" in posts[-1]["text"]


async def test_the_next_message_answers_a_question_sent_to_any_id_of_the_chat(site, model, feishu):
    script(model, writer=[call("ask_human", question="Hue?"), "thanks"] * 2)
    in_group(site, feishu)
    chats = {"open": feishu.open_id(feishu.ANN, "main"), "chat": feishu.direct_chat(feishu.ANN)}
    for name, chat in chats.items():
        write_flow(site, PUBLISH[:1], name, deliver_to={"channel": "feishu", "chat": chat})
    await site.start()
    for name in chats:
        run = await run_flow(site, name)
        await feishu.say("red", user=feishu.BOB)
        await feishu.say("blue")
        assert (await rested(site, run))["state"] == "done"
        assert model.asked_of("writer")[-1].results == ["Ann: blue"]


async def test_the_terminal_does_not_answer_what_a_schedule_asked_in_its_absence(site, model):
    script(model)
    write_flow(site, [{"id": "a", "approve": "Wipe it?"}])
    gateway = (await site.configure(TEAM).start()).gateway
    await gateway.store.run(start_workflow, gateway.team.crew, "flow", RunInput(started_by="cron"))
    await last_run(site, "waiting")
    assert [post["text"] for post in await site.chat("ok")] == ["lead did it"]


async def test_after_choosing_another_agent_a_message_is_no_answer(site, model):
    script(model, writer=[call("ask_human", question="Hue?"), "thanks"])
    await site.configure(TEAM).start()
    await site.chat("@Writer go")
    await site.chat("/agent artist")
    assert [post["text"] for post in await site.chat("draw a fox")] == ["artist did it"]
