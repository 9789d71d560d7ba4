import pytest

from tests.rigci.commands import runner


@pytest.fixture
def rigci(capsys):
    return runner(capsys)
