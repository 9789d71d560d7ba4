"""Running the schedules of each default branch's flows."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta

from flows.errors import NotFoundError, RigciError
from flows.loader import FlowSet
from flows.status import Event
from orchestrator.farm import Duty, Farm
from orchestrator.scheduling.drafts import draft_or_problem
from orchestrator.scheduling.starting import create_run
from orchestrator.scheduling.ticks import due_tick, next_tick
from orchestrator.store import audit, schedules
from orchestrator.store.database import Db
from orchestrator.store.records import Origin, Priority
from orchestrator.store.schedules import Schedule

_REFRESH = timedelta(minutes=1)
_RETRY = timedelta(seconds=15)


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
        except RigciError as error:
            with self._farm.write() as db:
                for schedule in schedules.search(db, repo=self._repo):
                    schedules.update(db, schedule.id, trouble=str(error))
            raise
        with self._farm.write() as db:
            active = [one for one in self._reconcile(db, flows, now) if one.paused_by is None]
        due: dict[str, dict[int, datetime]] = defaultdict(dict)
        for schedule in active:
            if tick := due_tick(schedule.cron, schedule.timezone, schedule.served, now):
                due[schedule.flow][schedule.id] = tick
        for flow, ticks in due.items():
            self._fire(flow, ticks, commit)
        coming = (next_tick(one.cron, one.timezone, now) for one in active)
        poll = self._farm.repo(self._repo).poll
        refresh = min(_REFRESH, timedelta(seconds=poll)) if poll else _REFRESH
        self._rest = min([refresh, *(tick - now for tick in coming if tick)])

    def _reconcile(self, db: Db, flows: FlowSet, now: datetime) -> list[Schedule]:
        """Make the stored schedules those of the flow files."""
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
            elif flows.errors and old.flow not in flows.flows:
                # A nightly whose file was broken must fail, not vanish.
                schedules.update(db, old.id, trouble="; ".join(flows.errors.values()))
            else:
                schedules.delete(db, old.id)
        paused = {old.flow: old.paused_by for old in stored}
        for flow, cron, zone in sorted(wanted - {(s.flow, s.cron, s.timezone) for s in stored}):
            values = {"flow": flow, "cron": cron, "timezone": zone, "paused_by": paused.get(flow)}
            schedules.add(db, repo=self._repo, served=now, **values)
        return schedules.search(db, repo=self._repo)

    def _fire(self, flow: str, ticks: Mapping[int, datetime], commit: str) -> None:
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
        draft = draft_or_problem(self._farm, origin, flow)
        with self._farm.write() as db:
            run_id = create_run(self._farm, db, draft)
            for schedule_id, tick in ticks.items():
                schedules.update(db, schedule_id, served=tick, last_tick=tick, last_run=run_id)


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
