"""A pool with one device of any kind, and short ways to use it."""

from contextlib import contextmanager

from rigci.workers.devices.config import AdbConfig, HealthRules
from rigci.workers.devices.pool import DevicePool
from tests.waiting import until

# Only the pauses are short. A deadline that a loaded machine could miss would be a false fault.
PATIENT = HealthRules(timeout=60, recheck=0.05, boot=60, min_free=1_000_000)


def phone_config(lab, phone, **keys):
    return AdbConfig(serial=phone.serial, adb_server=lab.address, **{"health": PATIENT, **keys})


class Rig(DevicePool):
    def __init__(self, folder, *configs, min_free=0):
        self.seen = []
        super().__init__(configs, folder, lambda: self.seen.extend(self.reports()), min_free)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def report(self):
        return self.reports()[0]

    def becomes(self, state):
        return until(lambda: (report := self.report).state == state and report, what=state)

    @contextmanager
    def job(self):
        with self.lease(self.becomes("ready").serial, "job (1)") as lease:
            yield lease


def sh(lease, command, *, env=None, cwd=None, stop=lambda: False):
    output = bytearray()
    end = lease.shell(command, env=env or {}, cwd=cwd, output=output.extend, stop=stop)
    return end, output.decode()
