"""A PostgreSQL server of one's own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg

PASSWORD = "pg-secret-p4ssword"


def programs():
    """The folder with initdb and pg_ctl, if PostgreSQL is installed."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(path).resolve().parent for path in found if path), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Cluster:
    def __init__(self):
        self.port, self._names = free_port(), count()
        self._folder = Path(tempfile.mkdtemp(prefix="ringswarm-pg-"))
        self._user = "nobody" if os.getuid() == 0 else None  # PostgreSQL refuses to run as root

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb", "-U", "swarm", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--locale=C", "-N"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        # The tests crash the server, never the machine, so nothing needs to reach the disk.
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "-m", "immediate")

    def url(self, name):
        return f"postgresql://swarm:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"test{next(self._names)}"
        query(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)


def query(url, statement):
    with psycopg.connect(url, autocommit=True, options="-c search_path=ringswarm") as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None
