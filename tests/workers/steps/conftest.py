import textwrap
from contextlib import contextmanager

import pytest

from rigci.flows.wire.spec import Selection
from rigci.workers.devices.config import AdbConfig, VirtualConfig
from rigci.workers.devices.pool import DevicePool
from tests.phone import Lab
from tests.workers.bench import Bench, step


class Ran:
    def __init__(self, end, bench):
        self.end, self.tries, self.log = end, bench.tries, bench.log
        self.statuses = {}
        for one in self.tries:
            self.statuses.setdefault(one.case.id, []).append(one.case.status)
        print(self.log[-3000:], end)

    def first(self, test):
        return next(one for one in self.tries if one.case.id == test)

    def alone(self, test):
        return [one.alone for one in self.tries if one.case.id == test]


class Rig:
    """Runs test steps, one after another, in one workspace."""

    def __init__(self, folder):
        self.folder = folder
        self.workspace = Bench(folder).workspace

    def write(self, files):
        for name, text in files.items():
            file = self.workspace / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(textwrap.dedent(text).lstrip("\n"))
            file.chmod(0o755)

    def run(self, kind, *, lease=None, tests=(), repeat=1, **fields):
        """A file named `enough` in the workspace cancels the step."""
        own = ("shard", "shards", "durations", "keep_going", "edited")
        given = {key: fields.pop(key) for key in own if key in fields}
        chosen = {key: fields.pop(key) for key in ("seconds", "list_only") if key in fields}
        self.bench = bench = Bench(self.folder, lease)
        enough = self.workspace / "enough"
        end = bench.run(
            step(kind, on_device=lease is not None, **fields),
            selection=Selection(tests=tests, repeat=repeat, **chosen),
            stop=enough.exists,
            **given,
        )
        return Ran(end, bench)

    def deploy(self, lease, file):
        glob = str(file.relative_to(self.workspace))
        assert Bench(self.folder, lease).run(step("deploy", globs=(glob,))).status == "passed"

    def virtual_device(self, **fields):
        return self.lease(VirtualConfig(serial="sim", soc="SM8650", **fields))

    @contextmanager
    def lease(self, config):
        devices = DevicePool([config], self.folder / "worker", lambda: None)
        devices.start()
        try:
            with devices.lease(config.serial, "job") as lease:
                yield lease
        finally:
            devices.stop()


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


@pytest.fixture(params=["virtual", "phone"])
def device(request, rig):
    if request.param == "virtual":
        with rig.virtual_device() as lease:
            yield lease
        return
    with Lab(rig.folder / "lab") as lab:
        config = AdbConfig(serial=lab.phone().serial, adb_server=lab.address)
        with rig.lease(config) as lease:
            yield lease
