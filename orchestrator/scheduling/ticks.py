"""When a cron expression fires. Pure.

As in cron itself, a fixed time that a daylight-saving change skips fires right after the change,
and one that is repeated fires once.
"""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

# No change of a clock is longer, so a search from this far away starts outside it.
_MARGIN = timedelta(hours=3)


def next_tick(cron: str, timezone: str, after: datetime) -> datetime | None:
    """The first tick later than `after`; None for a date that never comes."""
    ticks = CronSim(cron, (after - _MARGIN).astimezone(ZoneInfo(timezone)))
    in_utc = (tick.astimezone(UTC) for tick in ticks)
    return next((tick for tick in in_utc if tick > after), None)


def due_tick(cron: str, timezone: str, served: datetime, now: datetime) -> datetime | None:
    """The latest tick after `served` and up to `now`, so that downtime costs one catch-up run."""
    first = next_tick(cron, timezone, served)
    if first is None or first > now:
        return None
    # Widen the window backwards rather than walk through a long outage minute by minute.
    window = timedelta(minutes=1)
    while (tick := next_tick(cron, timezone, max(served, now - window))) is None or tick > now:
        window *= 4
    while (later := next_tick(cron, timezone, tick)) and later <= now:
        tick = later
    return tick
