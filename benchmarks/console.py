"""Search, every page and every list call, with a million stored messages, on both databases.

`python -m benchmarks.console [N] [--keep FOLDER]`. A real scene is played once, and its finished
requests are then copied over 90 days and 500 rooms, each copy with words of its own. Filling takes
most of the time: with `--keep`, the next run measures the same databases.
"""

import argparse
import asyncio
import json
import logging
import sqlite3
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import psycopg

from benchmarks.harness import copy_rows, median_ms, report, run, scratch_site
from gateway.observability.logs import set_up_logging
from store import search_index
from store.calls import SLOT_SECONDS
from store.engine import open_store
from store.sql import LAST_ID
from tests.gateway.web import scene
from tests.simulators.telegram import FakeTelegram
from tests.support.postgres import Postgres

SPAN = 90 * 86400
STRIDE = 1000  # between the ids of two copies
LISTS = [
    *("/requests", "/requests?state=failed", "/requests?state=open", "/requests?agent=qa"),
    *("/requests?agent=nobody", "/requests?before=2000"),
    *("/decisions", "/decisions?ignored=true", "/chat", "/chat?before=2000", "/paused"),
    *("/agents", "/agents/dev", "/channels", "/undelivered", "/pairing", "/questions"),
    *("/workflows", "/runs", "/runs?workflow=release", "/projects", "/costs", "/costs?days=90"),
]
LONG_AGO = date.today() - timedelta(80)
GROUP = f"telegram::{FakeTelegram.GROUP}"
CAT, DAN = "70001", "70002"
SEARCHES = [
    *("q=version", "q=order7", "q=nowhere", "q=topic7+version", "q=lunch+exports", "q=登录"),
    *("q=登录系统", "q=系统登录", "q=丁万", "sender=Ann", "sender=Bob", "sender=nobody"),
    *(f"chat={GROUP}", f"chat={GROUP}7&q=lunch", "agent=pm&q=topic7", "q=version&before=2000"),
    *(f"since={LONG_AGO}&until={LONG_AGO}", f"q=version&until={LONG_AGO}"),
]
LISTS += ["/requests?q=version", "/requests?q=order7", f"/messages?chat={GROUP}", "/sessions"]
LISTS += ["/changes", "/schedules", "/settings/notes", "/settings/people", "/project-faults"]
SETTINGS = [
    *("", "/agents/dev", "/bindings", "/people", "/schedules", "/notes", "/workflows"),
    *("/workflows/release", "/secrets", "/changes", "/changes?before=2000"),
]
OF_MEMBERS = [
    *(f"/search?{query}" for query in ("", "q=version", "q=order7", "q=登录", "sender=Eve")),
    *("/requests", "/requests?show=open", "/requests?show=failed", "/requests?agent=qa"),
    *("/waiting", "/runs", "/projects", "/costs", "/costs?days=90", "/access"),
]
# One word that only this copy has, one of a thousand, and one of 250,000 in Chinese.
OWN_WORDS = (
    "' order' || n || ' topic' || (n % 1000) || ' ' || char(19968 + n % 500, 19968 + n / 500 % 500)"
)
IDS = {"id", "task", "parent", "last_entry"}
TIMES = {"at", "due", "created_at", "started_at", "ended_at", "updated_at"}
NAMES = {"request", "allowance", "platform_id", "key", "history", "lane", "conversation"}


def copied(table, column, copies, last_message):
    age = f"({SPAN} * ({copies} - n) / {copies})"
    if column in ("message", "reply") or (table, column) == ("messages", "id"):
        return f"{column} + n * {last_message}"  # as dense as real ones, which the index counts on
    if column in IDS:
        return f"{column} + n * {STRIDE}"
    if column in TIMES:
        return f"{column} - {age}"
    if column in NAMES:
        return f"\"{column}\" || '-' || n"
    if column == "room":
        return "CASE WHEN n % 5 = 0 THEN room ELSE room || (n % 500) END"
    if column == "author":  # of the copies of a room, a person writes in 20
        is_another = "role = 'person' AND n % 5 > 0 AND n % 500 >= 25"
        return f"CASE WHEN {is_another} THEN author || (n % 500) ELSE author END"
    if column == "text":
        return f"text || {OWN_WORDS}"
    if column == "project":
        return "CASE WHEN project = '' THEN '' ELSE project || '-' || n END"
    if column == "slot":
        return f"CAST((at - {age}) / {SLOT_SECONDS} AS INTEGER)"
    return f'"{column}"'


def multiply(path, messages):
    finished = "request NOT IN (SELECT request FROM original_tasks WHERE ended_at IS NULL)"
    finished += (
        " AND request NOT IN (SELECT request FROM main.messages WHERE id < 1000 AND name = 'Bob')"
    )
    of_task = f"task IN (SELECT id FROM original_tasks WHERE {finished})"
    tables = dict.fromkeys(("messages", "tasks", "receipts", "calls"), finished)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA cache_size = -300000")
        database.execute("CREATE TEMP TABLE original_tasks AS SELECT * FROM tasks")
        each = database.execute(f"SELECT count(*) FROM messages WHERE {finished}").fetchone()[0]
        last = database.execute("SELECT max(id) FROM messages").fetchone()[0]
        copies = -(-messages // each)
        for table, wanted in (tables | {"journal": of_task, "runs": of_task}).items():
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            values = {column: copied(table, column, copies, last) for column in columns}
            database.execute(
                f"CREATE TEMP TABLE some_{table} AS SELECT * FROM {table} WHERE {wanted}"
            )
            database.execute(
                f"WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy LIMIT {copies})"
                f" INSERT INTO {table} SELECT {', '.join(values.values())}"
                f" FROM copy CROSS JOIN some_{table}"
            )
        return {
            t: database.execute(f"SELECT count(*) FROM {t}").fetchone()[0]
            for t in (*tables, "runs")
        }


def pile_up(site, messages):
    """What grows beside the messages: decisions, notes, and posts that were given up."""
    copy_rows(site, "audit", messages // 10)
    copy_rows(site, "notes", messages // 100, key="t.key || n")
    copy_rows(site, "outbox", messages // 1000, "state = 'failed'", key="t.key || n")


def add_hard_cases(site):
    """An outage with 10,000 posts waiting. Cat writes in one quiet chat, and Dan in 400."""
    latest = "SELECT request FROM messages WHERE id < (SELECT max(id) FROM messages) - 3 * n"
    copy_rows(
        site,
        "outbox",
        10_000,
        key="t.key || ' stuck ' || n",
        lane="t.lane || (n % 100)",
        request=f"({latest} ORDER BY id DESC LIMIT 1)",
        state="CASE WHEN n <= 100 THEN 'ready' ELSE 'queued' END",
        error="CASE WHEN n <= 100 THEN t.error END",
        due=f"t.due + {SPAN}",
    )
    said = f"SELECT min(id) FROM messages WHERE room = '{GROUP}' AND role = 'person'"
    for author, chats, ending in ((CAT, 1, "'000'"), (DAN, 400, "(n + (n - 1) / 4)")):
        changed = {"author": f"'{author}'", "room": f"t.room || {ending}", "request": "NULL"}
        copy_rows(site, "messages", chats, f"id = ({said})", key="NULL", **changed)


async def index_afresh(path):
    """As the migration does."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM search_terms")
        database.execute("DELETE FROM kv WHERE scope = 'search index'")
    store, started = open_store(f"sqlite:///{path}"), time.monotonic()
    await store.run(search_index.fill, LAST_ID)
    await store.close()
    report("indexing them all", time.monotonic() - started, "s")


async def measure(site, size, paths, token=None):
    """The median of each, and the slowest first visit, which also compiles a template."""
    firsts, headers = {}, {"authorization": f"Bearer {token}"} if token else {}
    for path in paths:

        async def get(path=path):
            (await site.http.get(path, headers=headers)).raise_for_status()

        started = time.perf_counter()
        await get()
        firsts[path] = 1000 * (time.perf_counter() - started)
        report(f"{size}: GET {path}"[:64], await median_ms(get, 7), "ms", at_most=100)
    for path, what in (("/", "loads the console"), ("/docs", "builds the OpenAPI description")):
        if path in firsts:  # once in a process, whatever is stored
            report(f"{size}: the visit that {what}", firsts.pop(path), "ms")
    slowest = max(firsts, key=firsts.get)
    report(f"{size}: slowest other first visit, {slowest}"[:64], firsts[slowest], "ms", at_most=100)


async def add_members(site, telegram):
    """Ann writes in 21 groups, one of them busy. Bob wrote there once, before all the copies."""
    config = json.loads((site.path / "crewgate.yaml").read_text())
    people = [{"name": "Ann", "telegram": telegram.ANN}, {"name": "Bob", "telegram": telegram.BOB}]
    people += [{"name": "Cat", "telegram": CAT}, {"name": "Dan", "telegram": DAN}]
    await site.stop()
    site.write("crewgate.yaml", json.dumps(config | {"people": people}))
    await site.start()
    for _ in range(3):
        await telegram.say("登录系统什么时候发布？", chat=telegram.GROUP, at=["main"])
        await site.settled()
    await telegram.say("Good morning", user=telegram.BOB, chat=telegram.GROUP)


async def finish_the_run(site, run):
    """So that it is copied. Returns the pages below it."""
    shown = await site.api.get(run)
    await site.api.post(f"/questions/{shown['questions'][0]['id']}/answer", choice="APPROVED")
    await site.settled()
    question = (await site.api.get("/questions"))["items"][-1]["id"]
    return [f"{run}/steps/draft", f"/waiting/{question}"]


async def measure_all(site, database, paths):
    await site.spawn()
    await asyncio.sleep(10)  # it sums the costs of past days as it starts
    await measure(site, database, paths)
    for name in ("Ann", "Bob", "Cat", "Dan"):  # each signs in only now
        chat = GROUP + {"Cat": "000", "Dan": "7"}.get(name, "")
        token = (await site.api.post("/tokens", name=name))["token"]
        await asyncio.sleep(5)  # to open the link, and reach Costs
        await measure(site, f"{database}, {name}", [*OF_MEMBERS, f"/messages?chat={chat}"], token)
        await site.api.post(f"/tokens/{name}/revoke")
    await site.stop()


async def fill(site, telegram, messages):
    """Returns the paths to measure."""
    pages = await scene.play(site, telegram)
    await site.chat("/approve " + str((await site.api.get("/questions"))["items"][0]["id"]))
    below_run = await finish_the_run(site, pages["run"])
    await site.api.post("/settings/notes", space="agent:lead", text="We ship on Friday.")
    for number in range(30):  # most traffic is a message and its answer
        await site.chat(f"Question {number}", agent="lead")
    telegram.removed.clear()
    await add_members(site, telegram)
    paths = [
        *pages.values(),
        *below_run,
        *(f"/settings{path}" for path in SETTINGS),
        "/setup",
        "/drafts?room=local::team",
        "/costs?days=90",
        *(f"/search?{query}" for query in SEARCHES),
        f"/messages?chat={GROUP}&at=2000",
        *(f"/api/v1{path}" for path in LISTS),
        "/metrics",
    ]
    await site.stop()
    await site.spawn()
    await measure(site, "new", ["/", "/requests", "/costs"])
    await site.stop()
    started, file = time.monotonic(), site.path / ".crewgate" / "crewgate.db"
    print(f"stored {multiply(file, messages)} in {time.monotonic() - started:.0f} s")
    pile_up(site, messages)
    add_hard_cases(site)
    await index_afresh(file)
    return paths


async def fill_once(site, telegram, messages):
    """A kept team is used again, with the addresses that the fakes have now."""
    note, fakes = site.path.parent / "filled.json", [site.model.url, telegram.url]
    if note.exists():
        paths, earlier = json.loads(note.read_text())
        config = (site.path / "crewgate.yaml").read_text()
        for old, new in zip(earlier, fakes, strict=True):
            config = config.replace(old, new)
        site.write("crewgate.yaml", config)
    else:
        paths = await fill(site, telegram, messages)
    note.write_text(json.dumps([paths, fakes]))
    return paths


async def move_to(server, site):
    note = site.path.parent / "copied.txt"
    url = server.url_of(note.read_text()) if note.exists() else server.new_database()
    site.env["CREWGATE_DATABASE_URL"] = url
    if not note.exists():
        copy = await site.cli("copy-data")
        assert copy.code == 0, copy.err
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")  # as the server would, in time
        note.write_text(url.rpartition("/")[2])


async def main():
    set_up_logging(logging.ERROR)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--keep", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    given = parser.parse_args()
    async with scratch_site(given.keep) as site, FakeTelegram() as telegram:
        paths = await fill_once(site, telegram, given.messages)
        await measure_all(site, "SQLite", paths)
        with Postgres(kept_in=given.keep and given.keep / "postgres") as server:
            await move_to(server, site)
            await measure_all(site, "PostgreSQL", paths)


if __name__ == "__main__":
    run(main)
