"""A team works on in another folder.

schema_0008.tar.gz is a `crewgate backup` by the release with that schema, of a team in /srv/team.
It has a chat with a photo and a long output, a file not yet posted, and two messages in mid-work.
"""

import re
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import MetaData

import migrations
from gateway.data import backups
from gateway.team.folder import Folder
from migrations import transfer
from tests.simulators.model import call
from tests.support.pictures import PNG, seen_by, sent_to
from tests.support.wire import until

BACKUP = Path(__file__).with_name("schema_0008.tar.gz")
AGENTS = [
    {
        "id": "main",
        "tools": {"allow": ["group:fs", "exec", "message"]},
        "sandbox": {"mode": "off"},
    }
]


def unpack(site):
    """The folder as that release left it, but elsewhere."""
    with tarfile.open(BACKUP) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            name = member.name.replace("database.db", "team/.crewgate/crewgate.db")
            (path := site.path.parent / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())


def load_unmigrated(file, url):
    with transfer.opened(url) as engine, closing(sqlite3.connect(file)) as source:
        migrations.upgrade(engine, to="0008")
        (schema := MetaData()).reflect(engine)
        source.row_factory = sqlite3.Row
        with engine.begin() as target:
            for name in schema.tables.keys() - {"alembic_version"}:
                if rows := list(map(dict, source.execute(f"SELECT * FROM {name}"))):
                    target.execute(schema.tables[name].insert(), rows)
                if rows and isinstance(rows[0].get("id"), int):
                    target.exec_driver_sql(f"SELECT setval('{name}_id_seq', 1000)")
            for queue in ("tasks", "outbox"):  # as when the old node's leases have run out
                target.exec_driver_sql(
                    f"UPDATE {queue} SET state = 'ready' WHERE state = 'running'"
                )


def all_rows(url):
    with transfer.opened(url) as engine, engine.connect() as connection:
        (schema := MetaData()).reflect(connection)
        return repr([connection.execute(table.select()).all() for table in schema.tables.values()])


async def read_the_rest(site, model):
    """Follows the note on the long output that is in the chat's history."""

    def answer(asked):
        path = re.search(r'read\(path=\\"(.+?)\\", offset', asked.everything)[1]
        return asked.last[:20] if asked.results else call("read", path=path)

    model.answer = answer
    return (await site.chat("read the rest"))[-1]["text"]


@pytest.mark.parametrize("how", ["restored", "moved", "moved, on postgresql"])
async def test_what_schema_0008_stored_opens_in_another_folder(site, model, telegram, request, how):
    folder = Folder(site.path)
    url = folder.database_file
    backups.restore(folder, BACKUP, force=False) if how == "restored" else unpack(site)
    if "postgresql" in how:
        url = request.getfixturevalue("postgres").new_database()
        load_unmigrated(folder.database_file, url)
        site.write(".env", f"CREWGATE_DATABASE_URL={url}\n")
    with transfer.opened(url) as engine, engine.begin() as connection:
        connection.exec_driver_sql("UPDATE outbox SET due = 0")  # whatever today's date is
        connection.exec_driver_sql("UPDATE tasks SET due = 0")
    model.answer = lambda _: "seen"
    await site.configure(AGENTS, channels={"telegram": {"main": telegram.account()}}).start()

    posted = await until(lambda: [file for post in telegram.posted for file in post.files])
    assert [data.decode() for _, data in posted] == ["销量 42"]
    waiting = await until(lambda: [a for a in model.asked if "second in line" in a.everything])
    assert [image.size for image in seen_by(waiting[0])] == [(64, 64)] * 2
    [original] = site.path.glob(".crewgate/uploads/*/photo.jpg")
    assert (await site.http.get("/api/v1/messages/1/files/0")).content == original.read_bytes()
    assert (await read_the_rest(site, model)).startswith("1\n2\n3")
    assert [1500 < image.width <= 2000 for image in seen_by(model.asked[-1])] == [True, True]
    assert "/srv/team" not in all_rows(url) and str(site.path) not in all_rows(url)


async def test_a_folder_can_be_moved(site, model):
    await site.configure(AGENTS).start()
    upload = (await site.http.post("/api/v1/uploads?name=a.png", content=PNG)).json()["id"]
    answers = [call("message", files=["inbox/1-1-a.png"]), call("exec", command="seq 5000")]
    model.answer = lambda _: answers.pop() if answers else "done"
    await site.api.post("/chat", text="look", files=[upload])
    await site.settled()
    await site.stop()
    assert str(site.path) not in all_rows(Folder(site.path).database_file)

    site.path = site.path.rename(site.path.with_name("elsewhere"))
    await site.start()
    for message in (1, 2):
        assert (await site.http.get(f"/api/v1/messages/{message}/files/0")).content == PNG
    assert (await read_the_rest(site, model)).startswith("1\n2\n3")
    assert sent_to(model.asked[-1]) == [PNG]
