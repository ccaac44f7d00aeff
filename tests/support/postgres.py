"""A real PostgreSQL on loopback, with a database for each test."""

import glob
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from support.tools import missing
from tinyldp_collector.local_broker import free_port


class PostgresServer:
    def __init__(self, directory):
        # Debian keeps the server's programs off the PATH.
        path = os.pathsep.join([*os.get_exec_path(), *glob.glob("/usr/lib/postgresql/*/bin")])
        initdb = shutil.which("initdb", path=path)
        initdb = initdb or missing("PostgreSQL", "apt-get install postgresql")
        self._programs = Path(initdb).resolve().parent
        self._directory = directory
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(directory, self._user)
        self.port = free_port()
        self._run("initdb", "--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8")

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -F"
        self._run("pg_ctl", "start", "--wait", "--log=server.log", f"--options={options}")

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        server, name = f"postgresql://tester@127.0.0.1:{self.port}", f"t{secrets.token_hex(8)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        subprocess.run(
            command, cwd=self._directory, user=self._user, check=True, stdout=subprocess.DEVNULL
        )


@pytest.fixture(scope="session")
def postgres():
    with tempfile.TemporaryDirectory(prefix="tinyldp-postgres-") as directory:
        server = PostgresServer(directory)
        server.start()
        yield server
        server.crash()


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    """Where to create a store, on each engine in turn."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres").new_database()
