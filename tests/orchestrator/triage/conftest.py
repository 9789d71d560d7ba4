import pytest

from tests.orchestrator.triage.project import Project


@pytest.fixture
def project(rig):
    rig.worker("host", forks=True)
    return Project(rig)


@pytest.fixture
def any_project(any_rig):
    """On each kind of database."""
    any_rig.worker("host", forks=True)
    return Project(any_rig)
