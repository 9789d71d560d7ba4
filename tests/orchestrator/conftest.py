from contextlib import ExitStack, closing

import pytest

from tests.github import SECRET, TOKEN
from tests.orchestrator.harness import Rig
from tests.orchestrator.hub import flow, running_hub
from tests.orchestrator.project import Project


@pytest.fixture
def rig(tmp_path):
    with closing(Rig(tmp_path)) as rig:
        yield rig


@pytest.fixture
def any_rig(tmp_path, database_url):
    """On each kind of database."""
    with closing(Rig(tmp_path, database_url)) as rig:
        yield rig


@pytest.fixture
def project(rig):
    rig.worker("host", forks=True)
    return Project(rig)


@pytest.fixture
def any_project(any_rig):
    """On each kind of database."""
    any_rig.worker("host", forks=True)
    return Project(any_rig)


@pytest.fixture
def credentials(monkeypatch):
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    monkeypatch.setenv("GH_HOOK_SECRET", SECRET)


@pytest.fixture
def no_hidden_crash(caplog):
    """The watcher logs an exception and goes on."""
    yield
    assert not [record.exc_text for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def make_hub(tmp_path, credentials, no_hidden_crash):
    with ExitStack() as stack:

        def make(files=None, **settings):
            files = {".rigci/ci.yml": flow()} if files is None else files
            return stack.enter_context(running_hub(tmp_path, files, **settings))

        yield make


@pytest.fixture
def hub(make_hub):
    return make_hub()
