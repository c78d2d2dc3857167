"""Has the release write the fixture in `released/`. It takes about a minute.

    git worktree add ../release 07b06c3
    .venv/bin/python -m tests.upgrade.generate ../release

The release runs as a process of its own against the simulators, and is killed at work. Run this
only to add something to the fixture, and never edit its output. It needs PostgreSQL's programs.
"""

import asyncio
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.simulators.github import SECRET, deliver
from tests.simulators.github import TOKEN as GITHUB_TOKEN
from tests.simulators.model import failure
from tests.support.gateways import TOKEN, Site
from tests.support.postgres import Postgres
from tests.support.wire import until
from tests.upgrade import world as w
from tests.upgrade.world import FIXTURE, use

_SKIPPED = re.compile(r"\.git/(hooks|logs)")
HOME = Path("/tmp/acme")  # stored rows hold this path, and no test has a folder there
OPEN = "state IN ('queued', 'ready', 'running', 'waiting')"

# All that the release writes. The scope `cluster` is left out: it needs Redis, and is never moved.
KINDS = "turn,route,unpack,check,question,run,cost report,ci_failure,timer"
KEYS = (
    "account,address,afresh,agent,among,approvers,asks,attachments,background,by,call,card,choice,"
    "choices,confirms,failures,fetch_with,has_text,heartbeat,held_until,images,joins,outage,output,"
    "own,published,reasons,retried_as,retries,rule,run,schema,seconds,speaks,step,then,timeout,"
    "told_up_to,tried,unattended,whole_team"
)
FACTS = (  # patterns of "scope/name"
    "account:feishu,account:github,admins' chats/,admins were told/,board cards/,"
    r"board file:.*/\d,board file:.*/last,board file:.*/written,board file:.*/reported,"
    "bots:,bots in:,budget/warned,budget/told,calls in:,ci:,closed periods/,crashes/,health/,"
    "heartbeats/,ids:,moved from:,moved to:,openai chats/,previews/,refills/,retention/,"
    r"schedules/,signs/,slots:,stopped agents/,values\|,.*/since$,.*/agent:,.*/awaited answer$,"
    "admitted people/,admitted groups/,pairing/"
)


def configure(site, feishu, **limits):
    tools = ["group:fs", "group:memory", "group:sessions", "group:projects", "message", "exec"]
    team = ["writer", "router", "spender", "careful"]
    to_builds = {"channel": "telegram", "chat": w.BUILDS}
    agents = [
        {"id": "lead", "talks_to": team, "shared_memory": ["team"]},
        {"id": "writer", "memory": "agent"},
        {"id": "brief", "context_window": 6000, "max_tokens": 500, "tools": {"allow": ["kv_get"]}},
        {"id": "careful", "confirm": ["write"]},
        {"id": "flaky", "fallback_agent": "resting"},
        {"id": "capped", "budget": {"per_task": 1.5}},
        {"id": "pulse", "heartbeat": {"every": "1d", "deliver_to": to_builds}},
        {"id": "watch", "heartbeat": {"every": "5m", "deliver_to": to_builds}},
        *({"id": name} for name in ("router", "spender", "resting", "ci")),
    ]
    bot = {"base_url": "${TELEGRAM_URL}", "streaming": False}
    heard = [w.ROUTED, w.READER, w.SENDER, w.FILED, w.BLOCKER]
    groups = [w.BUILDS, w.BOARD, w.DOUBTFUL, w.Telegram.BASIC_GROUP]
    app = feishu.account(base_url="${FEISHU_URL}", streaming=True, monthly_calls=1)
    hook = {"secret": SECRET, "token": GITHUB_TOKEN, "base_url": "${GITHUB_URL}"}
    site.configure(
        [{"model": f"fake/{agent['id']}"} | agent for agent in agents],
        defaults={"tools": {"allow": tools}, "sandbox": {"mode": "off"}, "commands": ["*"]},
        providers={"fake": {"api": "openai", "base_url": "${MODEL_URL}/v1", "api_key": "fake"}},
        channels={
            "telegram": {
                "main": bot | {"token": "${BOT_TOKEN}", "allow_from": heard, "groups": groups},
                "live": bot | {"token": "9001:secret", "groups": [w.STREAMED], "streaming": True},
            },
            "feishu": {"main": app},
            "github": {"ci": hook | {"deliver_to": to_builds}},
        },
        bindings=[
            {"agent": "ci", "match": {"channel": "github"}},
            {"llm": {"router": "router", "among": ["lead", "writer"]}, "match": {"peer": w.ROUTED}},
        ],
        people=[{"name": "Ann", "telegram": w.ANN, "feishu": feishu.ANN, "admin": True}],
        context={"values": {"product": "Atlas"}, "writers": ["lead"]},
        prices={"fake/spender": {"per_call": 1}, "fake/capped": {"per_call": 1}},
        budget={"per_request": 2.5},
        retention="365d",
        limits=limits,
    )


def write_files(site):
    soon = datetime.now(UTC) + timedelta(minutes=4)  # passes while no server runs
    count = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    flows = {
        "story": [
            {"id": "plan", "agent": "lead", "task": "Plan ${input}", "check": "echo checked"},
            {"id": "start", "approve": "Start it?"},
            {"id": "count", "agent": "writer", "task": "HOLD and count as JSON"}
            | {"schema": count, "timeout": "9m", "retries": 1},
            {"id": "publish", "approve": "Publish it?", "approvers": ["Ann"]},
            {"id": "last", "agent": "lead", "task": "Use ${count.count} of ${plan}"},
        ],
        "checked": [
            {"id": "build", "agent": "lead", "task": "Build it"}
            | {"check": "test -e begun || { touch begun; sleep 30; }"},
        ],
        "each": [
            {"id": "all", "agent": "writer", "task": "Do ${item}", "concurrency": 1}
            | {"for_each": ["first item", "HOLD second item", "third item"]},
        ],
    }
    for name, steps in flows.items():
        site.write(f"workflows/{name}.yaml", json.dumps({"steps": steps}, indent=1))
    tick = {"id": "say", "message": "The tick came", "channel": "telegram", "target": w.BUILDS}
    yearly = {"steps": [tick], "trigger": {"cron": f"{soon:%M %H %d %m} *"}}
    site.write("workflows/yearly.yaml", json.dumps(yearly, indent=1))
    site.write(".env", "BOT_TOKEN=9000:secret\n")
    site.write("agents/lead/SOUL.md", "You are calm. 你很冷静。\n")
    site.write("agents/lead/memory/old.md", "The harbour code is 77.\n")
    site.write("agents/pulse/HEARTBEAT.md", use("kv_get", key="k") + "HOLD and take the pulse\n")
    site.write("agents/watch/HEARTBEAT.md", "Look at the disk\n")
    site.write("skills/sum/SKILL.md", "---\nname: sum\ndescription: Adds numbers up.\n---\nAdd.\n")
    site.write("shared/plan.md", "A shared plan\n")


class Story:
    """What happens to the team. `notes` holds the ids and answers that the test needs."""

    def __init__(self, site, world):
        self.site, self.world, self.telegram = site, world, world.telegram
        self.notes, self.held = {"requests": {}, "runs": {}}, []
        self.has_crashed = False
        world.model.answer = self._answer

    async def _answer(self, asked):
        answer, (text, _) = w.reply(asked), w.last_said(asked)
        # Held turns get further after the first crash, or the second would delay every restart.
        if "HOLD" in text and not self.has_crashed:
            answer = ""
        if not isinstance(answer, str) or answer.startswith("@"):
            return answer
        if asked.agent == "brief" and not asked.tools:
            return "The summary: the tide is at six."
        if "FAIL" in text:
            return failure(400, "The model refused")
        if "BUSY" in text:
            return failure(429, retry_after=50)
        if "HOLD" in text or (asked.agent == "ci" and "slow-" in text):
            self.held.append(text)
            await asyncio.Event().wait()
        return answer

    async def holding(self, words):
        await until(lambda: any(words in text for text in self.held), 15)

    async def stored(self, table, where):
        await until(lambda: self.site.rows(f"SELECT 1 FROM {table} WHERE {where}"), 15)

    async def begin(self, chat, text, agent="lead", **more):
        accepted = await self.site.api.post("/chat", text=text, agent=agent, chat=chat, **more)
        self.notes["requests"][chat] = accepted["request"]
        return accepted["request"]

    async def chat(self, chat, text, agent="lead", **more):
        return await self.rested(await self.begin(chat, text, agent, **more))

    async def rested(self, request):
        async for _ in self.site.api.follow(request):
            pass
        return request

    async def say(self, text, answer, **where):
        await self.telegram.say(text, **where)
        async with asyncio.timeout(15):
            await self.telegram.wait_for(answer, where.get("chat") or where.get("user", w.ANN))

    async def upload(self, name, data):
        answer = await self.site.http.post("/api/v1/uploads", params={"name": name}, content=data)
        return answer.json()["id"]

    async def run(self, name):
        run = await self.site.api.post(f"/workflows/{name}/runs", input="the tides")
        self.notes["runs"][name] = run["id"]
        return run["id"]

    async def admit(self):
        api, telegram = self.site.api, self.telegram
        await self.say("hello", "lead heard")
        for user in (w.BOB, w.EVE, w.STRANGER):
            await self.say("let me in", "pair approve", user=user)
        codes = {each["sender"]: each["code"] for each in (await api.get("/pairing"))["pending"]}
        await api.post("/pairing/approve", code=codes[w.BOB])
        await api.post("/pairing/approve", code=codes[w.EVE], admin=True)
        self.notes["code"] = codes[w.STRANGER]
        await self.say("/allow", "now heard", chat=w.ALLOWED)
        await self.say("the forgotten word", "heard: the forgotten", user=w.BOB)
        await telegram.say("/new", user=w.BOB)
        await telegram.say("/agent writer", user=w.BOB)
        await self.say("the kept word", "writer heard: the kept", user=w.BOB)
        await self.say("before the move", "heard", chat=telegram.BASIC_GROUP, at=["main"])
        await telegram.upgrade(telegram.BASIC_GROUP, w.MOVED)
        await self.world.feishu.say("hello from Feishu")
        await self.world.feishu.wait_for("heard: hello from Feishu")

    async def remember(self):
        await self.chat(
            "memory",
            use("memory_save", text="The lighthouse is green 灯塔")
            + use("memory_save", text="Releases are on Fridays", shared="team")
            + use("kv_set", key="colour", value="teal")
            + use("kv_set", key="owner", value="Ann", shared="team")
            + use("kv_set", key="product", value="Borealis", shared="context")
            + use("write", path="draft.txt", content="a first draft")
            + use("message", text="The draft", files=["draft.txt"])
            + use("sessions_send", agent="writer", message="the session's first word"),
        )
        await self.chat("large", use("delegate", agent="writer", task="write a book"))
        for number in range(4):
            await self.chat("summed", f"message {number} " + "filler " * 900, "brief")
        await self.stored("journal", "kind = 'summary'")
        await self.chat("own", use("memory_save", text="The walrus likes jazz"), "writer")
        await self.chat("upload", "see this", files=[await self.upload("a.txt", b"sent upload")])
        self.notes["upload"] = await self.upload("b.txt", b"unused upload")
        picture = self.telegram.photo(w.PICTURE)
        await self.say("a picture", "lead heard", user=w.READER, **picture)
        said = [{"role": "user", "content": use("kv_set", key="door", value="4711")}]
        body = {"model": "lead", "messages": said}
        answer = (await self.site.http.post("/v1/chat/completions", json=body)).json()
        content = answer["choices"][0]["message"]["content"]
        self.notes["completion"] = [*said, {"role": "assistant", "content": content}]

    async def get_stuck(self):
        api, look = self.site.api, use("kv_get", key="k")
        await self.chat("paused", look * 2, "spender")
        refilled = await self.chat(
            "refilled", look * 2 + use("ask_human", question="More?"), "spender"
        )
        await api.post(f"/requests/{refilled}/continue")
        await self.stored("tasks", "kind = 'question' AND input = 'More?'")
        await self.chat("capped", look, "capped")
        await self.chat("failed", "FAIL at first")
        retried = await self.chat("retried", "FAIL twice")
        again = await api.post(f"/requests/{retried}/retry")
        self.notes["requests"]["retry"] = await self.rested(again["request"])
        await api.post("/agents/resting/stop")
        await self.begin("stopped", "when you are back", "resting")
        await self.begin("stand-in", use("kv_set", key="a", value="b") + "FAIL then", "flaky")
        await self.stored("tasks", "agent = 'resting' AND data LIKE '%afresh%'")
        await self.say(use("ask_human", question="Which colour?"), "Which colour?", user=w.EVE)
        writing = use("write", path="ok.txt", content="approved") + use("read", path="ok.txt")
        await self.say(f"@careful {writing}", "ok.txt", chat=w.ALLOWED)
        self.telegram.removed.add(("main", w.BLOCKER))
        await self.telegram.say("are you there", user=w.BLOCKER)
        await self.stored("outbox", "state = 'failed'")

    async def start_boards(self):
        stages = [
            {"id": "spec", "owner": "writer", "task": "Write the spec"},
            {"id": "sign", "approve": "Sign the spec?", "blocked_by": ["spec"]},
            {"id": "ship", "owner": "writer", "task": "Ship it", "blocked_by": ["sign"]}
            | {"check": "true"},
        ]
        status = self.site.path / "projects/login/STATUS.yaml"
        creating = use("project_create", name="login", goal="A login page", stages=stages)
        await self.say(creating, "Sign the spec?", chat=w.BOARD, at=["main"])
        await until(lambda: status.is_file() and "waiting" in status.read_text())
        self.notes["status"] = status.read_text()
        status.write_text(self.notes["status"].replace("Ship it", "Ship it gently"))
        await self.stored("runs", "definition LIKE '%gently%'")
        self.site.write("projects/broken/STATUS.yaml", "stages: [\n")
        await self.stored("facts", "name = 'reported'")

    async def leave_at_work(self):
        site, telegram = self.site, self.telegram
        await deliver(site, w.ci_run(10, "main"))
        await telegram.wait_for("Restore the check", w.BUILDS)
        await deliver(site, w.ci_run(20, "slow-published"))
        await site.http.get("/readyz")
        await self.start_boards()
        story = await site.api.get(f"/runs/{await self.run('story')}", wait=30)
        await site.api.post(f"/questions/{story['questions'][0]['id']}/answer", choice="APPROVED")
        await self.run("each")
        await self.begin("delegated", use("delegate", agent="writer", task="HOLD the part"))
        await self.begin("handed", "hand over", None)
        await self.begin("crashed", "behind the crash")
        await self.world.feishu.say("HOLD on Feishu")
        await self.say(use("kv_get", key="k") + "HOLD live", "kv_get", chat=w.STREAMED, at=["live"])
        for words in (
            "and count",
            "second item",
            "the part",
            "handed work",
            "the pulse",
            "a crash",
        ):
            await self.holding(words)
        await telegram.wait_for("slow-published", w.BUILDS)
        await self.stored("facts", "scope = 'admins were told'")

        await self.run("checked")
        command = "echo once >> ran.txt; sleep 30"
        await self.begin("tool", use("exec", command=command) + use("read", path="ran.txt"))
        await until(lambda: all(any(site.path.rglob(name)) for name in ("begun", "ran.txt")))
        await deliver(site, w.ci_run(30, "slow-timed"))
        await self.holding("slow-timed")
        telegram.faults = [None] + ["outage"] * 1000
        await telegram.say("answer at length", user=w.SENDER)
        await self.stored("outbox", "parts_sent = 1")
        sending = use("write", path="r.txt", content="a report")
        await telegram.say(sending + use("message", text="Here", files=["r.txt"]), user=w.FILED)
        await self.stored("outbox", f"room LIKE '%{w.FILED}' AND post LIKE '%lead got%'")
        await self.begin("busy", "BUSY provider", "careful")
        await self.stored("tasks", "data LIKE '%outage%'")

    async def leave_queued(self):
        """With every worker taken, nothing more begins."""
        configure(self.site, self.world.feishu, concurrency=1)
        await asyncio.sleep(3)
        telegram = self.telegram
        await telegram.say("choose for me", user=w.ROUTED)
        await telegram.say("@ci in doubt", chat=w.DOUBTFUL, at=["main"])
        await telegram.say("read it", user=w.READER, **telegram.document("c.txt", b"late file"))
        await telegram.say("/cost")
        await deliver(self.site, w.ci_run(40, "queued"))
        await self.begin(
            "queued", "with a file", files=[await self.upload("d.txt", b"late upload")]
        )

    async def note_answers(self):
        requests = self.notes["requests"]
        paths = ["/pairing", "/questions", "/memory/team/values", "/memory/team/notes"]
        paths += [f"/chat?agent=lead&chat={chat}" for chat in ("memory", "upload", "failed")]
        paths += [f"/requests/{requests[name]}" for name in ("old", "memory", "failed", "capped")]
        answers = {path: await self.site.http.get(f"/api/v1{path}") for path in paths}
        self.notes["answers"] = {p: each.raise_for_status().json() for p, each in answers.items()}


def check_coverage(site):
    assert site.rows("SELECT * FROM alembic_version") == [("0008",)]
    tables = [name for (name,) in site.rows("SELECT name FROM sqlite_master WHERE type = 'table'")]
    facts = [each for (each,) in site.rows("SELECT scope || '/' || name FROM facts")]
    keys = {key for (data,) in site.rows("SELECT data FROM tasks") for key in json.loads(data)}
    kinds = {kind for (kind,) in site.rows(f"SELECT kind FROM tasks WHERE {OPEN}")}
    patterns = FACTS.split(",")
    faults = {
        "empty tables": {t for t in tables if not site.rows(f"SELECT 1 FROM {t}")} - {"leases"},
        "kinds": kinds ^ set(KINDS.split(",")),
        "keys": keys ^ set(KEYS.split(",")),
        "missing facts": [p for p in patterns if not any(re.match(p, each) for each in facts)],
        "unlisted facts": [each for each in facts if not re.match("|".join(patterns), each)],
    }
    assert not any(faults.values()), faults


async def postgres_schema(site):
    with Postgres() as server:
        ran = await site.cli("copy-data", "--to", url := server.new_database())
        assert ran.code == 0, ran.err
        dump = subprocess.check_output(["pg_dump", "--schema-only", "--no-owner", url], text=True)
    lines = dump.splitlines(keepends=True)
    return "".join(
        x for x in lines if x.strip() and not x.startswith(("--", "\\", "SET", "SELECT"))
    )


async def save(site, notes):
    shutil.rmtree(FIXTURE, ignore_errors=True)
    FIXTURE.mkdir()
    ran = await site.cli("backup", FIXTURE / "backup.tar.gz")
    assert ran.code == 0, ran.err
    with closing(sqlite3.connect(site.path / ".crewgate/crewgate.db")) as database:
        (FIXTURE / "database.sql").write_text("\n".join(database.iterdump()) + "\n")
    files = {  # in one file, since git ignores .env and .crewgate. Latin-1 keeps any bytes
        str(path.relative_to(site.path)): path.read_bytes().decode("latin-1")
        for path in sorted(site.path.rglob("*"))
        if path.is_file() and not path.name.startswith("crewgate.db")
    }
    for name, content in (("files", files), ("notes", notes)):
        (FIXTURE / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")
    (FIXTURE / "postgresql.sql").write_text(await postgres_schema(site))


async def play(site, world, release):
    story = Story(site, world)
    write_files(site)
    configure(site, world.feishu)
    site.env = world.variables | {"CREWGATE_PORT": "0", "CREWGATE_TOKEN": TOKEN}

    (HOME / "sitecustomize.py").write_text(
        "import time\nnow = time.time\ntime.time = lambda: now() - 3 * 86400\n"
    )
    site.env["PYTHONPATH"] = f"{release}:{HOME}"  # three days ago, for a day that is closed
    await site.spawn()
    await story.chat("old", "an old request", "spender")
    await site.stop()

    site.env["PYTHONPATH"] = str(release)
    await site.spawn()
    await story.admit()
    await story.remember()
    await story.get_stuck()
    await story.begin("crashed", use("kv_get", key="k") + "HOLD through a crash")
    await story.holding("through a crash")
    await site.kill()

    story.has_crashed, story.held = True, []
    await site.spawn()
    await story.leave_at_work()
    await story.leave_queued()
    await story.note_answers()
    await site.kill()
    configure(site, world.feishu)
    platforms = {"telegram": world.telegram.saved(), "feishu": world.feishu.saved()}
    await save(site, story.notes | platforms | {"killed_at": time.time()})
    check_coverage(site)


async def save_dev_team(release):
    """The folder that `init` writes, without git's sample hooks and logs."""
    site = Site(HOME / "dev-team")
    site.env["PYTHONPATH"] = str(release)
    assert not (await site.cli("init", "--team", "dev-team")).code
    with tarfile.open(FIXTURE / "dev-team.tar.gz", "w:gz") as archive:
        archive.add(
            site.path, ".", filter=lambda each: None if _SKIPPED.search(each.name) else each
        )


async def main(release):
    HOME.mkdir()
    site = Site(HOME / "team")
    try:
        async with w.simulated() as world:
            await play(site, world, release)
        await save_dev_team(release)
    finally:
        await site.kill()
    shutil.rmtree(HOME)  # after a failure it stays, with the release's log


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]).resolve()))
