import gc
import importlib
import os
import pkgutil
import signal

import pytest
from hypothesis import HealthCheck, settings

import rigci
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


def pytest_configure():
    # A suite started in the background ignores these, and its processes would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    # What collection makes lasts, so there is no garbage to look for.
    gc.disable()


def pytest_collection_finish():
    # Hypothesis also draws the constants of whichever modules are loaded. Under xdist that would
    # depend on which tests a process happened to get before, so there it sees them all.
    if "PYTEST_XDIST_WORKER" in os.environ:
        for module in pkgutil.walk_packages(rigci.__path__, "rigci."):
            if not module.name.endswith(("__main__", "migrations.env", "rigci_pytest_plugin")):
                importlib.import_module(module.name)
    # Otherwise each full collection walks all the modules and thousands of test items.
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """Keep tests away from the user's runs, farm, git settings and phones."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("RIGCI_URL", "RIGCI_TOKEN", "ADB_SERVER_SOCKET", "ANDROID_SERIAL"):
            patch.delenv(name, raising=False)
        patch.setenv("RIGCI_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("ADB_MDNS", "0")
        # A pytest that a test starts would spend a second on this environment's plugins.
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "Test")
            patch.setenv(f"GIT_{role}_EMAIL", "test@example.org")
        yield


@pytest.fixture(scope="session", autouse=True)
def statements_compiled_once():
    from tests.databases import share_compiled_statements

    with pytest.MonkeyPatch.context() as patch:
        share_compiled_statements(patch)
        yield


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "project")


@pytest.fixture(scope="session")
def postgres():
    from tests.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_schema(postgres):
    from tests.databases import migrated

    return migrated(postgres.new_database())


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    from tests.seaweed import Seaweed

    with Seaweed(tmp_path_factory.mktemp("seaweed")) as store:
        yield store


@pytest.fixture
def storage(seaweed, monkeypatch):
    """An empty place in an S3 store, as a config's `storage`. Its credentials are set."""
    for name, value in seaweed.variables.items():
        monkeypatch.setenv(name, value)
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    return seaweed.storage()


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """A database of each kind with no rows; None is the SQLite file in the data folder."""
    if request.param == "sqlite":
        return None
    schema = request.getfixturevalue("postgres_schema")
    return request.getfixturevalue("postgres").new_database(like=schema)


@pytest.fixture(params=["sqlite", "postgres"])
def unmigrated_url(request):
    """The same, with no tables either."""
    if request.param == "sqlite":
        return None
    return request.getfixturevalue("postgres").new_database()
