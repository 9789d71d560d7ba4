"""What earlier jobs can save a new one."""

from orchestrator.farm import Farm
from orchestrator.store.database import Db
from orchestrator.store.records import Job, Run


def earlier_result(farm: Farm, db: Db, run: Run, job: Job) -> Job | None:
    """A clean pass that can stand for the job. The caller checks that its artifacts are kept."""
    return None


def recorded_durations(db: Db, run: Run, job: Job) -> dict[str, float]:
    return {}
