"""From a database's URL to an engine with our settings."""

from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, exc, make_url

from crewgate.errors import CrewgateError, InputError

POOL_SIZE = 8
_LIBPQ = {
    "application_name": "crewgate",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
}


def parse_url(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        parsed = None
    if parsed and parsed.get_backend_name() == "sqlite":
        return parsed
    if parsed and "@" in (parsed.host or ""):  # errors would quote the rest of it as the host
        raise InputError("In the database's URL, write an @ in the password as %40.")
    if parsed and parsed.get_backend_name() in ("postgresql", "postgres"):
        return parsed.set(drivername="postgresql+psycopg", query=_LIBPQ | dict(parsed.query))
    raise InputError("Write the database's URL as postgresql://user:password@host/name.")


def postgres_engine(url: URL) -> Engine:
    try:
        engine = create_engine(url, pool_size=POOL_SIZE + 1, pool_pre_ping=True)
    except ImportError:
        raise CrewgateError("PostgreSQL needs crewgate's `cluster` extra. Install it.") from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # On large tables, the server would spend longer compiling a query than running it.
        connection.execute("SET jit = off")
        connection.commit()

    return engine


def sqlite_engine(url: URL) -> Engine:
    engine = create_engine(url, pool_size=POOL_SIZE + 1)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.isolation_level = None  # transactions begin where we say
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")

    @event.listens_for(engine, "begin")
    def begin(connection: Any) -> None:
        connection.exec_driver_sql("BEGIN")  # makes a migration all or nothing

    return engine
