from contextlib import closing

import pytest

from tests.orchestrator.harness import Rig


@pytest.fixture
def rig(tmp_path):
    with closing(Rig(tmp_path)) as rig:
        yield rig


@pytest.fixture
def any_rig(tmp_path, database_url):
    """On each kind of database."""
    with closing(Rig(tmp_path, database_url)) as rig:
        yield rig
