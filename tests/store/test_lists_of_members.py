"""A member's lists are put together room by room, and must equal an admin's, filtered."""

from sqlalchemy import text

from crewgate.message import TOPIC, Address
from store import history, runs, search, search_index, tasks
from store.sql import LAST_ID, Sql
from store.tasks import Origin
from store.visibility import EVERYTHING, Visible

ROOMS = ["t::1", f"t::1{TOPIC}a", "t::12", f"t::12{TOPIC}a", f"t::2{TOPIC}a", f"t::2{TOPIC}b"]
SEES = Visible(frozenset({"t::1", "t::3"}), frozenset({f"t::2{TOPIC}b"}))
MOVE = Sql(text("UPDATE tasks SET room = :room, state = :state WHERE id = :id"))


def fill(tx):
    for n in range(40):
        room = ROOMS[n % 6 if n < 30 else 1]
        task = tasks.start(tx, Origin(Address("local", "main", f"c{n}"), "s"), turns=1, agent="a")
        tx.run(MOVE, room=room, state="failed" if n % 5 else "done", id=task.id)
        run = {"key": f"{n} {room}", "name": f"flow{n % 4}", "definition": "{}", "given": "{}"}
        runs.add(tx, task=task.id, kind=runs.WORKFLOW, room=room, **run)


async def test_pages_of_runs_and_failures_hold_all_of_their_chats_and_no_other(store):
    def check(tx, page, room_of):
        wanted = [row for row in page(tx, EVERYTHING, LAST_ID, 100) if room_of(row) in SEES]
        assert len(wanted) > 2
        for start in range(len(wanted) + 1):
            before = wanted[start - 1].id if start else LAST_ID
            assert page(tx, SEES, before, 2) == wanted[start : start + 2]
        assert page(tx, Visible(), LAST_ID, 2) == []

    def runs_of(name):
        return lambda tx, sees, before, most: runs.page(tx, runs.WORKFLOW, name, before, most, sees)

    await store.run(fill)
    await store.read(check, lambda *a: history.requests(*a, "failed", ""), lambda row: row.room)
    for name in (None, "flow1"):
        await store.read(check, runs_of(name), lambda row: row.key.split()[1])


async def test_a_search_of_many_chats_finds_the_busy_and_the_quiet_ones(store):
    say = "INSERT INTO messages (room, role, author, name, text, request, at)"
    say = Sql(text(f"{say} VALUES (:room, 'person', 'ann', 'Ann', 'hello', :request, 0)"))
    rooms = ["t::busy"] * 40 + [f"t::{n % 12}" for n in range(240)]
    await store.run(lambda tx: [tx.run(say, room=r, request=str(n)) for n, r in enumerate(rooms)])
    await store.run(search_index.fill, LAST_ID)
    for silent in (0, 200):  # so many are read another way
        chats = {"t::busy", "t::1", "t::2", "t::11", *(f"t::5-{n}" for n in range(silent))}
        sees = Visible(frozenset(chats))
        found = await store.read(search.find, search.Search(words="hello"), sees, LAST_ID, 200)
        assert [each.message.room for each in found] == [r for r in rooms[::-1] if r in sees]
