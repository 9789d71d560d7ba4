"""The last green commit."""

from flows.errors import InputError
from flows.history import Green
from flows.plan import plan
from flows.status import Event, Status
from flows.triggers import match_push
from orchestrator.farm import Farm
from orchestrator.mirrors import GitError, Mirror
from orchestrator.store import evidence, jobs
from orchestrator.store.database import Db
from orchestrator.store.records import Run

DEPTH = 5000
_AT_ONCE = 100


def last_green(farm: Farm, repo: str) -> Green:
    """The newest commit of the default branch, as last fetched, that every needed flow passed."""
    config, mirror = farm.repo(repo), farm.mirror(repo)
    branch = config.default_branch
    try:
        walk = mirror.git("rev-list", "--first-parent", f"-n{DEPTH}", f"refs/heads/{branch}", "--")
    except GitError:
        walk = ""  # Nothing has been fetched yet.
    commits = walk.split()
    for start in range(0, len(commits), _AT_ONCE):
        some = commits[start : start + _AT_ONCE]
        with farm.read() as db:
            latest: dict[str, dict[str, Run]] = {commit: {} for commit in some}
            for run in evidence.vouching_runs(db, repo, some):
                latest[run.commit][run.flow] = run
            for commit, runs in latest.items():
                passed = {name: run for name, run in runs.items() if _passed(run)}
                if passed and _covers(db, mirror, commit, passed, config.green.flows, branch):
                    return Green(repo=repo, branch=branch, commit=commit)
    return Green(repo=repo, branch=branch, commit=None)


def _passed(run: Run) -> bool:
    return run.status is Status.PASSED and not run.blocking


def _covers(
    db: Db, mirror: Mirror, commit: str, passed: dict[str, Run], named: tuple[str, ...], branch: str
) -> bool:
    """A flow that a path filter left out did not run, and so did not pass."""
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
            {job.name for job in plan(flow, Event.PUSH).jobs}
            <= {job.name for job in jobs.of_run(db, passed[flow.name].id)}
            for flow in needed
            if flow.name in pushed
        )
    except InputError:
        return False
