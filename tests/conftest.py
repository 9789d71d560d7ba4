import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.repos import Repo

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whichever modules are loaded, which varies between runs.
providers._get_local_constants = providers.Constants


def pytest_configure():
    # A suite started in the background ignores Ctrl-C, and its processes would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """Keep tests away from the user's runs, farm, git settings and phones."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("RIGCI_URL", "RIGCI_TOKEN", "ADB_SERVER_SOCKET", "ANDROID_SERIAL"):
            patch.delenv(name, raising=False)
        patch.setenv("RIGCI_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("ADB_MDNS", "0")
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "Test")
            patch.setenv(f"GIT_{role}_EMAIL", "test@example.org")
        yield


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "project")


@pytest.fixture(scope="session")
def postgres():
    from tests.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """A new, empty database of each kind; None is the SQLite file in the data folder."""
    return (
        request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    )
