"""What lets one server take over another's duties: who leads, and how far followers have read."""

from datetime import datetime

from sqlalchemy import bindparam, select

from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.tables.service import cursors, leases

_LEADER = leases.c.name == "leader"
_CURSOR = select(cursors.c.revision).where(cursors.c.name == bindparam("follower"))


def lead(db: Db, server: str, now: datetime, until: datetime) -> bool:
    """Take or keep the lead, unless another server's term is running."""
    held = db.execute(select(leases).where(_LEADER)).first()
    if held is None:
        db.execute(leases.insert().values(name="leader", holder=server, until=until))
    elif held.holder == server or not now < held.until <= until + (until - now):
        # A term that ends too far ahead was written before the clock was set back.
        db.execute(leases.update().where(_LEADER).values(holder=server, until=until))
    else:
        return False
    return True


def is_led(db: Db, now: datetime) -> bool:
    return db.scalar(select(leases.c.holder).where(_LEADER, leases.c.until > now)) is not None


def resign(db: Db, server: str) -> None:
    db.execute(leases.delete().where(_LEADER, leases.c.holder == server))


def cursor(db: Db, follower: str) -> int:
    """The revision up to which the follower has dealt with changed runs."""
    return db.scalar(_CURSOR, {"follower": follower}) or 0


def set_cursor(db: Db, follower: str, revision: int) -> None:
    change = cursors.update().where(cursors.c.name == follower).values(revision=revision)
    if not db.execute(change).rowcount:
        db.execute(cursors.insert().values(name=follower, revision=revision))
