"""The parts that a server has beside its scheduler and API."""

from fastapi import FastAPI

from orchestrator.farm import Duty, Farm
from orchestrator.pulls import duties as pulls
from orchestrator.scheduling import experiments
from orchestrator.scheduling.cron import Cron


def add(farm: Farm, app: FastAPI, *, pages: bool) -> list[Duty]:
    """Add their routes to the application, and return their duties."""
    duties = experiments.duties(farm)
    if not farm.local:
        duties += pulls.duties(farm)
        duties += [Cron(farm, repo).duty() for repo in farm.config.repos]
    return duties
