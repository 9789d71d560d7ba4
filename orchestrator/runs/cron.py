"""Running the schedules of each default branch's flows.

As in cron itself, a fixed time that a daylight-saving change skips fires right after the change,
and one that is repeated fires once.
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import PurePosixPath
from zoneinfo import ZoneInfo

from cronsim import CronSim

from rigci.flows import yamltree
from rigci.flows.errors import InputError, NotFoundError, RigciError
from rigci.flows.loader import FlowSet, load_flow
from rigci.flows.wire.status import Event
from rigci.orchestrator.farm import Duty, Farm
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.model.records import Origin, Priority
from rigci.orchestrator.runs.create import create_run
from rigci.orchestrator.runs.plan import Draft, draft_or_problem
from rigci.orchestrator.store import audit, schedules
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.schedules import ScheduleRow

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


_REFRESH = timedelta(minutes=1)

_RETRY = timedelta(seconds=15)

_VERSIONS = 20


class Cron:
    """One repository's schedules. Each has its own, so that a dead remote delays no other."""

    def __init__(self, farm: Farm, repo: str) -> None:
        self._farm = farm
        self._repo = repo
        self._branch = farm.repo(repo).default_branch
        self._last_look: datetime | None = None
        self._rest = timedelta(0)

    def duty(self) -> Duty:
        return Duty(name=f"schedules of {self._repo}", step=self.step, every=1)

    def step(self) -> None:
        now = self._farm.now()
        if self._last_look and timedelta(0) <= now - self._last_look < self._rest:
            return
        self._last_look, self._rest = now, _RETRY
        mirror = self._farm.mirror(self._repo)
        try:
            commit = mirror.resolve(f"refs/heads/{self._branch}", mirror.fetch()).commit
            flows = mirror.flows(commit)
            broken = {_flow_in(mirror, commit, path): why for path, why in flows.errors.items()}
        except RigciError as error:
            with self._farm.write() as db:
                for schedule in schedules.search(db, repo=self._repo):
                    schedules.update(db, schedule.id, trouble=str(error))
            raise
        with self._farm.write() as db:
            stored = self._reconcile(db, flows, broken, now)
        active = [one for one in stored if one.paused_by is None]
        due: dict[str, dict[int, datetime]] = defaultdict(dict)
        for schedule in active:
            if tick := due_tick(schedule.cron, schedule.timezone, schedule.served, now):
                due[schedule.flow][schedule.id] = tick
        for flow, ticks in due.items():
            self._fire(flow, ticks, commit, None if flow in flows.flows else broken[flow])
        # Paused ones too, since any server may resume one while this one rests.
        coming = (next_tick(one.cron, one.timezone, now) for one in stored)
        poll = self._farm.repo(self._repo).poll
        refresh = min(_REFRESH, timedelta(seconds=poll)) if poll else _REFRESH
        self._rest = min([refresh, *(tick - now for tick in coming if tick)])

    def _reconcile(
        self, db: Db, flows: FlowSet, broken: Mapping[str, str], now: datetime
    ) -> list[ScheduleRow]:
        """Make the stored schedules those of the flow files. `broken` has errors by flow name."""
        wanted = {
            (flow.name, entry.cron, entry.timezone)
            for flow in flows.flows.values()
            for entry in flow.on.schedule
        }
        stored = schedules.search(db, repo=self._repo)
        for old in stored:
            if (old.flow, old.cron, old.timezone) in wanted:
                if old.trouble:
                    schedules.update(db, old.id, trouble="")
            elif old.flow in broken and old.flow not in flows.flows:
                # A nightly whose file was broken must fail, not vanish.
                schedules.update(db, old.id, trouble=broken[old.flow])
            else:
                schedules.delete(db, old.id)
        paused = {old.flow: old.paused_by for old in stored}
        for flow, cron, zone in sorted(wanted - {(s.flow, s.cron, s.timezone) for s in stored}):
            values = {"flow": flow, "cron": cron, "timezone": zone, "paused_by": paused.get(flow)}
            schedules.add(db, repo=self._repo, served=now, **values)
        return schedules.search(db, repo=self._repo)

    def _fire(
        self, flow: str, ticks: Mapping[int, datetime], commit: str, problem: str | None
    ) -> None:
        """One run serves all of the flow's schedules that are due. `ticks` is by schedule."""
        origin = Origin(
            repo=self._repo,
            commit=commit,
            actor="schedule",
            event=Event.SCHEDULE,
            branch=self._branch,
            priority=Priority.SCHEDULE,
            key=f"cron/{self._repo}/{flow}/{max(ticks.values()).isoformat()}",
        )
        if problem:
            title = self._farm.mirror(self._repo).commit(commit).title
            draft = Draft(origin=origin, flow=flow, title=title, problem=problem)
        else:
            draft = draft_or_problem(self._farm, origin, flow)
        with self._farm.write() as db:
            run_id = create_run(self._farm, db, draft)
            for schedule_id, tick in ticks.items():
                schedules.update(db, schedule_id, served=tick, last_tick=tick, last_run=run_id)


def _flow_in(mirror: Mirror, commit: str, path: str) -> str:
    """The name of the flow in a file that does not load: the one it had when it last did."""
    walk = ("rev-list", "--first-parent", f"-n{_VERSIONS}", commit, "--", f":(literal){path}")
    for earlier in mirror.git(*walk).split():
        with suppress(InputError):
            return load_flow(
                mirror.read(earlier, path) or b"", path, partial(mirror.read, earlier)
            ).name
    # It may have been moved and broken at once.
    with suppress(InputError):
        written = yamltree.parse(mirror.read(commit, path) or b"", path)
        if isinstance(written, dict) and written.get("name"):
            return str(written["name"])
    return PurePosixPath(path).stem


def set_paused(farm: Farm, db: Db, repo: str, flow: str, actor: str, *, paused: bool) -> None:
    """Ticks that pass while a flow is paused are not made up for."""
    farm.repo(repo)
    found = schedules.search(db, repo=repo, flow=flow)
    if not found:
        raise NotFoundError(f"{repo} has no schedule for {flow!r}; `rigci schedules` lists them")
    for schedule in found:
        served = farm.now() if schedule.paused_by else schedule.served
        schedules.update(db, schedule.id, paused_by=actor if paused else None, served=served)
    audit.record(db, farm.now(), actor, "pause" if paused else "resume", f"{repo}/{flow}")
