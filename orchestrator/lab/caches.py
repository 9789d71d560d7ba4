"""Which of a worker's caches a run may write, and whose caches and results it may build on."""

import hashlib

from rigci.flows.wire.worker import DEFAULT_CACHE
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.model.records import Origin, Purpose, Run


def cache_of(farm: Farm, run: Origin) -> str:
    """Among those of the run's trust. All of a user's local runs have one."""
    if run.pr or not farm.mode.mirrors_branches:
        return ""
    if run.tried_by:
        # What the change has left in a cache must not break its base too.
        return _name("user" if run.snapshot else "base", run.tried_by)
    if run.tag:
        return _name("tag", run.tag)
    if run.fork or not run.branch:
        return _name("commit", run.commit)
    if not ((repo := farm.config.repos.get(run.repo)) and run.branch == repo.default_branch):
        return _name("branch", run.branch)
    # An experiment runs old commits, with the inputs and tests that another change chose.
    return DEFAULT_CACHE if run.purpose is Purpose.FLOW else "experiments"


def may_build_on(farm: Farm, run: Origin, maker: Origin) -> bool:
    """A result rests on its cache too, which no spec shows and any earlier push may have filled."""
    branches = (run.base_branch, None if run.fork else run.branch)
    own = [cache_of(farm, run), _name("commit", run.commit)]
    own += [_name("branch", name) for name in branches if name]
    return cache_of(farm, maker) in (DEFAULT_CACHE, *own)


def starts_warm(farm: Farm, run: Run) -> bool:
    """A cache holds what was built from the source, which a fork's author may be unable to read."""
    repo = farm.config.repos.get(run.repo)
    return farm.mode.mirrors_branches and repo is not None and (repo.public or not run.fork)


def _name(kind: str, name: str) -> str:
    """Names differ also where a file system ignores case, and none is too long for one."""
    return f"{kind}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:24]}"
