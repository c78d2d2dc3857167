"""A throwaway PostgreSQL on a free port."""

import os
import shutil
import subprocess
import tempfile
import uuid
from functools import cached_property
from pathlib import Path

import psycopg

import migrations
from store.databases import parse_url, postgres_engine
from tests.support.wire import free_port, need


class Postgres:
    def __init__(self, fsync=False, kept_in=None):
        """Without `fsync` it is quicker, and still survives all but a crash of the machine.

        The databases of one that is `kept_in` a folder are there again the next time.
        """
        self._kept_in = kept_in
        self._fsync = "on" if fsync else "off"

    def __enter__(self):
        found = shutil.which("initdb") or max(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
        )
        need(found, "PostgreSQL's initdb")
        self._bin, self.port = Path(found).resolve().parent, free_port()
        self._home = self._kept_in or Path(tempfile.mkdtemp(prefix="crewgate-pg-"))
        self._home.mkdir(exist_ok=True)
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._home, self._user)
        if not (self._home / "data").exists():
            self._run("initdb", "--no-sync", "-A", "trust", "-U", "crewgate", "-E", "UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        if self._kept_in:
            self._run("pg_ctl", "stop", "-m", "fast", check=False)  # so that it starts at once
        else:
            self.stop(check=False)
            shutil.rmtree(self._home)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._home} -c max_connections=200"
        options += f" -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "-w", "-o", options, "-l", self._home / "log")

    def stop(self, check=True):
        self._run("pg_ctl", "stop", "-m", "immediate", check=check)

    @property
    def pid(self):
        return int((self._home / "data" / "postmaster.pid").read_text().split()[0])

    def url_of(self, database):
        return f"postgresql://crewgate@127.0.0.1:{self.port}/{database}"

    def new_database(self, migrated=False):
        """A migrated one is a copy, which is quicker to make than running the migrations."""
        name, template = f"test_{uuid.uuid4().hex}", self._migrated if migrated else "template1"
        with psycopg.connect(self.url_of("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url_of(name)

    @cached_property
    def _migrated(self):
        migrations.upgrade(engine := postgres_engine(url := parse_url(self.new_database())))
        engine.dispose()
        return url.database

    def _run(self, program, *arguments, check=True):
        command = [self._bin / program, "-D", self._home / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._home, check=check, capture_output=True)
