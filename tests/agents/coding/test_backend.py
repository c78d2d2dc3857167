"""What the gateway does around any program: its faults, its waits, its places and its sessions."""

import asyncio
import subprocess
import sys
import time

from agents.scopes import CONVERSATIONS, drop_old_files
from tests.simulators.model import call, failure
from tests.support.boards import on_file
from tests.support.coding_agents import answer_to, begin, questions, texts
from tests.support.git import git
from tests.support.nodes import Cluster
from tests.support.repos import make_remote
from tests.support.wire import ROOT, until


async def test_a_crash_an_error_and_a_hang_are_each_told(site, model, coder):
    await coder.configure().start()
    coder.script(call("crash"), "Back again.")
    notice, answer = texts(await site.chat("work", "coder"))
    assert "starting again" in notice and "exit code 3" in notice and "out of cheese" in notice
    assert answer == "Back again." and "cut off" in coder.heard[1]

    coder.server.answer, scripted = lambda asked: failure(400, "no such flag"), coder.server.answer
    (notice,) = texts(await site.chat("more", "coder"))
    assert "could not finish" in notice and "no such flag" in notice and "API error" not in notice

    await site.stop()
    coder.server.answer = scripted
    quick = {"limits": {"coding_agent_silence": 2}}
    coder.configure({"id": "spare"}, fallback_agent="spare", sandbox={"timeout": 0.1}, config=quick)
    await site.start()
    coder.script(call("hang"))
    model.answer = lambda asked: "I took over."
    notice, answer = texts(await site.chat("again", "coder"))
    assert "did nothing for" in notice and answer == "I took over."
    await until(lambda: not coder.processes())


async def test_it_waits_for_a_provider_and_for_people_with_no_process(site, coder):
    await coder.configure(confirm=["memory_save"], commands=["ls *"]).start()
    site.write("agents/coder/notes.txt", "the operator's")
    is_away, scripted = True, coder.server.answer
    coder.server.answer = lambda asked: failure(503) if is_away else scripted(asked)
    coder.script(
        coder.ours("ask_human", question="Which colour?"),
        coder.ours("memory_save", text="They like teal."),
        coder.run("rm -r ."),
        call("write_file", path=str(site.path / "agents/coder/notes.txt"), content="mine"),
        "Teal it is.",
    )
    request = await begin(site, "choose a colour")
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE waits_for = 'provider'"))
    is_away = False

    for answer in ({"text": "teal, please"}, {"choice": "APPROVED"}):
        (question,) = await until(lambda: questions(site))
        await until(lambda: not coder.processes())
        assert not site.rows("SELECT 1 FROM notes")
        await site.api.post(f"/questions/{question['id']}/answer", **answer)

    assert await answer_to(site, request) == ("done", "Teal it is.")
    assert "teal, please" in coder.heard[1]
    assert site.rows("SELECT text FROM notes") == [("They like teal.",)]
    assert "`commands` allows: ls *" in coder.heard[3]
    assert "Read-only file system" in coder.heard[4]


async def test_in_an_outage_its_fallbacks_count_for_nothing(site, model, coder, set_constant):
    set_constant("orchestration.parking.NOTICE_SECONDS", 0.1)
    set_constant("orchestration.parking.LONGEST_PROBE_PAUSE", 0.1)
    twin = {"id": "twin", "model": coder.model, "runtime": coder.runtime, "fallbacks": "own/other"}
    others = twin | {"fallback_agent": "spare"}, {"id": "spare"}
    await coder.configure(*others, fallback_agent="twin").start()
    scripted, coder.server.answer = coder.server.answer, lambda asked: failure(503)
    coder.script("Done.")

    request = await begin(site, "work")  # its stand-in is no better off, so it waits
    query = "SELECT text FROM messages WHERE text LIKE '%own/m%'"
    ((notice,),) = await until(lambda: site.rows(query))
    assert "Coder is waiting for its model" in notice
    assert texts(await site.chat("help", "twin", "other"))[-1].startswith("echo")
    coder.server.answer = scripted
    assert await answer_to(site, request) == ("done", "Done.")
    assert {asked.agent for asked in coder.server.asked} == {"m"}


async def test_a_tool_of_no_stated_kind_needs_the_approval_that_a_command_would(site, coder):
    await coder.configure(confirm=["exec"]).start()
    coder.script(call("crash"))
    assert "wants to run `crash`" in texts(await site.chat("work", "coder"))[-1]


async def test_it_owns_a_stage_in_a_repository_and_its_work_is_previewed(site, telegram, coder):
    remote = make_remote(site, {"AGENTS.md": "Prices are in cents.", "a.txt": "one\n"})
    bot = {"telegram": {"main": telegram.account(groups="*", streaming=True)}}
    people = [{"name": "Ann", "telegram": telegram.ANN, "admin": True}]
    shop = {"url": str(remote), "setup": "mkdir -p ~/.cache/deps && echo two > ~/.cache/deps/word"}
    config = {"repos": {"shop": shop}, "channels": bot, "people": people}
    tools = {"allow": ["group:repo", "group:projects"]}
    await coder.configure(repos={"shop": "write"}, tools=tools, config=config).start()
    stages = [{"id": "build", "owner": "coder", "task": "Add a line."}]
    commit = "git switch -qc feature/two && cat ~/.cache/deps/word >> a.txt && git commit -qam Two"

    async def once_shown():
        await telegram.wait_for("project_create")
        return "It is planned."

    scripted, plan = (
        coder.server.answer,
        iter([coder.ours("project_create", name="comic", goal="Grow", stages=stages)]),
    )
    coder.server.answer = lambda asked: (
        scripted(asked) if "[Project" in asked.everything else next(plan, None) or once_shown()
    )
    coder.script(
        coder.run(f"cd repos/shop && {commit}"),
        coder.ours("pull_request", repo="shop", title="Two"),
        "The line is pushed.",
    )
    await telegram.say("plan it", chat=telegram.GROUP, at=["main"])

    await telegram.wait_for("It is planned.")
    await telegram.wait_for("The line is pushed.")
    await until(lambda: on_file(site) == {"build": "completed"})
    assert git(remote, "show", "feature/two:a.txt") == "one\ntwo"
    assert "Prices are in cents." in coder.heard[0] and "Add a line." in coder.heard[0]


async def test_programs_queue_for_a_place_without_a_worker_and_idle_ones_end(
    site, model, coder, set_constant
):
    set_constant("orchestration.wait_notices.SLOW_SECONDS", 0.05)
    limits = {"coding_agents": 1, "concurrency": 2, "coding_agent_idle": 1}
    await coder.configure({"id": "plain"}, config={"limits": limits}).start()
    go = asyncio.Event()

    async def slowly():
        await go.wait()
        return "first"

    coder.script(slowly, "second")
    first = await begin(site, "one")
    await until(lambda: coder.heard)
    await until(
        lambda: site.rows("SELECT 1 FROM messages WHERE text LIKE '%not finished answering%'")
    )
    second = (await site.api.post("/chat", text="two", agent="coder", chat="other"))["request"]
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE waits_for = 'place'"))
    assert texts(await site.chat("hi", "plain", "third"))[-1].startswith("echo")
    assert len(coder.heard) == 1
    assert site.rows("SELECT 1 FROM messages WHERE text LIKE '%waiting for a place%'")

    go.set()
    assert await answer_to(site, first) == ("done", "first")
    assert await answer_to(site, second) == ("done", "second")
    assert len({each.info["cwd"] for each in coder.processes()}) <= 1  # the idle one made room
    await until(lambda: not coder.processes())


async def test_a_lost_session_starts_from_a_record_and_new_from_nothing(site, coder):
    await coder.configure().start()
    coder.script("The word is quince.", "Still quince.", "Quince again.", "Quince.", "Which word?")
    await site.chat("choose a word", "coder")
    running = {each.pid for each in coder.processes()}
    await site.chat("and now?", "coder")
    assert {each.pid for each in coder.processes()} == running

    await site.chat("/stop", "coder")
    await until(lambda: not coder.processes())
    (home,) = (site.path / CONVERSATIONS).glob("*.agents/coder/sessions/*")
    drop_old_files(site.path, time.time() - 3600, {})
    assert home.exists()
    drop_old_files(site.path, time.time() + 1, {})
    assert not home.exists()
    assert texts(await site.chat("once more", "coder")) == ["Quince again."]
    assert "[You said] Still quince." in coder.heard[2] and "You are Coder" in coder.heard[2]

    (home / "damaged").touch()  # the program crashes as it loads the session
    await site.chat("/stop", "coder")
    await until(lambda: not coder.processes())
    assert texts(await site.chat("and again", "coder")) == ["Quince."]
    assert "[You said] Quince again." in coder.heard[3]

    await site.chat("/new", "coder")
    await site.chat("the word?", "coder")
    assert "quince" not in coder.heard[4].lower()


async def test_a_session_stays_on_its_node_while_that_lives(site, postgres, redis, coder):
    async with Cluster(coder.configure(), postgres.new_database(), redis.url) as cluster:
        coder.script(*"abcde")
        (home,) = await cluster.start("all")
        await home.chat("first", "coder")
        running = {each.pid for each in coder.processes()}
        (other,) = await cluster.start("all")
        for answer in "bcd":
            assert texts(await other.chat("next", "coder")) == [answer]
            assert {each.pid for each in coder.processes()} == running

        await home.stop()
        assert texts(await other.chat("last", "coder")) == ["e"]
        assert "first" in coder.heard[-1] and "Earlier in this" not in coder.heard[-1]


def test_a_team_with_no_runtime_imports_none_of_this(site):
    site.configure([{"id": "main", "model": "script/replies"}])
    site.write("replies.yaml", "replies: [{say: hello}]")
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from gateway.main import main; main()"
    )
    command = [sys.executable, "-c", script, "chat", "hi", "--dir", site.path]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    modules = set(ran.stderr.split())
    assert "hello" in ran.stdout and "orchestration.turns" in modules
    assert not modules & {"acp", "agents.coding", "gateway.coding.places", "store.coding_sessions"}
