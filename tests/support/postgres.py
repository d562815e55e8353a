"""A real PostgreSQL on loopback, from Debian's package or the PATH."""

import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import pytest

PASSWORD = "s3cret-of-the-tests"


def _programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).parent


class Postgres:
    """A server in a temporary folder. `new_url` gives an empty database. `kill` makes an outage."""

    def __init__(self, *options):
        self._programs, self._options, self._numbers = _programs(), options, count(1)
        missing = pytest.fail if os.environ.get("REQUIRE_PEERS") == "1" else pytest.skip
        if not self._programs:
            missing("PostgreSQL is not installed")
        try:
            import psycopg  # noqa: F401
        except ImportError:
            missing("the postgres extra is not installed")

    def __enter__(self):
        self._user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        self._folder = Path(tempfile.mkdtemp(prefix="paef-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
            shutil.chown(self._folder / "password", self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._run("initdb", "-N", "-Upaef", "-Apassword", "--pwfile=password", "-EUTF8", "--no-locale")
        self.start()
        return self

    def __exit__(self, *_):
        if self._is_running:
            self.kill()
        shutil.rmtree(self._folder)

    @property
    def _is_running(self):
        return (self._folder / "data" / "postmaster.pid").exists()

    @property
    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def start(self):
        if self._is_running:
            return
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off " + " ".join(self._options)
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def kill(self):
        """Ends it as a crash would: with no checkpoint, and no transaction allowed to finish."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, name="postgres"):
        return f"postgresql://paef:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_url(self):
        execute(self.url(), f"CREATE DATABASE {(name := f'history_{next(self._numbers)}')}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def execute(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None
