import contextlib

import pytest

from tests.github import SECRET, TOKEN
from tests.orchestrator.pulls.hub import flow, running_hub


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    monkeypatch.setenv("GH_HOOK_SECRET", SECRET)


@pytest.fixture(autouse=True)
def no_hidden_crash(caplog):
    """The watcher logs an exception and goes on."""
    yield
    assert not [record.exc_text for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def make_hub(tmp_path):
    with contextlib.ExitStack() as stack:

        def make(files=None, **settings):
            files = {".rigci/ci.yml": flow()} if files is None else files
            return stack.enter_context(running_hub(tmp_path, files, **settings))

        yield make


@pytest.fixture
def hub(make_hub):
    return make_hub()
