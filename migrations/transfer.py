"""Moves all of a team's rows from one database to another, of either engine.

Tables are found by reflection, so every table that a migration has made is covered.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, MetaData, Table, exc, func, select, text

import migrations
from crewgate.errors import CrewgateError, InputError
from store.databases import parse_url, postgres_engine, sqlite_engine
from store.engine import StoreUnavailable

_BATCH = 200  # rows in memory at once; one may hold a megabyte
_SQLITE_CACHE = "PRAGMA cache_size = -50000"  # in kB, for the indexes that are being filled
_LOCK_ATTEMPTS = 20
_NOT_MOVED = ("alembic_version", "leases")
_QUEUES = ("tasks", "outbox")
_SIGNS_OF_USE = ("receipts", "tasks", "notes")
_CLUSTER = "cluster"  # the scope in `kv` that names this database, and stays with it


@contextmanager
def opened(url: str | Path) -> Iterator[Engine]:
    """Without the store's timeouts, which are for short transitions. A path is a SQLite file."""
    parsed = URL.create("sqlite", database=str(url)) if isinstance(url, Path) else parse_url(url)
    is_sqlite = parsed.get_backend_name() == "sqlite"
    engine = sqlite_engine(parsed) if is_sqlite else postgres_engine(parsed)
    try:
        yield engine
    except (exc.OperationalError, engine.dialect.loaded_dbapi.OperationalError) as error:
        raise StoreUnavailable(error) from None
    finally:
        engine.dispose()


def snapshot(source: Engine, path: Path) -> None:
    """Write the database, as it is at one moment, to a new SQLite file. Writers go on meanwhile."""
    if source.dialect.name == "sqlite":
        with closing(source.raw_connection()) as connection:
            connection.cursor().execute("VACUUM INTO ?", [str(path)])
        return
    with (
        source.connect().execution_options(isolation_level="REPEATABLE READ") as reader,
        opened(path) as copy,
    ):
        if (revision := migrations.current(reader)) is None:
            raise CrewgateError("The database is empty: this team has not run on it yet.")
        migrations.upgrade(copy, to=revision)
        with copy.begin() as writer:
            _copy(reader, writer, _tables(writer))


def replace(target: Engine, source: Engine, *, force: bool) -> int:
    """Make `target` hold what `source` holds, in one transaction. Returns the count of rows.

    To gateways that run on `target` it is a short outage, after which their claims are void.
    """
    for engine in (source, target):
        migrations.upgrade(engine)
    with source.connect() as reader, target.connect() as writer:
        tables = _tables(writer)
        _lock_all(writer, tables)
        if not force and any(
            writer.scalar(select(1).select_from(tables[name]).limit(1)) for name in _SIGNS_OF_USE
        ):
            raise InputError("The database already holds a team's data. Add --force to replace it.")
        queues = [tables[name] for name in _QUEUES]
        fence = max(writer.scalar(select(func.max(each.c.fence))) or 0 for each in queues) + 1
        for table in tables.values():
            own = [table.c.scope != _CLUSTER] if table.name == "kv" else []
            writer.execute(table.delete().where(*own))
        count = _copy(reader, writer, tables)
        for queue in queues:
            state = queue.c.state
            unfinished = state.in_(["queued", "ready", "running", "waiting"])
            writer.execute(queue.update().where(unfinished).values(fence=queue.c.fence + fence))
            writer.execute(queue.update().where(state == "running").values(state="ready"))
        if target.dialect.name == "postgresql":  # or it plans for the tables as they were
            writer.execute(text(f"ANALYZE {_listed(writer, tables)}"))
        writer.commit()
    return count


def _tables(connection: Connection) -> dict[str, Table]:
    (found := MetaData()).reflect(connection)
    return {name: table for name, table in found.tables.items() if name not in _NOT_MOVED}


def _listed(connection: Connection, names: Iterable[str]) -> str:
    return ", ".join(map(connection.dialect.identifier_preparer.quote, names))


def _lock_all(writer: Connection, tables: dict[str, Table]) -> None:
    writer.rollback()  # on SQLite, a transaction that began by reading cannot wait for the lock
    if writer.dialect.name == "sqlite":
        writer.execute(text("UPDATE alembic_version SET version_num = version_num"))
        return
    lock = text(f"LOCK TABLE {_listed(writer, tables)}")
    for _ in range(_LOCK_ATTEMPTS):  # transitions lock in other orders, so we may lose a deadlock
        with suppress(exc.OperationalError), writer.begin_nested():
            writer.execute(lock)
            return
    writer.execute(lock)


def _copy(reader: Connection, writer: Connection, tables: dict[str, Table]) -> int:
    count = 0
    for table in tables.values():
        rows = select(table).execution_options(yield_per=_BATCH)
        if table.name == "kv":
            rows = rows.where(table.c.scope != _CLUSTER)
        count += _insert(writer, table, reader.execute(rows))
        if "id" in table.c and table.c.id.type.python_type is int:
            _skip_ids(writer, table, max(_last_id(reader, table), _last_id(writer, table)))
    return count


def _insert(writer: Connection, table: Table, rows: Iterable[Any]) -> int:
    """On the driver's own cursor, which takes a stream and is several times as fast."""
    into = f"{_listed(writer, [table.name])} ({_listed(writer, table.c.keys())})"
    cursor: Any = writer.connection.cursor()
    if writer.dialect.name == "sqlite":
        cursor.execute(_SQLITE_CACHE)
        marks = ", ".join("?" * len(table.c))
        cursor.executemany(f"INSERT INTO {into} VALUES ({marks})", map(tuple, rows))
    else:
        with cursor.copy(f"COPY {into} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(tuple(row))
    return int(cursor.rowcount)


def _last_id(connection: Connection, table: Table) -> int:
    """The highest id ever given out. Conversations and workers remember ids of deleted rows."""
    issued = (
        "SELECT seq FROM sqlite_sequence WHERE name = :name"
        if connection.dialect.name == "sqlite"
        else "SELECT pg_sequence_last_value(pg_get_serial_sequence(:name, 'id'))"
    )
    stored = connection.scalar(select(func.max(table.c.id)))
    return int(max(connection.scalar(text(issued), {"name": table.name}) or 0, stored or 0))


def _skip_ids(connection: Connection, table: Table, last: int) -> None:
    statements = (
        [
            "DELETE FROM sqlite_sequence WHERE name = :name",
            "INSERT INTO sqlite_sequence VALUES (:name, :last)",
        ]
        if connection.dialect.name == "sqlite"
        else ["SELECT setval(pg_get_serial_sequence(:name, 'id'), :last)"]
    )
    for statement in statements if last else ():
        connection.execute(text(statement), {"name": table.name, "last": last})
