"""A real PostgreSQL for tests and benchmarks."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.programs import need
from tests.waiting import free_port, until


class Postgres:
    def __init__(self, *, durable=False, host="127.0.0.1"):
        # PostgreSQL refuses to run as root, and another user cannot enter pytest's folders.
        self.user = "nobody" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="rigci-postgres-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self.host, self.port = host, free_port()
        self.settings = [f"listen_addresses={host}", "unix_socket_directories="]
        self.settings += [] if durable else ["fsync=off"]
        self.names = (f"farm{n}" for n in itertools.count())
        arguments = ["-D", "data", "-U", "rigci", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(
            [need("initdb"), *arguments],
            cwd=self.folder,
            user=self.user,
            check=True,
            capture_output=True,
        )
        (self.folder / "data/pg_hba.conf").write_text(f"host all all {host}/24 trust\n")
        self.start()

    def url(self, name):
        return f"postgresql://rigci@{self.host}:{self.port}/{name}"

    def start(self):
        settings = [word for setting in self.settings for word in ("-c", setting)]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [need("postgres"), "-D", "data", "-p", str(self.port), *settings],
                cwd=self.folder,
                user=self.user,
                stderr=log,
            )
        until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def stop(self):
        """As a crash would: no checkpoint, and connections are cut."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def new_database(self, like="template1"):
        """`like` is the name or address of a database to copy."""
        name, template = next(self.names), like.rpartition("/")[2]
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)
