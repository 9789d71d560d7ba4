"""Which objects of the store are blobs, which are being uploaded, and which are strays.

A stray is an object that nothing names. Each object is one from before it is written until it is
adopted, and again once it is dropped. So no crash or outage leaves an object that nobody deletes.
"""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, bindparam, func, select

from rigci.flows.aging import Cutoff
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.storage import blobs, log_pieces, receipts, strays, uploads

_AT_ONCE = 500
_TO_WRITE = timedelta(days=2)


class Blob(NamedTuple):
    key: str
    size: int


class Upload(NamedTuple):
    size: int
    """The most that was announced under its name."""
    key: str | None
    multipart: str | None


_ADOPT = strays.delete().where(strays.c.key == bindparam("name"), strays.c.due.is_not(None))
_BLOB = select(blobs.c.key, blobs.c.size).where(blobs.c.digest == bindparam("digest"))


def expect(db: Db, keys: Iterable[str], now: datetime) -> None:
    db.execute(strays.insert(), [{"key": key, "due": now + _TO_WRITE} for key in keys])


def adopt(db: Db, key: str) -> bool:
    """False if retention may have deleted it."""
    return bool(db.execute(_ADOPT, {"name": key}).rowcount)


def drop(db: Db, keys: Iterable[str | None], due: datetime | None = None) -> None:
    for batch in _batches([key for key in keys if key]):
        db.execute(strays.delete().where(strays.c.key.in_(batch)))
        db.execute(strays.insert(), [{"key": key, "due": due} for key in batch])


def doom(db: Db, now: datetime) -> list[str]:
    """Some strays to delete, none of which can be adopted any more."""
    db.execute(strays.update().where(strays.c.due <= now).values(due=None))
    return list(db.scalars(select(strays.c.key).where(strays.c.due.is_(None)).limit(_AT_ONCE // 5)))


def forget_strays(db: Db, keys: Collection[str]) -> None:
    db.execute(strays.delete().where(strays.c.key.in_(keys)))


def blob(db: Db, digest: str) -> Blob | None:
    row = db.execute(_BLOB, {"digest": digest}).first()
    return Blob(*row) if row else None


def set_blob(db: Db, digest: str, stored: Blob, used: float) -> None:
    db.execute(blobs.delete().filter_by(digest=digest))
    db.execute(blobs.insert().values(digest=digest, used=used, **stored._asdict()))


def sizes(db: Db, digests: Iterable[str], used: float | None = None) -> dict[str, int]:
    """Of those that are stored. With `used` it notes that, and so writes."""
    found: dict[str, int] = {}
    for batch in _batches(list(digests)):
        among = blobs.c.digest.in_(batch)
        if used is not None:
            db.execute(blobs.update().where(among, blobs.c.used < used).values(used=used))
        rows = db.execute(select(blobs.c.digest, blobs.c.size).where(among))
        found |= {row.digest: row.size for row in rows}
    return found


def remove_blobs(db: Db, digests: Collection[str]) -> None:
    gone = blobs.delete().where(blobs.c.digest.in_(digests)).returning(blobs.c.key)
    drop(db, db.scalars(gone).all())


def expire_blobs(db: Db, cutoff: Cutoff) -> int:
    """Removes some that are old, and returns how many."""
    old = db.scalars(select(blobs.c.digest).where(*_old(blobs, cutoff)).limit(_AT_ONCE)).all()
    remove_blobs(db, old)
    return len(old)


def expire_receipts(db: Db, cutoff: Cutoff) -> None:
    db.execute(receipts.delete().where(*_old(receipts, cutoff)))


def _old(table: Table, cutoff: Cutoff) -> list[ColumnElement[bool]]:
    used = table.c.used
    return [used < cutoff.time, *(~used.between(start, end) for start, end in cutoff.spared)]


def sample(db: Db) -> list[str]:
    """The keys of a few objects that the store must have."""
    pieces = select(log_pieces.c.key).where(log_pieces.c.key.is_not(None))
    latest = pieces.order_by(log_pieces.c.attempt_id.desc())
    return [*db.scalars(select(blobs.c.key).limit(3)), *db.scalars(latest.limit(3))]


def add_receipt(db: Db, name: str, used: float) -> None:
    if not renew_receipts(db, [name], used):
        db.execute(receipts.insert().values(name=name, used=used))


def renew_receipts(db: Db, names: Iterable[str], used: float) -> set[str]:
    """Returns those that there are."""
    change = receipts.update().values(used=used).returning(receipts.c.name)
    return {
        name
        for batch in _batches(list(names))
        for name in db.scalars(change.where(receipts.c.name.in_(batch)))
    }


def upload(db: Db, attempt_id: int, name: str) -> Upload | None:
    query = select(*uploads.c[Upload._fields]).filter_by(attempt_id=attempt_id, name=name)
    row = db.execute(query).first()
    return Upload(*row) if row else None


def set_upload(db: Db, attempt_id: int, name: str, new: Upload) -> None:
    db.execute(uploads.delete().filter_by(attempt_id=attempt_id, name=name))
    db.execute(uploads.insert().values(attempt_id=attempt_id, name=name, **new._asdict()))


def close_upload(db: Db, attempt_id: int, name: str, key: str) -> None:
    """Its size goes on counting for the attempt."""
    own = uploads.update().filter_by(attempt_id=attempt_id, name=name, key=key)
    db.execute(own.values(key=None, multipart=None))


def other_uploads(db: Db, attempt_id: int, name: str) -> tuple[int, int]:
    """How many the attempt has beside that one, and their bytes."""
    totals = select(func.count(), func.coalesce(func.sum(uploads.c.size), 0))
    count, size = db.execute(
        totals.where(uploads.c.attempt_id == attempt_id, uploads.c.name != name)
    ).one()
    return count, int(size)


def uploading(db: Db) -> list[int]:
    return list(db.scalars(select(uploads.c.attempt_id).distinct()))


def remove_uploads(db: Db, attempt_id: int) -> None:
    gone = uploads.delete().filter_by(attempt_id=attempt_id).returning(uploads.c.key)
    drop(db, db.scalars(gone).all())


def _batches(values: list[str]) -> Iterator[list[str]]:
    return (values[start : start + _AT_ONCE] for start in range(0, len(values), _AT_ONCE))
