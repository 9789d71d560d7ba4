"""Everything that is shown about a pull request, and the one answer to "may this be merged?"."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rigci.flows.errors import NotFoundError
from rigci.flows.wire.record import Record
from rigci.flows.wire.report import RunReport
from rigci.flows.wire.status import Event, Reason, Status
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.merges import commits_behind
from rigci.orchestrator.forges.protocol import Pull, State
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.pulls.state import Omission, PullState
from rigci.orchestrator.reports.digest import failures, headline
from rigci.orchestrator.reports.run import run_reports
from rigci.orchestrator.reports.wording import one_line, plural
from rigci.orchestrator.store import incidents, pulls, runs
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.incidents import Incident

MOST_RUNS = 2000


class PullView(Record):
    repo: str
    url: str
    """Of its page on this server."""
    state: PullState
    runs: tuple[RunReport, ...]
    """The run that stands for each flow on the head commit."""
    incidents: tuple[Incident, ...]
    behind: int = 0
    """How many commits the target has gained since the merge that `oldest` tested."""

    @property
    def oldest(self) -> RunReport | None:
        """Flows are rerun one by one, so the others may have tested a later merge."""
        return min(self.runs, key=lambda r: (r.event is not Event.PULL_REQUEST, r.id), default=None)

    @property
    def conflicts(self) -> tuple[str, ...]:
        found = (self.state.conflicts, *(run.conflicts for run in self.runs))
        return next(filter(None, found), ())

    @property
    def unstarted(self) -> list[str]:
        """Flows that apply and have no run, as when an old one has been deleted."""
        present = {run.flow for run in self.runs if run.event is Event.PULL_REQUEST}
        return [start.flow for start in self.state.starts if start.flow not in present]

    @property
    def waivable(self) -> list[str]:
        """The jobs that a maintainer's waiver would keep from blocking."""
        return [
            f"{run.flow} / {job.name}"
            for run in self.runs
            for job in run.jobs
            if run.status.finished and job.blocking and job.waivable
        ]

    @property
    def omissions(self) -> list[Omission]:
        """The target branch's jobs that neither run nor have been waived."""
        covered = {
            (run.flow, job.name)
            for run in self.runs
            if run.event is Event.PULL_REQUEST
            for job in run.jobs
            if job.reason is not Reason.CONDITION
        }
        for waived in self.state.waiver.omissions if self.state.waiver else ():
            covered |= {(waived.flow, job) for job in waived.jobs}
        return [
            omission.model_copy(update={"jobs": jobs})
            for omission in all_omissions(self.state, self.runs)
            if (jobs := tuple(j for j in omission.jobs if (omission.flow, j) not in covered))
        ]


def all_omissions(state: PullState, standing: Iterable[Run | RunReport]) -> tuple[Omission, ...]:
    """Those that show in the flows, and those that only the runs' outputs and steps did."""
    found = list(state.omissions)
    known = {(omission.flow, job) for omission in found for job in omission.jobs}
    for run in () if state.queued else standing:
        late = (job.name for job in run.left_out if job.reason == "condition")
        if names := tuple(name for name in late if (run.flow, name) not in known):
            found.append(Omission(flow=run.flow, jobs=names, behind=False))
    return tuple(found)


def pull_view(farm: Farm, db: Db, repo: str, number: int) -> PullView:
    row = pulls.get(db, repo, number)
    if row is None:
        raise NotFoundError(f"rigci has not seen a pull request {number} in {repo}")
    return view_of(farm, db, row)


def view_of(farm: Farm, db: Db, row: pulls.PullRow) -> PullView:
    state = PullState.model_validate_json(row.state)
    view = PullView(
        repo=row.repo,
        url=f"{farm.url}/repos/{row.repo}/pulls/{row.number}",
        state=state,
        runs=tuple(run_reports(farm, db, standing_runs(db, row.repo, state))),
        incidents=tuple(incidents.search(db, row.repo)) if row.open else (),
    )
    base = view.oldest.base if view.oldest and state.onto and row.open else None
    tip = base and pulls.seen_ref(db, row.repo, f"refs/heads/{state.pull.base_branch}")
    if not (base and tip) or base == tip:
        return view
    return view.model_copy(update={"behind": commits_behind(farm.mirror(row.repo), base, tip)})


def other_runs(db: Db, view: PullView, limit: int = 100) -> list[Run]:
    """Newest first: runs of earlier commits and of merge groups, and replaced or partial ones."""
    standing = {run.id for run in view.runs}
    found = runs.search(db, repo=view.repo, pr=view.state.pull.number, limit=limit)
    return [run for run in found if run.id not in standing]


def runs_of_head(db: Db, repo: str, pull: Pull) -> list[Run]:
    """Those for its present target, newest first."""
    found = runs.search(db, repo=repo, pr=pull.number, commit=pull.head, limit=MOST_RUNS)
    return [run for run in found if run.base_branch == pull.base_branch]


def standing_runs(db: Db, repo: str, state: PullState) -> list[Run]:
    """A merge stands while the target moves on from it."""
    comparable = [
        run
        for run in runs_of_head(db, repo, state.pull)
        if (run.base not in state.dropped if state.onto else run.base == state.base)
    ]
    return _standing(comparable, [start.flow for start in state.starts])


def _standing(candidates: Iterable[Run], required: Sequence[str]) -> list[Run]:
    """Each flow's newest whole run. One by hand may have other jobs, so it replaces no other.

    A flow that does not apply counts once it has been run, by its newest run not cancelled.
    """
    whole = [
        run
        for run in candidates
        if not run.partial and (run.flow in required or run.status is not Status.CANCELLED)
    ]
    ranked = sorted(whole, key=lambda run: (run.event is Event.PULL_REQUEST, run.id))
    newest = {run.flow: run for run in ranked}
    return [newest[flow] for flow in sorted(newest)]


@dataclass(frozen=True)
class Aggregate:
    state: State
    description: str
    """Plain text. It holds no count that changes with each job, since each change is a write."""


def aggregate(view: PullView) -> Aggregate:
    obstacles = list(_obstacles(view))
    if obstacles:
        return worst(obstacles)
    return Aggregate(State.SUCCESS, headline(view.runs) if view.runs else "No flow applies")


def lead(view: PullView) -> Aggregate:
    """What its comment and its page open with: the runs, and then what else is in the way."""
    if view.conflicts:
        return Aggregate(State.FAILURE, "Merge conflict")
    if view.state.problems:
        return Aggregate(State.FAILURE, "Flows cannot run")
    failing = any(failure.blocking for _, _, failure in failures(view.runs))
    if failing or any(run.status.finished and run.blocking for run in view.runs):
        return Aggregate(State.FAILURE, headline(view.runs))
    if not all(run.status.finished for run in view.runs):
        return Aggregate(State.PENDING, headline(view.runs))
    return aggregate(view)


def worst(answers: list[Aggregate]) -> Aggregate:
    return max(answers, key=lambda answer: list(State).index(answer.state))


def _obstacles(view: PullView) -> Iterator[Aggregate]:
    if files := view.conflicts:
        yield Aggregate(State.FAILURE, one_line(f"Merge conflict in {', '.join(files[:20])}"))
    for problem in view.state.problems:
        yield Aggregate(State.FAILURE, one_line(problem))
    if blocking := [run for run in view.runs if run.status.finished and run.blocking]:
        yield Aggregate(State.FAILURE, headline(blocking))
    if left_out := sum(len(omission.jobs) for omission in view.omissions):
        yield Aggregate(State.FAILURE, f"Leaves out {plural(left_out, 'job')} of the target branch")
    if any(run.status is Status.AWAITING_APPROVAL for run in view.runs):
        yield Aggregate(State.PENDING, "Awaiting a maintainer's approval")
    if not all(run.status.finished for run in view.runs):
        yield Aggregate(State.PENDING, "In progress")
    for flow in view.unstarted:
        yield Aggregate(State.PENDING, f"{flow} has no run")
    for check in view.state.checks:
        if check.state is not State.SUCCESS:
            yield Aggregate(check.state, f"{check.name}: {check.text}")
    for incident in view.incidents:
        if incident.blocking:
            yield Aggregate(State.PENDING, f"Merging is paused: {incident.title}")
