"""The duty that moves triage and bisection on, and stops the hidden runs that neither wants."""

from functools import partial

from orchestrator.farm import Duty, Farm
from orchestrator.investigation import bisection
from orchestrator.investigation.inquiries import advance_all
from orchestrator.scheduling.ending import cancel
from orchestrator.store import inquiries
from orchestrator.store.signals import RUN_FINISHED


def duties(farm: Farm) -> list[Duty]:
    topics = (inquiries.TRIAGE, RUN_FINISHED)
    return [Duty(name="triage", step=partial(step, farm), every=1, topics=topics)]


def step(farm: Farm) -> None:
    advance_all(farm)
    bisection.advance_all(farm)
    with farm.read() as db:
        if not inquiries.unwanted_runs(db, farm.scope):
            return
    with farm.write() as db:
        for run in inquiries.unwanted_runs(db, farm.scope):
            cancel(farm, db, run, "triage, which no longer needs it")
