"""The schema, its invariants, and transactions, on both databases."""

import importlib
import os
import pkgutil
import socket
import threading
import time
from contextlib import closing
from datetime import timedelta

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from rigci.flows.errors import ConflictError, InputError, NotFoundError
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Role
from rigci.orchestrator.store import attempts, audit, duties, tables, tokens
from rigci.orchestrator.store.database import Database, DatabaseError, signal
from rigci.orchestrator.store.tables.columns import metadata
from tests.orchestrator.harness import phone
from tests.waiting import free_port, until


def test_the_migrations_make_the_schema_that_the_code_uses(any_rig):
    for module in pkgutil.iter_modules(tables.__path__):
        importlib.import_module(f"{tables.__name__}.{module.name}")
    with any_rig.farm.read() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_data_from_a_newer_release_is_refused(any_rig):
    with any_rig.farm.write() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="written by a newer rigci"):
        Farm(any_rig.config)


@pytest.mark.parametrize("other", [{"shard": 2}, {"device": "p2"}], ids=["device", "shard"])
def test_the_database_refuses_a_second_live_attempt(any_rig, other):
    any_rig.repo.commit({".rigci/ci.yml": "jobs: {a: {device: {soc: SM8650}, steps: [{run: x}]}}"})
    any_rig.worker("w", phone("p1"))
    any_rig.trigger()
    (first,) = any_rig.live()
    copied = [
        "job_id",
        "run_id",
        "scope",
        "shard",
        "worker",
        "device",
        "virtual",
        "placed",
        "lease_until",
    ]
    with pytest.raises(IntegrityError), any_rig.farm.write() as db:
        attempts.insert(db, **{name: getattr(first, name) for name in copied} | other)


def test_writers_on_two_servers_take_turns(any_rig):
    second = Farm(any_rig.config)

    def count(farm):
        for _ in range(25):
            with farm.write() as db:
                duties.set_cursor(db, "count", duties.cursor(db, "count") + 1)

    threads = [threading.Thread(target=count, args=[farm]) for farm in [any_rig.farm, second] * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with second.read() as db:
        assert duties.cursor(db, "count") == 100
    second.close()


def test_a_signal_reaches_another_server(postgres):
    url = postgres.new_database()
    sender, receiver, heard, stop = (
        Database(url),
        Database(url),
        threading.Event(),
        threading.Event(),
    )
    relay = threading.Thread(target=receiver.relay_signals, args=[stop])
    relay.start()

    def send():
        with sender.write() as db:
            signal(db, "news")
        return heard.is_set()

    with receiver.signals.listening(["news"], heard.set):
        assert until(send)
    stop.set()
    relay.join()
    sender.close()


def test_a_connection_whose_socket_closed_is_replaced(postgres, monkeypatch):
    def find_it_closed(*_):
        monkeypatch.undo()
        raise psycopg.OperationalError("connection socket closed")

    with closing(Database(postgres.new_database())) as database:
        with database.read() as db:
            before = db.scalar(text("SELECT pg_backend_pid()"))
        monkeypatch.setattr(database.engine.dialect, "do_execute", find_it_closed)
        with database.read() as db:
            assert db.scalar(text("SELECT pg_backend_pid()")) != before


def test_a_jump_of_the_host_s_clock_is_none_of_postgresql_s(postgres, monkeypatch):
    tomorrow = time.time() + 86400
    with closing(Database(postgres.new_database())) as database:
        database.set_clock()
        before = database.now()
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        assert timedelta(0) <= database.now() - before < timedelta(hours=1)


def test_a_silent_connection_is_probed_within_seconds(postgres):
    with closing(Database(postgres.url("postgres"))) as database, database.read() as db:
        copy = os.dup(db.connection.driver_connection.fileno())
        with socket.socket(fileno=copy) as line:
            assert line.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
            assert line.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 10


def test_an_unreachable_database_is_named_without_its_password():
    database = Database(f"postgresql://rigci:hunter2@127.0.0.1:{free_port()}/farm")
    with pytest.raises(DatabaseError, match=r"rigci:\*\*\*@127.0.0.1.*refused"), database.read():
        pass


def test_one_server_leads_until_its_term_ends(any_rig):
    def stand(name, seconds):
        now = any_rig.time + timedelta(seconds=seconds)
        with any_rig.farm.write() as db:
            return duties.lead(db, name, now, now + timedelta(seconds=30))

    outcomes = [stand("a", 0), stand("b", 1), stand("a", 20), stand("b", 49), stand("b", 50)]
    assert outcomes == [True, False, True, False, True]


def test_tokens_are_stored_hashed_and_can_be_revoked(any_rig):
    by = {"actor": "root", "now": any_rig.time}
    with any_rig.farm.write() as db:
        token = tokens.create(db, "ann", Role.USER, **by)
        assert token not in str(db.execute(text("SELECT * FROM tokens")).all())
        assert tokens.bearer(db, tokens.digest(token)).name == "ann"
        with pytest.raises(ConflictError):
            tokens.create(db, "ann", Role.ADMIN, **by)
        tokens.revoke(db, "ann", **by)
        assert tokens.bearer(db, tokens.digest(token)) is None
        with pytest.raises(NotFoundError):
            tokens.revoke(db, "ann", **by)
        assert [entry.action for entry in audit.newest(db, 9)] == ["token-revoke", "token-create"]
