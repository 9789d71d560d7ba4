"""How busy workers and devices have been, hour by hour."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import (
    Double,
    Executable,
    case,
    func,
    literal_column,
    select,
    type_coerce,
    union_all,
)

from orchestrator.store.attempts import LIVE
from orchestrator.store.database import Db
from orchestrator.store.tables.runs import attempts

HOURS = 24
_HOUR = 3600


@dataclass(frozen=True)
class Usage:
    """Hours of work in each of the last `HOURS` hours, oldest first; all 0 for an unknown name."""

    workers: dict[str, list[float]]
    devices: dict[str, list[float]]


def usage(db: Db, now: datetime) -> Usage:
    origin = now.timestamp() - HOURS * _HOUR
    placed = type_coerce(attempts.c.placed, Double)
    finished = type_coerce(attempts.c.finished, Double)
    spans = select(
        *attempts.c["worker", "device"],
        case((placed > origin, (placed - origin) / _HOUR), else_=0.0).label("begin"),
        ((func.coalesce(finished, now.timestamp()) - origin) / _HOUR).label("end"),
    )
    span = union_all(spans.where(finished > origin), spans.where(LIVE)).subquery()
    # Attempts that begin in the same hour and end in the same hour can be added up as one.
    query: Executable = select(
        *span.c["worker", "device"],
        func.floor(span.c.begin).label("first_hour"),
        func.floor(span.c.end).label("last_hour"),
        func.count(),
        func.sum(span.c.begin),
        func.sum(span.c.end),
    ).group_by(span.c.worker, span.c.device, *map(literal_column, ("first_hour", "last_hour")))
    found = Usage(defaultdict(lambda: [0.0] * HOURS), defaultdict(lambda: [0.0] * HOURS))
    for worker, device, first, last, count, begins, ends in db.execute(query):
        for hour in range(int(first), min(int(last) + 1, HOURS)):
            until = ends if hour == last else count * (hour + 1)
            busy = until - (begins if hour == first else count * hour)
            found.workers[worker][hour] += busy
            if device:
                found.devices[device][hour] += busy
    return found
