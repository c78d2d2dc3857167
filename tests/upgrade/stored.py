"""Puts what the release stored in place, as if it had been killed ten minutes ago.

Only the dates in its rows are changed, so that the fixture never grows old. All SQL here is for
the released schema, which is fixed.
"""

import io
import json
import re
import sqlite3
import tarfile
import time
from contextlib import closing
from datetime import UTC, datetime

import psycopg

from tests.upgrade.world import FIXTURE

_DAY, _SLOT, _DOWNTIME = 86400, 900, 600
_EPOCH = re.compile(r"\b[12]\d{9}\.\d+")
_ISO = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


def read_notes():
    """The ids and answers that the release gave, and what the platforms held."""
    return json.loads((FIXTURE / "notes.json").read_text())


def write_files(folder):
    for name, content in json.loads((FIXTURE / "files.json").read_text()).items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode("latin-1"))


def write_sqlite(path):
    with closing(_database()) as source, closing(sqlite3.connect(path)) as target:
        source.backup(target)


def write_postgresql(url, folder):
    """On PostgreSQL the release also leaves its node's name in the folder."""
    with closing(_database()) as source, psycopg.connect(url) as target:
        [node] = source.execute("SELECT owner FROM tasks WHERE state = 'running'").fetchone()
        (folder / ".crewgate/node").write_text(node)
        target.execute((FIXTURE / "postgresql.sql").read_text())
        for table, columns, rows in _tables(source):
            with target.cursor().copy(f"COPY {table} ({_listed(columns)}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            if "id" in columns and rows and isinstance(rows[0]["id"], int):
                sequence = f"pg_get_serial_sequence('{table}', 'id')"
                target.execute(f"SELECT setval({sequence}, max(id)) FROM {table}")


def write_backup(path):
    with tarfile.open(FIXTURE / "backup.tar.gz") as old, tarfile.open(path, "w:gz") as new:
        for member in old:
            content = old.extractfile(member).read() if member.isfile() else b""
            if member.name == "database.db":
                with closing(sqlite3.connect(":memory:")) as database:
                    database.deserialize(content)
                    _move_dates(database)
                    content = database.serialize()
                member.size = len(content)
            new.addfile(member, io.BytesIO(content))


def _database():
    database = sqlite3.connect(":memory:")
    database.executescript((FIXTURE / "database.sql").read_text(encoding="utf-8"))
    _move_dates(database)
    return database


def _listed(columns):
    return ", ".join(f'"{column}"' for column in columns)


def _tables(database):
    database.row_factory = sqlite3.Row
    names = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    for (table,) in database.execute(names).fetchall():
        rows = database.execute(f"SELECT * FROM {table}")
        yield table, [column[0] for column in rows.description], rows.fetchall()


def _move_dates(database):
    """Spend moves by whole days, since it is summed by the day."""
    killed_at = read_notes()["killed_at"]
    seconds = time.time() - _DOWNTIME - killed_at
    whole_days = int(seconds // _DAY) * _DAY
    months = (f"{datetime.fromtimestamp(at, UTC):%Y-%m}" for at in (killed_at, time.time()))
    then, now = months

    def moved(column, value, by):
        if column == "slot" and isinstance(value, int):
            return value + by // _SLOT
        if isinstance(value, float) and value > 1e9:
            return value + by
        if not isinstance(value, str):
            return value
        if _ISO.fullmatch(value):
            at = datetime.fromisoformat(value).timestamp() + by
            return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"
        value = re.sub(f":{then}$", f":{now}", value)
        return _EPOCH.sub(lambda found: repr(float(found[0]) + by), value)

    for table, columns, rows in _tables(database):
        database.execute(f"DELETE FROM {table}")
        for row in rows:
            is_spend = table in ("calls", "spend_slots") or row[0] == "closed periods"
            values = [moved(c, row[c], whole_days if is_spend else seconds) for c in columns]
            database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", values)
    database.commit()
