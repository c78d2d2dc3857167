"""Upgrades, backups, the move to PostgreSQL, and retention."""

import asyncio
import io
import os
import random
import sqlite3
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import MetaData, select, text

import migrations
from agents.memory import notes
from agents.memory.values import Values
from agents.scopes import receive, scope_folder
from crewgate.errors import CrewgateError, InputError
from crewgate.message import LOCAL, Address
from gateway.data import backups
from gateway.data.retention import Retention
from gateway.team.folder import Folder
from migrations import transfer
from store import kv, spend, tasks
from store.engine import open_store
from store.slots import fill_slot
from tests.support.capabilities import capability
from tests.support.gateways import Site
from tests.support.nodes import Held
from tests.support.wire import until

DAY = 86400


def contents(url, like=None):
    """Every row of every table; with `like`, only the tables and columns that it has."""
    with transfer.opened(url) as engine, engine.connect() as connection:
        (schema := MetaData()).reflect(connection)
        found = {}
        for name in like or schema.tables.keys() - {"alembic_version", "leases"}:
            table = schema.tables[name]
            columns = [table.c[each] for each in like[name][0]] if like else table.c
            rows = connection.execute(select(*columns)).mappings()
            found[name] = sorted(map(dict, rows), key=repr)
        return found


def execute(url, *statements):
    with transfer.opened(url) as engine, engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def counts(url, *tables):
    with transfer.opened(url) as engine, engine.connect() as connection:
        return [connection.scalar(text(f"SELECT COUNT(*) FROM {table}")) for table in tables]


def on(site, url):
    site.write(".env", f"CREWGATE_DATABASE_URL={url}\n")
    return site


@pytest.mark.blank_database
async def test_the_first_revision_opens_whole_at_the_latest(site, model, telegram, database_url):
    with transfer.opened(database_url) as engine:
        migrations.upgrade(engine, to="0001")
        script = Path(__file__).with_name("first_revision.sql").read_text(encoding="utf-8")
        execute(database_url, *script.split(";\n")[:-1])
        before = contents(database_url)
        assert all(before.values())  # no table is left empty
        migrations.upgrade(engine)
        with engine.connect() as connection:
            assert migrations.current(connection) == migrations.revisions()[-1]
    assert [fact["value"] for fact in before.pop("facts")] == ["admin"]
    for task in before["tasks"]:
        task["payload"] = task.pop("data")
    assert contents(database_url, like=before) == before
    admitted = {"channel": "telegram", "sender": "501", "role": "admin", "name": "Ann"}
    assert contents(database_url)["admitted_people"] == [admitted]

    on(site, database_url).configure(channels={"telegram": {"main": telegram.account()}})
    await site.start()
    await telegram.wait_for("echo: What is the code?")
    await telegram.say("still paired")
    await telegram.wait_for("echo: still paired")
    assert telegram.texts()[0] == "Noted."
    assert "记住 the code is 42" in model.asked[0].everything


@pytest.mark.blank_database
async def test_tasks_stored_in_a_shared_lane_each_get_their_own(site, telegram, database_url):
    with transfer.opened(database_url) as engine:
        migrations.upgrade(engine, to="0001")
        script = Path(__file__).with_name("first_revision.sql").read_text(encoding="utf-8")
        execute(database_url, *script.split(";\n")[:-1])
        migrations.upgrade(engine, to="0008")
    pooled = "lane = '/shared|events|webhook:alerts|8|3', conversation = 'task:1', state = 'queued'"
    execute(database_url, f"UPDATE tasks SET {pooled} WHERE state = 'ready'")
    on(site, database_url).configure(channels={"telegram": {"main": telegram.account()}})
    await site.start()
    await telegram.wait_for("What is the code?")
    assert "main|task:1" in {row["lane"] for row in contents(database_url)["tasks"]}


async def test_a_read_sees_one_moment(database_url):
    store, loop = open_store(database_url), asyncio.get_running_loop()
    migrations.upgrade(store.engine)

    def look_twice(tx):
        first = kv.Namespace("s", str).get(tx, "n")
        asyncio.run_coroutine_threadsafe(
            store.run(kv.Namespace("s", str).put, "n", "new"), loop
        ).result()
        return first, kv.Namespace("s", str).get(tx, "n")

    assert await store.read(look_twice) == (None, None)
    assert await store.read(kv.Namespace("s", str).get, "n") == "new"
    await store.close()


def test_nodes_that_start_together_migrate_once(postgres):
    url = postgres.new_database()
    engines = [open_store(url).engine for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(migrations.upgrade, engines))
    with engines[0].connect() as connection:
        versions = connection.scalars(text("SELECT version_num FROM alembic_version")).all()
    assert versions == migrations.revisions()[-1:]
    for engine in engines:
        engine.dispose()


async def test_a_sqlite_team_moves_to_postgresql(site, model, postgres):
    await site.configure().start()
    await site.chat("我叫 Ann")
    await site.chat("in another chat", chat="other")
    url, folder = postgres.new_database(), Folder(site.path)
    with pytest.raises(CrewgateError, match="already running"):
        backups.copy_to_postgres(folder, url, force=False)
    await site.stop()
    sqlite = f"sqlite:///{folder.database_file}"
    execute(sqlite, "DELETE FROM messages WHERE id > 2")

    ran = await on(site, url).cli("copy-data")
    assert (ran.code, ran.err) == (0, "")
    assert contents(url) == contents(sqlite)
    with pytest.raises(InputError, match="--force"):
        backups.copy_to_postgres(folder, url, force=False)
    await site.start()
    [post] = await site.chat("who am I?")
    assert post["id"] == 6  # past every id that was ever used
    assert "我叫 Ann" in model.asked[-1].everything


async def test_a_running_team_is_backed_up_and_goes_on_elsewhere(
    site, model, database_url, tmp_path
):
    await on(site, database_url).configure().start()
    await site.chat("remember me", "main")
    site.write("shared/计划.md", "a plan").chmod(0o755)
    (site.path / "shared" / "python").symlink_to("/usr/bin/python3")
    os.mkfifo(site.path / "shared" / "pipe")
    model.answer = held = Held()
    await site.api.post("/chat", text="unfinished", agent="main")
    await until(lambda: held.waiting)
    backups.back_up(Folder(site.path), file := site.path / backups.NAME.format(1))
    assert file.stat().st_mode & 0o077 == 0
    await site.stop()

    other = Site(tmp_path / "other", model)
    with pytest.raises(InputError, match="names a database"):
        backups.restore(Folder(other.path), file, force=True)
    other.write(".env", "")
    assert backups.restore(Folder(other.path), file, force=False)[1]
    assert database_url in (other.path / ".crewgate" / backups.SPARE_ENV).read_text()
    assert (other.path / "shared" / "计划.md").read_text() == "a plan"
    assert (other.path / "shared" / "计划.md").stat().st_mode & 0o100
    assert (other.path / "shared" / "python").readlink() == Path("/usr/bin/python3")
    assert not list(other.path.glob("*.tar.gz"))
    held.release()
    await other.start()
    await other.settled()
    await other.stop()
    assert other.rows("SELECT result FROM tasks") == [("echo: remember me",), ("echo: unfinished",)]
    assert "remember me" in model.asked[-1].everything


async def test_a_backup_is_restored_under_a_running_server(site, model, database_url, tmp_path):
    def said():
        return sorted(row["text"] for row in contents(database_url)["messages"])

    model.answer = held = Held()
    await on(site, database_url).configure().start()
    notes = site.write("shared/notes.md", "as it was")
    await site.api.post("/chat", text="early")
    await until(lambda: held.waiting)
    file = tmp_path / "b.tar.gz"
    assert (await site.cli("backup", file)).code == 0
    await site.api.post("/chat", text="late", chat="other")
    await until(lambda: held.waiting == 2)
    notes.write_text("spoilt")
    with pytest.raises(InputError, match="--force"):
        backups.restore(Folder(site.path), file, force=False)

    ran = await site.cli("restore", file, "--force")
    assert (ran.code, ran.err, notes.read_text()) == (0, "", "as it was")
    await site.api.post("/chat", text="new", chat="third")
    held.release()
    await until(lambda: len(said()) >= 4 and not site.gateway.task_dispatcher.busy)
    assert said() == ["early", "echo: early", "echo: new", "new"]


async def test_a_server_waits_for_a_restores_lock_off_its_event_loop(site):
    await site.configure().start()
    with closing(sqlite3.connect(Folder(site.path).database_file, timeout=30)) as restoring:
        restoring.execute("BEGIN IMMEDIATE")
        writing = asyncio.create_task(site.gateway.store.run(kv.Marks("s").once, "n"))
        assert (await site.http.get("/healthz")).is_success
    assert await writing


def test_a_team_that_never_ran_is_backed_up_from_any_folder(tmp_path):
    old, new = Site(tmp_path / "what? 100%41"), Site(tmp_path / "new?")
    old.configure().write("private/key", "k").parent.chmod(0o700)
    os.utime(abandoned := old.write(".crewgate/scratch-1/database.db", "").parent, (0, 0))
    backups.back_up(Folder(old.path), file := tmp_path / "b.tar.gz")
    assert not abandoned.exists()
    backups.restore(Folder(new.path), file, force=False)
    assert new.rows("SELECT count(*) FROM tasks") == [(0,)]
    assert (new.path / "private").stat().st_mode & 0o777 == 0o700


def test_a_backup_with_one_wrong_byte_is_refused(site, tmp_path):
    (site.configure().path / "noise").write_bytes(noise := random.Random(0).randbytes(200_000))
    backups.back_up(Folder(site.path), file := tmp_path / "b.tar.gz")
    middle = noise[100_000:100_008]  # it does not compress, so nothing else is disturbed
    file.write_bytes(file.read_bytes().replace(middle, b"x" + middle[1:]))
    with pytest.raises(InputError, match="not a whole"):
        backups.restore(Folder(tmp_path / "new"), file, force=False)


def archive_of(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
                content = b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def test_a_bad_backup_changes_nothing(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    team = {"team/crewgate.yaml": b"agents: []"}
    whole = team | {"database.db": b""}
    (tmp_path / "text").write_text("hello")
    (tmp_path / "cut").write_bytes(archive_of(tmp_path / "0", whole).read_bytes()[:60])
    for file in (
        tmp_path / "missing",
        tmp_path / "text",
        tmp_path / "cut",
        archive_of(tmp_path / "1", team),
        archive_of(tmp_path / "2", team | {"database.db": b"not a database" * 99}),
        archive_of(tmp_path / "3", whole | {"../../../outside/x": b"x"}),
        archive_of(tmp_path / "4", whole | {"team/link": outside, "team/link/x": b"x"}),
        archive_of(tmp_path / "5", whole | {"team/.crewgate": outside}),
        archive_of(tmp_path / "6", whole),
    ):
        with pytest.raises(InputError, match=str(file)):
            backups.restore(Folder(tmp_path / "new"), file, force=True)
    assert not list(outside.iterdir())
    assert not (tmp_path / "new" / "crewgate.yaml").exists()


async def test_retention_deletes_what_is_old_and_over(site, model, telegram, database_url):
    account = telegram.account(allow_from="*")
    on(site, database_url).configure(
        channels={"telegram": {"main": account}},
        retention="2d",
        prices={"fake/main": {"input": 1, "output": 1}},
    )
    await site.start()
    await telegram.say("ancient secret")
    await telegram.wait_for("echo")
    await until(lambda: counts(database_url, "outbox") == [0])
    model.answer = held = Held()
    await telegram.say("old but unfinished", user=telegram.BOB)
    await until(lambda: held.waiting)
    files = [
        site.write(f".crewgate/{name}", "a")
        for name in ("uploads/1/a.txt", f"conversations/{'a' * 20}/inbox/a.txt")
    ]

    def remember(tx):
        for body in ("a note", "an ancient result " * 500):
            notes.save(tx, "conversation:x", body)
        kv.Namespace("logs", str, expires=True).put(tx, "k", "ancient log")
        kv.Namespace("choices", str).put(tx, "k", "a choice")
        fill_slot(tx, Address(LOCAL, "main", "x"), "ancient card", "1")
        Values("x").put(tx, "k", "a value")

    await site.gateway.store.run(remember)
    retention, tables = capability(site, Retention), ("tasks", "messages", "sent", "receipts")

    await retention.sweep(time.time() - 2 * DAY)
    assert counts(database_url, *tables, "notes") == [2, 3, 1, 2, 2]
    assert all(map(Path.exists, files))
    await retention.sweep(time.time() + 1)
    assert counts(database_url, *tables, "notes") == [1, 1, 0, 2, 1]
    assert not any(map(Path.exists, files))
    assert "ancient" not in (left := str(contents(database_url)))
    assert "a value" in left
    assert "a choice" in left

    held.release()
    await telegram.wait_for("echo: old but unfinished")
    await telegram.say("again")
    await telegram.wait_for("echo: again")
    await until(lambda: counts(database_url, "outbox") == [0])
    await site.stop()
    times = {"receipts": "at", "messages": "at", "tasks": "created_at"}
    aged = [f"UPDATE {table} SET {at} = {at} - {8 * DAY}" for table, at in times.items()]
    aged += [f"UPDATE tasks SET ended_at = ended_at - {8 * DAY}"]
    aged += [f"UPDATE spend_slots SET slot = slot - {8 * 96}"]
    execute(database_url, *aged, "DELETE FROM kv WHERE scope = 'retention'")
    await site.start()  # the sweep at start
    everything = (*tables, "journal", "calls", "allowances", "prompt_parts", "spend_slots")
    await until(lambda: not any(counts(database_url, *everything)))


async def test_retention_spares_what_waiting_work_needs(site):
    def wait_for_long(tx):
        space = notes.conversation_space("x")
        notes.save(tx, space, "earlier " * 2000)
        tx.now += 0.001
        origin = tasks.Origin(Address(LOCAL, "main", "x"), "x")
        task = tasks.start(tx, origin, turns=1, agent="main", waits_for="person")
        notes.save(tx, space, "its own " * 2000)
        for allowance in (task.allowance, "gone"):
            spend.REFILLS.put(tx, allowance, 1)
        return task

    await site.configure().start()
    task = await site.gateway.store.run(wait_for_long)
    await capability(site, Retention).sweep(time.time() + 1)
    assert site.rows("SELECT substr(text, 1, 7) FROM notes") == [("its own",)]
    assert site.rows("SELECT name FROM kv WHERE scope = 'refills'") == [(task.allowance,)]


async def test_retention_spares_a_requests_attachment_when_only_a_later_task_is_open(site):
    def hand_on(tx):
        tx.now -= 3 * DAY
        origin = tasks.Origin(Address(LOCAL, "main", "x"), "x")
        first = tasks.start(tx, origin, turns=2, agent="main", waits_for="person")
        tx.now += 2 * DAY
        tasks.spawn(tx, first, kind=tasks.TURN, agent="main", waits_for="person")
        tasks.end(tx, first, "done", "")

    await site.configure().start()
    await site.gateway.store.run(hand_on)
    assert site.rows("SELECT state FROM tasks ORDER BY id") == [("done",), ("waiting",)]
    receive(home := scope_folder(site.path, "x"), "brief.txt", b"brief")
    os.utime(brief := home / "inbox/brief.txt", (time.time() - 2.5 * DAY,) * 2)
    await capability(site, Retention).sweep(time.time() - 2 * DAY)
    assert brief.exists()


async def test_a_days_costs_outlive_its_calls_even_if_the_gateway_was_off(site, set_constant):
    await site.configure(prices={"fake/main": {"per_call": 2}}).start()
    await site.chat("hello")
    await site.stop()
    aged = (
        "UPDATE tasks SET created_at = 0, ended_at = 0",
        f"UPDATE calls SET at = at - {3 * DAY}",
    )
    execute(f"sqlite:///{Folder(site.path).database_file}", *aged)
    set_constant("gateway.budget.capability.CLOSE_SECONDS", float("inf"))  # it comes second
    await site.configure(retention="1d").start()
    await until(lambda: not site.rows("SELECT 1 FROM calls"))
    assert (await site.api.get("/costs"))["total"] == 2


async def test_a_backlog_is_swept_in_many_steps(site):
    await site.configure().start()
    await asyncio.gather(*(site.api.post("/chat", text="/help", chat=str(n)) for n in range(130)))
    await capability(site, Retention).sweep(time.time() + 1)
    assert site.rows("SELECT count(*) FROM messages") == [(0,)]
