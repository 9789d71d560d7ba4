"""What the target branch's own results show, before and after the merge base."""

from collections.abc import Collection, Iterator
from itertools import islice

from flows.wire.cases import CaseStatus
from flows.wire.status import Status
from orchestrator.farm import Farm
from orchestrator.scheduling.drafts import latest_target
from orchestrator.scheduling.reading import Reading
from orchestrator.store import evidence
from orchestrator.store.database import Db
from orchestrator.store.records import Run

_COMMITS = 1000
_RESULTS = 10


def fixes(farm: Farm, db: Db, run: Run, head: Reading, tests: Collection[str]) -> dict[str, str]:
    """For tests that are broken on the base, the commit since which they are known to pass."""
    target = latest_target(farm.mirror(run.repo), run) if tests else None
    if not (run.base and target) or run.base == target:
        return {}
    fixed: dict[str, str] = {}
    open_tests = set(tests)
    later = _results(farm, db, run, head, "--ancestry-path", f"{run.base}..{target}")
    for commit, reading in islice(later, _RESULTS):
        for test, tries in reading.result(open_tests).tests.items():
            statuses = {seen.status for seen in tries} - {CaseStatus.SKIPPED}
            if statuses == {CaseStatus.PASSED}:
                fixed[test] = commit
            elif statuses:
                open_tests.discard(test)
    return fixed


def last_full_result(farm: Farm, db: Db, run: Run, head: Reading) -> tuple[str, Reading] | None:
    """On the base, or else on its nearest ancestor that has one, with that commit."""
    earlier = _results(farm, db, run, head, run.base) if run.base else iter(())
    return next((found for found in islice(earlier, _RESULTS) if found[1].result().complete), None)


def _results(
    farm: Farm, db: Db, run: Run, head: Reading, *span: str
) -> Iterator[tuple[str, Reading]]:
    """The job's result on each commit of the span that has one, newest first."""
    walk = farm.mirror(run.repo).git("rev-list", "--first-parent", f"-n{_COMMITS}", *span).split()
    tested = {one.commit for one in evidence.vouching_runs(db, run.repo, walk, run.flow)}
    withdrawals = evidence.withdrawn(db)
    for commit in filter(tested.__contains__, walk):
        for job in evidence.jobs_on(db, run.repo, run.flow, commit, head.job.name, run.trust):
            ended = job.status in (Status.PASSED, Status.FAILED) and not job.spec.selection.tests
            reading = Reading(db, job)
            alike = job.spec.inputs == run.inputs and reading.hardware == head.hardware
            if ended and alike and reading.whole and not withdrawals.taint(reading.final):
                yield commit, reading
                break
