import pytest
from tests.orchestrator.triage.conftest import any_project, project

from tests.rigci.commands import runner

__all__ = ["any_project", "project"]


@pytest.fixture
def rigci(capsys):
    return runner(capsys)
