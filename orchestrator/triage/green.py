"""The default branch: which runs speak for it, and its last green commit."""

from collections.abc import Collection
from contextlib import suppress

from rigci.flows.conditions import Occasion
from rigci.flows.errors import InputError
from rigci.flows.flow import match_push
from rigci.flows.git import GitError
from rigci.flows.loader import FLOW_FOLDER, Flow, FlowSet
from rigci.flows.plan import plan
from rigci.flows.wire.history import Green
from rigci.flows.wire.status import Event, Status
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.store import jobs, levels, listings, runs, triage
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.levels import Level

DEPTH = 5000
_AT_ONCE = 100

Passes = dict[str, list[Run]]
"""By flow, a commit's runs since the last that did not pass. Each event may have other jobs."""


def last_green(farm: Farm, repo: str, *, depth: int = DEPTH) -> Green:
    """The newest commit of the default branch, as last fetched, that every needed flow passed."""
    config, mirror = farm.repo(repo), farm.mirror(repo)
    branch, tip = trunk(farm, repo)
    try:
        walk = mirror.git("rev-list", "--first-parent", f"-n{depth}", tip, "--")
    except GitError:
        walk = ""  # Nothing has been fetched yet.
    commits = walk.split()
    with farm.read() as db:
        slow = _with_a_loss(db, mirror, repo, commits, config.green.flows)
    commits = [commit for commit in commits if commit not in slow]
    # Flow files seldom change, so one commit is read for all that have the same ones.
    examples: dict[str, str] = {}
    for start in range(0, len(commits), _AT_ONCE):
        with farm.read() as db:
            passes = _passes(db, repo, branch, commits[start : start + _AT_ONCE])
            for commit, folder in zip(passes, _flow_folders(mirror, passes), strict=True):
                example = examples.setdefault(folder, commit)
                example = commit if _reads_elsewhere(mirror, example) else example
                if _covers(db, mirror, example, passes[commit], config.green.flows, branch):
                    return Green(repo=repo, branch=branch, commit=commit)
    return Green(repo=repo, branch=branch, commit=None)


def _with_a_loss(
    db: Db, mirror: Mirror, repo: str, commits: list[str], flows: Collection[str]
) -> set[str]:
    """A metric that is measured only at night is as bad on the commits in between."""
    found: set[str] = set()
    places = {commit: place for place, commit in enumerate(commits)}
    for level in levels.present(db, repo):
        if not (loss := level.loss) or loss.commit not in places:
            continue
        traced = triage.find_bisection(db, loss.run_id, level.metric)
        culprits = traced.candidates if traced else ()
        oldest = max(places.get(commit, 0) for commit in (loss.commit, *culprits))
        with suppress(InputError):  # The flow is gone, or retention has taken the run.
            run = runs.get(db, listings.run_of(db, loss.job_id))
            if _still_counts(mirror.flows(commits[0]), run, level, flows):
                found.update(commits[places.get(loss.until or "", -1) + 1 : oldest + 1])
    return found


def _still_counts(found: FlowSet, run: Run, level: Level, named: Collection[str]) -> bool:
    """No run would ever show the recovery of a metric that the branch no longer declares."""
    if named and run.flow not in {found.find(name).name for name in named}:
        return False
    planned = plan(found.find(run.flow), run.event)
    return planned.inputs == run.inputs and any(
        job.name == level.job and level.metric in job.metrics and not job.unstable
        for job in planned.jobs
    )


def trunk(farm: Farm, repo: str) -> tuple[str, str]:
    """The default branch, and its end. A local mirror has no branches, so there the runs tell."""
    branch = farm.repo(repo).default_branch
    if not farm.mode.mirrors_branches:
        with farm.read() as db:
            if found := listings.local_trunk(db, repo):
                return found
    return branch, f"refs/heads/{branch}"


def speaks_for_trunk(farm: Farm, db: Db, run: Run) -> bool:
    """Whether the run's tests belong to the history of the default branch."""
    # A change's own flakes must not become the history that excuses it.
    no_change = not (run.pr or run.fork or run.replay) and run.base in (None, run.commit)
    return no_change and _is_trunk(farm, db, run.repo, run.branch)


def is_for_trunk(farm: Farm, db: Db, run: Run) -> bool:
    """Whether the run's base is a commit of the default branch."""
    return _is_trunk(farm, db, run.repo, run.base_branch)


def _is_trunk(farm: Farm, db: Db, repo: str, branch: str | None) -> bool:
    if not farm.mode.mirrors_branches:
        # A checkout that has no `main` or `master` has no other history to keep apart.
        found = listings.local_trunk(db, repo)
        return found is None or found[0] == branch
    config = farm.config.repos.get(repo)
    return config is not None and branch == config.default_branch


def _passes(db: Db, repo: str, branch: str, commits: list[str]) -> dict[str, Passes]:
    """Commits without any are left out."""
    found: dict[str, Passes] = {commit: {} for commit in commits}
    for run in listings.ended_runs(db, repo, branch, commits):
        if run.status is Status.PASSED and not run.blocking and not run.snapshot:
            found[run.commit].setdefault(run.flow, []).append(run)
        else:
            found[run.commit].pop(run.flow, None)
    return {commit: passed for commit, passed in found.items() if passed}


def _flow_folders(mirror: Mirror, commits: Collection[str]) -> list[str]:
    asked = "".join(f"{commit}:{FLOW_FOLDER}\n" for commit in commits).encode()
    return mirror.git("cat-file", "--batch-check", stdin=asked).splitlines() if commits else []


def _reads_elsewhere(mirror: Mirror, commit: str) -> bool:
    try:
        return not all(path.startswith(f"{FLOW_FOLDER}/") for path in mirror.flows(commit).used)
    except InputError:
        return False


def _owed(flow: Flow, branch: str) -> set[str]:
    """The jobs of a push that changes every file. Those that outputs decide are not known."""
    run: dict[str, object] = {"branch": branch, "base-branch": "", "tag": "", "pr": None}
    run |= {"fork": False, "labels": [], "ref": f"refs/heads/{branch}"}
    planned = plan(flow, Event.PUSH, occasion=Occasion(run=run, changed=lambda: None)).jobs
    return {job.name for job in planned if not (job.skip or (job.pending and job.needs))}


def _covers(
    db: Db, mirror: Mirror, commit: str, passed: Passes, named: tuple[str, ...], branch: str
) -> bool:
    """A flow or job that a path filter left out did not run, and so did not pass."""
    try:
        found = mirror.flows(commit)
        pushed = [
            name
            for name, flow in found.flows.items()
            if match_push(flow, branch=branch, tag=None, changed=None)
        ]
        # A file that cannot be read may well be a push flow.
        needed = [found.find(name) for name in named or (*pushed, *found.errors)]
        if not needed or any(flow.name not in passed for flow in needed):
            return False
        return all(
            _owed(flow, branch)
            <= {
                job.name
                for job in jobs.of_runs(db, [run.id for run in passed[flow.name]])
                if not job.spec.job.skip
            }
            for flow in needed
            if flow.name in pushed
        )
    except InputError:
        return False
