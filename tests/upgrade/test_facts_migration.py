"""Each kind of row in the released `facts` table is read back, with its type, from its new place."""

import json
from dataclasses import asdict

import pytest
from sqlalchemy import text

import migrations
from crewgate.message import Address, Sender
from migrations import transfer
from store import admissions, awaited_questions, kv, presence, transcript
from store.admissions import AdmittedGroup, AdmittedPerson, Pairing
from store.agent_values import AgentValue, agent_values
from store.engine import open_store
from store.presence import KnownBot, Membership
from store.schedules import Schedule, schedules
from store.slots import OpenPreview, Slot, open_previews, slots

AT = 5.0
PAIRING = Pairing("chat", "u:2", "ABCD2345", "main", "c2", "Zoë", 1.5, 2.5)
ADMIN = Address("chat", "main", "c1"), Sender("u:1", "half a pair \ud83d")
ROOM = "chat:main:c:1"
MANY = 450  # more than a batch

IN_TABLES = [
    (
        "admitted people",
        "chat:u:1",
        "admin",
        admissions.people,
        AdmittedPerson("chat", "u:1", "admin"),
    ),
    ("admitted groups", "chat:u:1", "group", admissions.groups, AdmittedGroup("chat", "u:1")),
    ("pairing", "chat:u:2", json.dumps(asdict(PAIRING)), admissions.pairings, PAIRING),
    (
        "bots:chat",
        "main",
        '{"id": "9", "label": "@b"}',
        presence.known_bots,
        KnownBot("chat", "main", "9", "@b"),
    ),
    ("bots in:chat::g", "here", "in", presence.memberships, Membership("chat::g", "here", None)),
    ("bots in:chat::g", "gone", "7.5", presence.memberships, Membership("chat::g", "gone", 7.5)),
    (f"slots:{ROOM}", "ci:1", '["main", "3"]', slots, Slot(ROOM, "ci:1", "main", "3", AT)),
    ("previews", "60", "preview:60:1", open_previews, OpenPreview(60, "preview:60:1")),
    (
        "schedules",
        "a",
        '["0 9 * * *", "UTC", 9.5]',
        schedules,
        Schedule("cron", "a", "0 9 * * *", "UTC", 9.5),
    ),
    ("heartbeats", "a", "[8.5, 2]", schedules, Schedule("heartbeat", "a", last_beat=8.5, task=2)),
    ("heartbeats", "b", "[8.5, null]", schedules, Schedule("heartbeat", "b", last_beat=8.5)),
    ("values|a:b:c|d", "since", '"x"', agent_values, AgentValue("a:b:c|d", "since", '"x"')),
]
# The scope, name and value; then the same in `kv`, and whether retention may delete it.
IN_KV = [
    (("budget", "warned|team||9|2.5|0.0", ""), ("budget warned", "team||9|2.5|money|0.0", "0", 1)),
    (
        ("budget", "warned|team||9|5|tokens|0.0", ""),
        ("budget warned", "team||9|5|tokens|0.0", "0", 1),
    ),
    (("budget", "told|r|task|24|0|1.5", "3.5"), ("budget told", "r|task|24|0|1.5|money", "3.5", 1)),
    (("budget", "stopped|24", "2"), ("budget stopped", "24", "2", 1)),
    (("board file:p", "last", "2"), ("board file last", "p", "2", 0)),
    (("board file:p", "written", "1"), ("board file written", "p", "1", 0)),
    (("board file:p", "reported", "f0"), ("board file reported", "p", "f0", 0)),
    ((ROOM, "slow request", "r"), ("slow request", ROOM, "r", 0)),
    (("returned providers", "p", ""), ("returned providers", "p", "0", 0)),
    (("chats told of an outage|p", ROOM, "1.5"), ("chats told of an outage:p", ROOM, "1.5", 0)),
]
UNMOVED = [
    ("board file:p", "2", "goal: 灯塔\n", 0),
    ("account:chat:main", "agent:1", "an adapter's own", 0),
    ("ids:chat:main", "since", "a person's id", 0),
    ("ci:main", "series", "{}", 1),
    *(("openai chats", str(number), "chat", 1) for number in range(MANY)),
]
READ_BY_CODE = [
    (ROOM, "since", "19"),
    (ROOM, "agent:u:1", "writer"),
    (ROOM, "awaited answer", json.dumps([f"{ROOM}#19", 23, 7])),
    ("admins' chats", "chat:main:u:1", json.dumps([asdict(each) for each in ADMIN])),
]


@pytest.mark.blank_database
async def test_every_fact_is_moved(database_url):
    facts = [each[:3] for each in (*IN_TABLES, *UNMOVED, *READ_BY_CODE)] + [old for old, _ in IN_KV]
    with transfer.opened(database_url) as engine:
        migrations.upgrade(engine, to="0008")
        with engine.begin() as connection:
            insert = text(f"INSERT INTO facts VALUES (:scope, :name, :value, {AT})")
            connection.execute(insert, [{"scope": s, "name": n, "value": v} for s, n, v in facts])
        migrations.upgrade(engine)

    def check(tx):
        for *_, table, row in IN_TABLES:
            assert row in table.all(tx)
        entries = {(e.scope, e.name, e.value, e.expires) for e in kv.entries.all(tx) if e.at == AT}
        assert entries >= {*UNMOVED, *(new for _, new in IN_KV)}
        assert len(entries) == len(facts) - len(IN_TABLES)
        assert transcript.conversation(tx, ROOM) == f"{ROOM}#19"
        assert transcript.CHOSEN_AGENTS.within(ROOM).all(tx) == {"u:1": "writer"}
        assert awaited_questions.take(tx, ROOM) == [23, 7]
        chats = kv.Namespace("admins' chats", tuple[Address, Sender])
        chats.put(tx, "written now", ADMIN)
        assert list(chats.all(tx).values()) == [ADMIN, ADMIN]

    store = open_store(database_url)
    try:
        await store.run(check)
    finally:
        await store.close()
