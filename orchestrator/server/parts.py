"""The parts that a server has beside its scheduler and API."""

from fastapi import FastAPI

from orchestrator.farm import Duty, Farm


def add(farm: Farm, app: FastAPI, *, pages: bool) -> list[Duty]:
    """Add their routes to the application, and return their duties."""
    return []
