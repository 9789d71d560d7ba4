"""Transactions on SQLite or PostgreSQL, and the signals that wake those who wait for one."""

import hashlib
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from filelock import FileLock, Timeout
from sqlalchemy import (
    Connection,
    Engine,
    Executable,
    bindparam,
    create_engine,
    event,
    exc,
    func,
    make_url,
    select,
)
from sqlalchemy.engine import ExceptionContext

from rigci.flows.errors import InputError, RigciError

if TYPE_CHECKING:
    import psycopg

SCHEDULE = "schedule"
"""A job is dirty, or a slot or device has come free."""

STOPPING = "stopping"
"""A worker must be told to stop an attempt."""

RUN_CHANGED = "run-changed"

RUN_FINISHED = "run-finished"


class Signals:
    """Topics are hints: whoever waits for one also looks now and then, in case it was lost."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: dict[Callable[[], None], frozenset[str]] = {}

    def send(self, topics: Iterable[str]) -> None:
        with self._lock:
            woken = [wake for wake, own in self._listeners.items() if not own.isdisjoint(topics)]
        for wake in woken:
            wake()

    @contextmanager
    def listening(self, topics: Iterable[str], wake: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self._listeners[wake] = frozenset(topics)
        try:
            yield
        finally:
            with self._lock:
                del self._listeners[wake]


Db = Connection
"""An open transaction, which every query takes first."""

_WRITE_LOCK = 0x7269676369

_CHANNEL = "rigci"

_NOTIFY = select(func.pg_notify(_CHANNEL, bindparam("words")))

# Unprobed, a query whose answer was lost in a partition would hold the write turn for two hours.
_CONNECTION: dict[str, Any] = {
    "autocommit": True,
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}


_REPLACE = "restore a backup, or move the file aside to start afresh"
_REMEDIES = {
    sqlite3.SQLITE_ERROR: f"if another build of rigci has changed its tables, {_REPLACE}",
    sqlite3.SQLITE_CORRUPT: _REPLACE,
    sqlite3.SQLITE_NOTADB: _REPLACE,
    sqlite3.SQLITE_READONLY: "let this user write to the file and its folder",
}


class DatabaseError(RigciError):
    """The database is down, full or locked; the same call may work later."""


def is_outage(error: BaseException) -> bool:
    """Whether an error inside a transaction is the database's fault, and not the query's."""
    wrong_query = exc.IntegrityError | exc.ProgrammingError | exc.DataError
    return isinstance(error, exc.DBAPIError) and not isinstance(error, wrong_query)


def signal(db: Db, *topics: str) -> None:
    """Wake those who listen for the topics, on every server, once this transaction commits."""
    db.info["topics"].update(topics)


def is_signalled(db: Db, topic: str) -> bool:
    """So far, in this write transaction."""
    return topic in db.info["topics"]


def on_rollback(db: Db, act: Callable[[], None]) -> None:
    """If this is a write transaction and it fails, act before the next has its turn."""
    db.info.get("undo", set()).add(act)


T = TypeVar("T")


def records(kind: Callable[..., T], db: Db, query: Executable, **parameters: object) -> list[T]:
    """One for each row, whose columns are named as its fields are."""
    result = db.execute(query, parameters)
    names = tuple(result.keys())
    return [kind(**dict(zip(names, row, strict=True))) for row in result.all()]


class Database:
    """Write transactions take turns, so each sees all before it and needs no row locks."""

    def __init__(self, url: str) -> None:
        self.engine = _engine(url)
        self.signals = Signals()
        self.damage: DatabaseError | None = None
        """The latest error that no retry can mend."""
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self._turn = threading.Lock()
        self._writer: Db | None = None
        self._sender = secrets.token_hex(4)
        # Between two looks at PostgreSQL's clock, a jump of this host's must change nothing.
        self._clock = time.time if self.is_sqlite else time.monotonic
        self._skew = 0.0 if self.is_sqlite else time.time() - time.monotonic()
        if self.is_sqlite:
            self._begin_read, self._begin_write = "BEGIN", "BEGIN IMMEDIATE"
        else:
            self._begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
            # The timeout takes the turn away from a server that froze in the middle of it.
            self._begin_write = (
                "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '20s';"
                f" SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
            )

    def __str__(self) -> str:
        return self.engine.url.render_as_string().replace("+psycopg", "")

    def read(self) -> AbstractContextManager[Db]:
        """A consistent view."""
        return self._transaction(self._begin_read)

    def glance(self) -> AbstractContextManager[Db]:
        """For reads that need not agree with each other. It saves two round trips."""
        return self._transaction("")

    @contextmanager
    def write(self) -> Iterator[Db]:
        """Keep it short, and call neither git nor the network inside. It does not nest."""
        topics: set[str] = set()
        undo: set[Callable[[], None]] = set()
        with self._turn:
            try:
                with self._transaction(self._begin_write) as db:
                    db.info.update(topics=topics, undo=undo)
                    yield db
                    if topics and not self.is_sqlite:
                        db.execute(_NOTIFY, {"words": " ".join([self._sender, *topics])})
            except BaseException:
                for act in undo:
                    act()
                raise
        self.signals.send(topics)

    @contextmanager
    def _writing(self) -> Iterator[Db]:
        """All writes share a connection, so its plans and its cached pages stay warm."""
        db, self._writer = self._writer or self.engine.connect(), None
        try:
            yield db
        except BaseException:
            db.close()
            raise
        self._writer = db

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Db]:
        try:
            with self._writing() if begin == self._begin_write else self.engine.connect() as db:
                try:
                    if begin:
                        db.exec_driver_sql(begin)
                except exc.DBAPIError as error:
                    if not error.connection_invalidated:
                        raise
                    # The database has restarted since this pooled connection was last used.
                    db.rollback()
                    db.exec_driver_sql(begin)
                yield db
                db.commit()
        except exc.TimeoutError as error:
            raise DatabaseError(f"the database {self} is too busy") from error
        except exc.DBAPIError as error:
            if not is_outage(error):
                raise
            cause = str(error.orig).partition("\n")[0]
            message = f"cannot use the database {self}: {cause}"
            if remedy := _REMEDIES.get(getattr(error.orig, "sqlite_errorcode", 0) & 0xFF):
                self.damage = DatabaseError(f"{message}; {remedy}")
                raise self.damage from error
            raise DatabaseError(message) from error

    def now(self) -> datetime:
        """The database's time, on which all servers agree whatever their own clocks say."""
        return datetime.fromtimestamp(self._clock() + self._skew, UTC)

    def set_clock(self) -> None:
        if not self.is_sqlite:
            with self.read() as db:
                theirs = db.execute(select(func.clock_timestamp())).scalar_one()
                self._skew = theirs.timestamp() - self._clock()

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """Among all processes of the farm. Yields whether it is held; a crash lets go of it."""
        if self.is_sqlite:
            file = FileLock(Path(self.engine.url.database or "").parent / f"{name}.lock")
            with suppress(Timeout):
                file.acquire(blocking=wait)
            try:
                yield file.is_locked
            finally:
                file.release()
            return
        import psycopg

        key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        take = f"SELECT pg_{'' if wait else 'try_'}advisory_lock(%s::bigint)"
        with ExitStack() as held:
            try:
                # Not of the pool, which those who wait could use up.
                connection = held.enter_context(closing(self._own_connection()))
                answer = connection.execute(take, [key]).fetchone()
            except psycopg.Error as error:
                raise DatabaseError(f"cannot take a lock in the database {self}") from error
            yield answer != (False,)

    def _own_connection(self) -> "psycopg.Connection[Any]":
        import psycopg

        url = self.engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
        return psycopg.connect(url, **_CONNECTION)

    def relay_signals(self, stop: threading.Event) -> None:
        """Pass on what other servers signal, until told to stop or the connection breaks."""
        import psycopg

        try:
            with self._own_connection() as connection:
                connection.execute(f"LISTEN {_CHANNEL}")
                while not stop.is_set():
                    for notice in connection.notifies(timeout=0.25):
                        sender, *topics = notice.payload.split()
                        if sender != self._sender:
                            self.signals.send(topics)
                        if stop.is_set():
                            break
        except psycopg.Error as error:
            raise DatabaseError(f"cannot listen to the database {self}") from error

    def close(self) -> None:
        if self._turn.acquire(blocking=False):  # A write that is under way keeps its connection.
            writer, self._writer = self._writer, None
            self._turn.release()
            if writer:
                writer.close()
        self.engine.dispose()


def _engine(url: str) -> Engine:
    pool: dict[str, Any] = {"pool_size": 16, "max_overflow": 16, "pool_use_lifo": True}
    if url.startswith("sqlite"):
        arguments = {"isolation_level": None, "timeout": 60, "check_same_thread": False}
        # Not parsed as an address, in which a folder named `a?b` would lose its end.
        address = make_url("sqlite://").set(database=url.partition(":///")[2])
        engine = create_engine(address, connect_args=arguments, **pool)
        event.listen(engine, "connect", _set_up_sqlite)
        return engine
    try:
        address = make_url(url).set(drivername="postgresql+psycopg")
        engine = create_engine(address, connect_args=_CONNECTION, **pool)
    except ImportError:
        raise InputError(
            "PostgreSQL needs the extra `postgres`: pip install '.[postgres]'"
        ) from None
    except (exc.ArgumentError, ValueError):
        raise InputError("the database's address must read postgresql://USER@HOST/NAME") from None
    event.listen(engine, "handle_error", _notice_disconnect)
    return engine


def _notice_disconnect(context: ExceptionContext) -> None:
    """psycopg may find its socket closed and still call the connection sound.

    An operational error with no SQLSTATE is not the server's answer.
    """
    if isinstance(context.sqlalchemy_exception, exc.OperationalError):
        context.is_disconnect |= getattr(context.original_exception, "sqlstate", None) is None


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # Two processes that switch a new file to WAL at once are refused without the usual wait.
    for retries_left in range(200, -1, -1):
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not retries_left:
                raise
            time.sleep(0.05)
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA foreign_keys=ON")
