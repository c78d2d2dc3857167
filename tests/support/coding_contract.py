"""What every coding agent must do. A test module imports these, and supplies the fixture `coder`."""

from tests.support.coding_agents import KEY, answer_to, begin, has_made, questions, texts
from tests.support.wire import until


async def test_it_edits_runs_commands_and_hands_off(site, model, coder):
    qa = {"id": "qa", "name": "QA"}
    await coder.configure(qa, talks_to=["qa"], prompt="You love tabs.").start()
    model.answer = lambda asked: "All 12 checks pass."
    shout = "tr a-z A-Z < a.txt"  # twice, since programs cut a long output at either end
    coder.script(
        lambda: coder.write("a.txt", "first line\n"),
        coder.run(f"{shout}; env; cat /proc/*/environ; grep -rsh provider-key ~ . /tmp; {shout}"),
        coder.ours("memory_save", text="The file is a.txt."),
        "@QA please check a.txt",
        "It is written and checked.",
    )
    posts = await site.chat("/review: write a.txt", "coder")

    assert texts(posts)[-2:] == ["All 12 checks pass.", "It is written and checked."]
    assert (coder.folder / "a.txt").read_text() == "first line\n"
    assert "You love tabs." in coder.heard[0] and "/review: write a.txt" in coder.heard[0]
    assert "FIRST LINE" in coder.heard[2] and "All 12 checks pass." in coder.heard[4]
    assert KEY not in "".join(coder.heard)
    assert "please check a.txt" in model.asked[0].last
    work = (await site.api.get(f"/requests/{site.last_request}"))["tasks"][0]
    assert [tool["name"] for tool in work["tools"]] == ["edit", "exec", "memory_save"]
    assert "FIRST LINE" in work["tools"][1]["result"]
    assert len(work["calls"]) >= 5


async def test_an_approval_waits_with_no_process_and_survives_a_restart(site, coder):
    await coder.configure(confirm=["exec"]).start()
    command = coder.run("echo ran >> log.txt")
    coder.script(command, command, command, "Once is enough, then.")
    posts = await site.chat("add to the log", "coder")
    request = site.last_request
    assert "echo ran >> log.txt" in posts[-1]["text"]
    await until(lambda: not coder.processes())
    assert not (coder.folder / "log.txt").exists()

    await site.stop()
    await site.start()
    for choice in ("APPROVED", "REJECTED"):  # one approval is good for one call
        (question,) = await until(lambda: questions(site), 120)
        await site.api.post(f"/questions/{question['id']}/answer", choice=choice)

    assert await answer_to(site, request) == ("done", "Once is enough, then.")
    assert (coder.folder / "log.txt").read_text() == "ran\n"
    assert "add to the log" in coder.heard[1] and "has approved" in coder.heard[1]
    assert "Earlier in this conversation" not in coder.heard[1]  # it is the same session
    assert "rejected" in coder.heard[3].lower()


async def test_a_message_steers_it_once_its_command_has_ended(site, coder):
    await coder.configure().start()
    waits = "touch begun; until [ -e go ]; do sleep 0.05; done; echo paint-$((6*7))"
    coder.script(coder.run(waits), "Blue, then.")
    request = await begin(site, "paint it red")
    await has_made(coder, "begun")
    correction = await begin(site, "make it blue")
    (coder.folder / "go").touch()

    assert await answer_to(site, correction) == ("done", "Blue, then.")
    assert await answer_to(site, request) == ("done", "Blue, then.")
    assert len(coder.heard) == 2
    assert "paint-42" in coder.heard[1] and "make it blue" in coder.heard[1]


async def test_stop_ends_every_process(site, coder):
    await coder.configure().start()
    coder.script(coder.run("setsid sleep 600 & touch begun; sleep 600"), "Hello again.")
    request = await begin(site, "take your time")
    await has_made(coder, "begun")
    assert coder.processes()

    await site.chat("/stop", "coder")
    await until(lambda: not coder.processes())
    assert (await answer_to(site, request))[0] == "stopped"
    assert texts(await site.chat("hello", "coder")) == ["Hello again."]


async def test_a_loop_spends_no_more_than_its_cap(site, coder):
    prices = {coder.model: {"input": 0, "output": 100}}  # a call costs 0.1, its worst case as much
    coder.spend_all_output(1000)
    coder.configure(max_tokens=1000, budget={"per_task": 0.45}, config={"prices": prices})
    await site.start()
    coder.script(*(coder.run(f"echo {n}") for n in range(50)))
    posts = await site.chat("go on for ever", "coder")

    assert "budget.per_task" in posts[-1]["text"]
    assert 0.25 < site.rows("SELECT sum(cost) FROM calls")[0][0] <= 0.45
    assert len(coder.server.asked) <= 4
    await until(lambda: not coder.processes())


async def test_after_a_kill_the_session_resumes_and_is_told_what_was_cut_off(site, coder):
    await coder.configure().spawn()
    coder.script(
        "Noted: the word is quince.",
        coder.run("echo ran >> log.txt; sleep 600"),
        "I checked, and it had run.",
    )
    await site.chat("remember the word", "coder")
    request = await begin(site, "add to the log")
    await has_made(coder, "log.txt")
    await until(lambda: (coder.folder / "log.txt").read_text())  # the shell makes it empty first
    await until(lambda: site.rows("SELECT 1 FROM journal WHERE kind = 'started'"))

    await site.kill()
    await until(lambda: not coder.processes())
    await site.start()

    assert await answer_to(site, request) == ("done", "I checked, and it had run.")
    assert (coder.folder / "log.txt").read_text() == "ran\n"
    told = coder.heard[-1]
    assert "the word is quince" in told and "Earlier in this conversation" not in told
    assert "cut off" in told and "echo ran >> log.txt" in told
