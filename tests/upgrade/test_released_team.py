"""What the release stored opens whole and goes on, in another folder and on either database.

`generate.py` tells how each thing came to be stored. The checks here see only what users see, so
they hold however the data is kept. They share one gateway, and run side by side.
"""

import asyncio
import re
from base64 import b64encode
from datetime import UTC, datetime

import pytest

from store import search_index
from tests.simulators.github import deliver
from tests.support.wire import until
from tests.upgrade import stored
from tests.upgrade import world as w
from tests.upgrade.world import use

CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


class Team:
    def __init__(self, site, world):
        self.site, self.notes = site, stored.read_notes()
        self.model, self.telegram, self.feishu = world.model, world.telegram, world.feishu
        self.requests, self.runs = self.notes["requests"], self.notes["runs"]
        self.telegram.load(self.notes["telegram"])
        self.feishu.load(self.notes["feishu"])
        self.old_posts = [(post.text, post) for post in self.telegram.posted]
        missed = w.ci_run(50, "missed")["workflow_run"]
        world.github.runs = [missed | {"updated_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}]

    @property
    def api(self):
        return self.site.api

    def old_post(self, text, chat):
        """By what it said in the release's time."""
        return next(post for said, post in self.old_posts if text in said and post.chat == chat)

    def new_posts(self, chat):
        return [post for post in self.telegram.posted[len(self.old_posts) :] if post.chat == chat]

    def asked(self, text):
        """The model's calls that answer a message with this text."""
        return [asked for asked in self.model.asked if text in w.last_said(asked)[0]]

    async def posted(self, text, chat):
        return await until(lambda: next((p for p in self.new_posts(chat) if text in p.text), None))

    async def chat(self, chat, text, agent="lead", **more):
        accepted = await self.api.post("/chat", text=text, agent=agent, chat=chat, **more)
        return await self.result(accepted["request"])

    async def result(self, request):
        """Of a request, by its id or by its chat in the release's time."""
        path = f"/requests/{self.requests.get(request, request)}/progress"

        async def ended():
            progress = await self.api.get(path, wait=5, until="result")
            return progress["ending"] and progress

        progress = await until(ended)
        assert progress["ending"] == "done", progress
        return progress["result"]

    async def run(self, name):
        return await self.api.get(f"/runs/{self.runs[name]}", wait=60)


def assert_holds(now, then, path):
    """Today's answer may have more fields. Its dates were moved."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{path}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), path
        for each, value in zip(now, then, strict=True):
            assert_holds(each, value, path)
    elif not isinstance(then, float):
        assert now == then, path
    elif then < 1e9:
        assert now == pytest.approx(then, abs=0.001), path


async def the_api_answers_as_the_release_did(team):
    for path, then in team.notes["answers"].items():
        assert_holds((await team.site.http.get(f"/api/v1{path}")).json(), then, path)
    costs = await team.api.get("/costs")
    assert costs["total"] == 7
    assert sorted(day["cost"] for day in costs["by_day"] if day["cost"]) == [1, 6]
    assert team.requests["paused"] in str(await team.api.get("/paused"))


@check
async def old_messages_are_in_the_search_index(team):
    assert await team.site.gateway.store.read(search_index.indexed_until)
    found = await team.api.get("/requests", q="see this")
    assert team.requests["upload"] in [each["id"] for each in found["items"]]


@check
async def a_pending_code_admits(team):
    await team.api.post("/pairing/approve", code=team.notes["code"])
    await team.telegram.say("in at last", user=w.STRANGER)
    await team.posted("lead heard: in at last", w.STRANGER)


@check
async def a_paired_person_keeps_their_agent_and_conversation(team):
    await team.telegram.say("Bob again", user=w.BOB)
    await team.posted("writer heard: Bob again", w.BOB)
    [asked] = team.asked("Bob again")
    assert "the kept word" in asked.everything
    assert "the forgotten word" not in asked.everything


@check
async def a_moved_group_keeps_its_admission_and_history(team):
    await team.telegram.say("after the move", user="700", chat=w.MOVED, at=["main"])
    await team.posted("after the move", w.MOVED)
    assert "before the move" in team.asked("after the move")[0].everything


@check
async def notes_values_and_files_are_found(team):
    known = {
        use("memory_search", query="灯塔"): "The lighthouse is green",
        use("memory_search", query="fridays"): "Releases are on Fridays",
        use("memory_search", query="harbour"): "The harbour code is 77",
        use("kv_get", key="colour"): "teal",
        use("kv_get", key="owner", shared="team"): "Ann",
        use("read", path="draft.txt"): "a first draft",
        use("sessions_send", agent="writer", message="its second word"): "writer heard",
    }
    await team.chat("memory", "".join(known) + "recall")
    asked = team.asked("recall")[-1]
    for wanted, result in zip(known.values(), w.last_said(asked)[1], strict=True):
        assert wanted in result
    assert all(text in asked.everything for text in ("Borealis", "你很冷静", "Adds numbers up"))
    assert "the session's first word" in team.asked("its second word")[-2].everything
    search = use("memory_search", query="walrus")
    assert "likes jazz" in await team.chat("elsewhere", search, "writer")
    assert "teal" not in await team.chat("elsewhere", use("kv_get", key="colour"))


@check
async def a_large_result_and_a_summary_are_still_there(team):
    [reference] = set(re.findall(r"memory://note/\w+", await team.result("large")))
    assert "the middle of the book" in await team.chat("large", use("memory_get", ref=reference))
    await team.chat("summed", "what was said?", "brief")
    assert any("the tide is at six" in each.everything for each in team.model.asked_of("brief"))


@check
async def attachments_and_uploads_open(team):
    for chat, content in (("memory", b"a first draft"), ("upload", b"sent upload")):
        messages = (await team.api.get("/chat", agent="lead", chat=chat))["items"]
        [number] = [message["id"] for message in messages if message["files"]]
        assert (await team.site.http.get(f"/api/v1/messages/{number}/files/0")).content == content
    assert "unused upload" in await team.chat("new", "see", files=[team.notes["upload"]])
    assert "late upload" in await team.result("queued")
    await team.posted("late file", w.READER)
    assert b64encode(w.PICTURE).decode() in team.asked("late file")[0].everything
    await team.telegram.say(use("read", path="inbox") + "list", user=w.READER)
    await team.posted("photo.jpg", w.READER)


@check
async def an_openai_chat_goes_on(team):
    said = [*team.notes["completion"], {"role": "user", "content": use("kv_get", key="door")}]
    body = {"model": "lead", "messages": said}
    answer = (await team.site.http.post("/v1/chat/completions", json=body)).json()
    assert answer["choices"][0]["message"]["content"] == "lead got: 4711"


@check
async def the_next_message_answers_an_open_question(team):
    await team.telegram.say("Mauve", user=w.EVE)
    assert "Mauve" in (await team.posted("lead got:", w.EVE)).text


@check
async def an_old_button_approves_a_tool_call(team):
    question = team.old_post("ok.txt", w.ALLOWED)
    await team.telegram.press(question, "Approve", user="700")
    await team.posted("Only", w.ALLOWED)
    await team.telegram.press(question, "Approve")
    assert (await team.posted("careful got:", w.ALLOWED)).text.endswith("approved")
    await until(lambda: not question.buttons)


@check
async def paused_and_refilled_requests_go_on(team):
    await team.api.post("/chat", text="Yes, more", agent="spender", chat="refilled")
    assert "Yes, more" in await team.result("refilled")
    await team.api.post(f"/requests/{team.requests['paused']}/continue")
    assert "spender got:" in await team.result("paused")


@check
async def a_failed_request_is_retried_once(team):
    again = await team.api.post(f"/requests/{team.requests['failed']}/retry")
    assert "FAIL at first" in await team.result(again["request"])
    again = await team.api.post(f"/requests/{team.requests['retried']}/retry")
    assert again["request"] == team.requests["retry"]


@check
async def a_stopped_agent_answers_once_started(team):
    await team.api.post("/chat", text="still away?", agent="resting", chat="away")

    async def told():
        return "is stopped" in str(await team.api.get("/chat", agent="resting", chat="away"))

    await until(told)
    assert not team.model.asked_of("resting")
    await team.api.post("/agents/resting/start")
    assert await team.result("stopped") == "resting heard: when you are back"
    await team.result("stand-in")
    assert "You take over from flaky" in team.asked("FAIL then")[0].everything


@check
async def turns_in_flight_end(team):
    interrupted, ran = (await team.result("tool")).split(" | ")
    assert "Interrupted" in interrupted
    assert ran.split() == ["once"]
    assert await team.result("crashed") == "lead heard: behind the crash"
    assert "lead got:" in team.asked("behind the crash")[0].everything  # the turn before it
    assert "writer heard: lead: HOLD the part" in await team.result("delegated")
    assert "the handed work" in await team.result("handed")
    assert await team.result("busy") == "careful heard: BUSY provider"


@check
async def a_preview_becomes_the_reply(team):
    preview = team.old_post("kv_get", w.STREAMED)
    await until(lambda: "lead got:" in preview.text)
    assert not team.new_posts(w.STREAMED)


@check
async def feishu_gets_its_reply_and_loses_the_sign_of_work(team):
    await team.feishu.wait_for("heard: HOLD on Feishu")
    await until(lambda: not team.feishu.reactions)


@check
async def queued_tasks_run(team):
    await team.posted("writer heard: choose for me", w.ROUTED)
    await team.posted("lead heard: Ann: @main_bot @ci in doubt", w.DOUBTFUL)
    await team.posted("The whole team", w.ANN)
    await team.telegram.say("/status")
    status = await team.posted("feishu", w.ANN)
    assert int(re.search(r"feishu\D+(\d+)", status.text)[1]) >= 4  # the month's calls


@check
async def unsent_posts_go_out_once_and_in_order(team):
    await team.posted("part 2", w.SENDER)
    assert len(team.new_posts(w.SENDER)) == 1
    last = await team.posted("lead got:", w.FILED)
    posts = team.new_posts(w.FILED)
    assert [file for post in posts for file in post.files] == [("r.txt", b"a report")]
    assert posts[-1] is last
    [given_up] = (await team.api.get("/undelivered"))["items"]
    await team.api.post(f"/undelivered/{given_up['id']}/retry")
    await team.posted("lead heard: are you there", w.BLOCKER)


@check
async def runs_go_on_and_repeat_nothing(team):
    [question] = (await team.run("story"))["questions"]
    assert question["approvers"] == ["Ann"]
    await team.api.post(f"/questions/{question['id']}/answer", choice="APPROVED")
    for name in team.runs:
        assert (await team.run(name))["state"] == "done", name
    counting = team.asked("count as JSON")[0]
    assert "integer" in counting.system + str(counting.body.get("response_format"))  # its schema
    assert team.asked("Use 3 of lead heard: Plan the tides")
    items = [len(team.asked(f"Do {item} item")) for item in ("first", "HOLD second", "third")]
    assert items == [0, 1, 1]
    assert not team.asked("Build it")


@check
async def a_board_goes_on_and_an_old_copy_of_its_file_undoes_nothing(team):
    status = team.site.path / "projects/login/STATUS.yaml"
    await team.telegram.say("/approve", chat=w.BOARD)
    card = team.old_post("1 of 3", w.BOARD)
    await until(lambda: "3 of 3" in card.text)
    assert team.asked("Ship it gently")
    assert all("stage ship]" in each.last for each in team.asked("[Project login, stage"))
    await until(lambda: status.read_text().count("status: completed") == 3)
    old_copy = team.notes["status"].replace("Ship it", "Ship it gently")
    status.write_text(old_copy.replace("A login page", "A sign-in page"))

    async def taken_up():
        return "A sign-in page" in str(await team.api.get("/projects/login"))

    await until(taken_up)
    await until(lambda: status.read_text().count("status: completed") == 3)
    assert len(team.asked("Ship it gently")) == 1


@check
async def ci_cards_go_on(team):
    card = team.old_post("Test · main", w.BUILDS)
    await team.telegram.say("look again", chat=w.BUILDS, reply_to=card)
    [asked] = await until(lambda: team.asked("look again"))
    assert asked.agent == "ci"
    assert "[step] Run pytest" in asked.last
    await deliver(team.site, w.ci_run(10, "main"))  # the release had this one
    await deliver(team.site, w.ci_run(11, "main"))
    await until(lambda: "Failed 2 times" in card.text)
    await deliver(team.site, w.ci_run(12, "main", "success"))
    await until(lambda: "Fixed" in card.text)
    published = team.old_post("slow-published", w.BUILDS)
    await until(lambda: "Restore the check" in published.text)
    for branch in ("slow-timed", "queued", "missed"):
        late = await team.posted(f"Test · {branch}", w.BUILDS)
        await until(lambda late=late: "Restore the check" in late.text)


@check
async def what_fell_due_meanwhile_happens(team):
    for text in ("The tick came", "watch heard", "pulse got"):
        await team.posted(text, w.BUILDS)


async def nothing_is_left_or_said_again(team):
    async def all_ended():
        return not (await team.api.get("/requests", state="open"))["items"]

    await until(all_ended)
    failed = {each["id"] for each in (await team.api.get("/requests", state="failed"))["items"]}
    assert failed <= {team.requests[name] for name in ("capped", "failed", "retried", "retry")}
    told = [post.text for admin in (w.ANN, w.EVE) for post in team.new_posts(admin)]
    assert not [text for text in told if "projects/broken" in text or "monthly_calls" in text]


@pytest.fixture
async def world(set_constant, monkeypatch):
    set_constant("gateway.streaming.typing_indicators.SWEEP_SECONDS", 0.05)
    async with w.simulated() as made:
        for name, value in made.variables.items():
            monkeypatch.setenv(name, value)
        yield made


@pytest.mark.parametrize("source", ["folder", "backup"])
@pytest.mark.blank_database
async def test_a_released_team_goes_on(world, site, source, database_url, tmp_path, monkeypatch):
    on_postgresql = database_url.startswith("postgresql")
    if on_postgresql:
        monkeypatch.setenv("CREWGATE_DATABASE_URL", database_url)
    if source == "backup":
        stored.write_backup(archive := tmp_path / "backup.tar.gz")
        ran = await site.cli("restore", archive)
        assert (ran.code, ran.err) == (0, "")
    else:
        stored.write_files(site.path)
        if on_postgresql:
            stored.write_postgresql(database_url, site.path)
        else:
            stored.write_sqlite(site.path / ".crewgate/crewgate.db")

    team, compared = Team(site, world), asyncio.Event()

    async def reply(asked):
        await compared.wait()  # or work that goes on would change the API's answers
        return w.reply(asked)

    world.model.answer = reply
    await site.start()
    await the_api_answers_as_the_release_did(team)
    compared.set()
    ends = await asyncio.gather(*(each(team) for each in CHECKS), return_exceptions=True)
    faults = {each.__name__: end for each, end in zip(CHECKS, ends, strict=True) if end}
    if faults:
        raise ExceptionGroup(", ".join(faults), list(faults.values()))
    await nothing_is_left_or_said_again(team)
