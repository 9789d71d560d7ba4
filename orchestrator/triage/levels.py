"""The level that the default branch holds each metric to: reading it, moving it, accepting one."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from rigci.flows.errors import ConflictError, NotFoundError
from rigci.flows.git import GitError
from rigci.flows.wire.history import Acceptance, AcceptedMetric
from rigci.flows.wire.report import MetricChange
from rigci.flows.wire.status import Event, Reason
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.model.records import Job, Purpose, Run
from rigci.orchestrator.model.triage import Allowance, Cause, Gauge, Loss, Noise
from rigci.orchestrator.runs import create
from rigci.orchestrator.store import audit, jobs, levels, rollups, runs
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.levels import Level
from rigci.orchestrator.triage.green import speaks_for_trunk
from rigci.orchestrator.triage.results import Reading, hardware_of
from rigci.orchestrator.triage.rules.comparison import Standing
from rigci.orchestrator.triage.rules.facts import Yardstick
from rigci.orchestrator.triage.rules.metrics import Lesson


class Levels:
    """Those of one job, as its run sees them. Valid while its transaction is open."""

    def __init__(self, farm: Farm, db: Db, run: Run, head: Reading) -> None:
        self._db, self._run, self._job = db, run, head.job
        self._mirror = farm.mirror(run.repo)
        self._on_trunk = speaks_for_trunk(farm, db, run)
        # Triage measures on this attempt's device.
        attempt = min(head.sound, key=lambda one: one.device or "")
        self.variant = rollups.variant(head.job.spec, hardware_of(attempt))
        self._one_device = len({one.device for one in head.sound}) == 1
        # A job may well do more at night.
        self._place = f"{'scheduled ' * (run.event is Event.SCHEDULE)}{attempt.device or ''}"
        self._history = levels.of_variant(db, self.variant)
        self._allowed = levels.allowed(db, self.variant)

    def noise(self, name: str) -> Noise:
        return next((level.noise for level in self._history[name]), Noise())

    def yardstick(self, name: str) -> Yardstick:
        """This reads git."""
        run, mirror = self._run, self._mirror
        # An older commit that runs again is held to the level of its own time.
        in_force = (
            one for one in self._within_reach(name) if not mirror.precedes(run.commit, one.commit)
        )
        level = next(in_force, None) if self._on_trunk else None
        if level is None:
            waived = _allowances(self._allowed, name, {run.commit})
            return Yardstick(noise=self.noise(name), waived=waived)
        loss = level.loss
        return Yardstick(
            level=level.commit,
            gauge=level.gauges.get(self._place),
            noise=self.noise(name),
            lost=bool(loss and not loss.until and not mirror.precedes(run.commit, loss.commit)),
            waived=self.waived(name, level.commit, run.commit),
            same_files=mirror.commit(level.commit).tree == mirror.commit(run.commit).tree,
        )

    def _within_reach(self, name: str) -> Iterator[Level]:
        """Newest first. A mirror that was made anew lacks the commits that were pushed over."""
        for level in self._history[name]:
            try:
                self._mirror.commit(level.commit)
            except GitError:
                continue
            yield level

    def waived(self, name: str, old: str, new: str) -> tuple[Allowance, ...]:
        """The losses that were waived on what was merged between two commits. This reads git."""
        if not any(one.metric == name for _, one in self._allowed):
            return ()
        return _allowances(self._allowed, name, _merged(self._mirror, old, new))

    def record(
        self, change: MetricChange, yardstick: Yardstick, lesson: Lesson, *, complete: bool
    ) -> None:
        if not self._on_trunk or self._run.snapshot:
            return
        level = next(self._within_reach(change.name), None)
        if (level and level.commit) != yardstick.level:
            return
        if level is None or lesson.standing is None:
            if complete:
                self.move(change, Cause.FIRST)
        elif lesson.standing is not Standing.WORSE and yardstick.waived and complete:
            self.move(change, Cause.WAIVED, yardstick.waived[-1].actor)
        elif lesson.standing is Standing.BETTER:
            self.move(change, Cause.GAIN)
        else:
            gauges = level.gauges | ({self._place: lesson.gauge} if lesson.gauge else {})
            loss = self._loss(level.loss, lesson, lost=yardstick.lost)
            noise = lesson.noise or level.noise
            levels.update(self._db, replace(level, gauges=gauges, noise=noise, loss=loss))

    def _loss(self, known: Loss | None, lesson: Lesson, *, lost: bool) -> Loss | None:
        run = self._run
        if known and lost:
            if lesson.standing is Standing.WORSE:
                return replace(known, job_id=self._job.id)
            return replace(known, until=run.commit)
        if lesson.standing is not Standing.WORSE:
            return known
        if known and known.until and self._mirror.precedes(run.commit, known.until):
            return known  # A run of an old commit does not undo the recovery.
        return Loss(commit=run.commit, run_id=run.id, job_id=self._job.id)

    def move(self, change: MetricChange, cause: Cause, actor: str = "") -> None:
        run, value = self._run, change.value or 0
        level = Level(
            variant=self.variant,
            metric=change.name,
            repo=run.repo,
            flow=run.flow,
            job=self._job.name,
            commit=run.commit,
            job_id=self._job.id,
            cause=cause,
            actor=actor,
            value=value,
            gauges={self._place: Gauge(value, value, value)} if self._one_device else {},
            noise=self.noise(change.name),
        )
        levels.add(self._db, level)


def _merged(mirror: Mirror, old: str, new: str) -> set[str]:
    """The branch's own commits, and the heads that they merged."""
    listed = mirror.git("rev-list", "--first-parent", "--parents", f"{old}..{new}")
    return set(listed.split()) - {old}


def _allowances(
    allowed: Sequence[tuple[str, Allowance]], name: str, commits: Collection[str]
) -> tuple[Allowance, ...]:
    """A pull request counts once, with what it was allowed last."""
    own = (one for commit, one in allowed if commit in commits and one.metric == name)
    return tuple({one.pull: one for one in own}.values())


def waive(farm: Farm, db: Db, run: Run, job: Job, pull: int, actor: str) -> None:
    """Allow the commit the losses that this job confirmed, and no others."""
    for one in job.findings.metrics:
        if one.regressed and one.value is not None and one.base is not None:
            allowance = Allowance(
                metric=one.name, pull=pull, actor=actor, value=one.value, base=one.base
            )
            variant = Levels(farm, db, run, Reading(db, job)).variant
            levels.allow(db, run.repo, run.commit, variant, allowance)


def accept(farm: Farm, run_id: int, actor: str, names: Collection[str] = ()) -> Acceptance:
    """Make the run's figures the level, and run again what they kept red."""
    with farm.write() as db:
        run = runs.get(db, run_id)
        _require_acceptable(farm, db, run)
        figures = list(_declared(jobs.of_run(db, run_id)))
        known = sorted({change.name for _, change in figures})
        if not known:
            raise ConflictError(f"run {run_id} measured no metric that its jobs declare")
        if unknown := sorted(set(names) - set(known)):
            raise NotFoundError(
                f"run {run_id} has no metric {unknown[0]!r}; it has {', '.join(known[:20])}"
            )
        accepted = []
        for job, change in figures:
            if not names or change.name in names:
                Levels(farm, db, run, Reading(db, job)).move(change, Cause.ACCEPTED, actor)
                own = change.model_dump(include={"name", "value", "base"})
                accepted.append(AcceptedMetric(job=job.name, **own))
        detail = ", ".join(f"{one.job}: {one.name} {one.value:g}" for one in accepted[:50])
        audit.record(db, farm.now(), actor, "accept-metrics", f"run {run_id}", detail)
        red = _kept_red(db, run) if farm.mode.workers_join else None
    rerun = create.rerun(farm, red, actor, failed_only=True) if red else None
    return Acceptance(run=run_id, commit=run.commit, metrics=tuple(accepted), rerun=rerun)


def _require_acceptable(farm: Farm, db: Db, run: Run) -> None:
    if run.purpose is not Purpose.FLOW:
        raise ConflictError(f"run {run.id} is one of triage's own; `rigci runs` lists the others")
    if not speaks_for_trunk(farm, db, run):
        remedy = "; on a pull request, comment `@rigci waive SHA`" if run.pr else ""
        raise ConflictError(f"run {run.id} is not a run of the default branch itself{remedy}")
    if run.snapshot:
        raise ConflictError(f"run {run.id} has uncommitted changes; commit them, and run it again")
    if not run.finished:
        raise ConflictError(f"run {run.id} is {run.status}; wait until it has ended")


def _declared(of_run: Sequence[Job]) -> Iterator[tuple[Job, MetricChange]]:
    for job in of_run:
        for change in job.findings.metrics:
            if change.better and change.value is not None:
                yield job, change


def _kept_red(db: Db, like: Run) -> int | None:
    """The branch's newest run of the flow, if a metric made it fail."""
    newest = runs.search(db, repo=like.repo, flow=like.flow, branch=like.branch, event=like.event)
    later = (one for one in newest if one.id >= like.id and not one.partial)
    run = next((one for one in later if not one.rerun_of or one.commit == like.commit), like)
    reasons = (Reason.METRIC_REGRESSED, Reason.METRIC_MISSING)
    failed = run.finished and any(job.reason in reasons for job in jobs.of_run(db, run.id))
    return run.id if failed else None
