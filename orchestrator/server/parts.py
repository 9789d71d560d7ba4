"""The parts that a server has beside its scheduler and the core of its API."""

from fastapi import FastAPI

from orchestrator.farm import Duty, Farm
from orchestrator.lab.secrets import warn_of_unset_secrets
from orchestrator.operations import duties as retention
from orchestrator.triage import judge


def add(farm: Farm, app: FastAPI, *, pages: bool) -> list[Duty]:
    """Add their routes to the application, and return their duties."""
    duties = [*judge.duties(farm), *retention.duties(farm, lasting=pages)]
    if not farm.local:
        duties += _farm_duties(farm)
    if pages:
        from orchestrator import web

        web.mount(app, farm)
    return duties


def _farm_duties(farm: Farm) -> list[Duty]:
    # Imported here, so that a local run does not wait for what it never uses.
    from orchestrator.publish import alerts
    from orchestrator.runs.cron import Cron
    from orchestrator.server.duties import forge_duties

    warn_of_unset_secrets(farm)
    schedules = [Cron(farm, repo).duty() for repo in farm.config.repos]
    return [*forge_duties(farm), *schedules, alerts.duty(farm), *alerts.chat_duties(farm)]
