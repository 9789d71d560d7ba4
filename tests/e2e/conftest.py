import os
import subprocess

import pytest

from tests.e2e.farm import RIGCI
from tests.e2e.held import Held
from tests.rigci.commands import runner


@pytest.fixture
def rigci(capsys):
    return runner(capsys)


@pytest.fixture
def held(tmp_path):
    job = Held(tmp_path / "held")
    yield job
    job.release()


@pytest.fixture
def spawn():
    """Start `rigci` as a process of its own, in a group of its own, as a shell would."""
    started = []

    def start(*arguments, env=None, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        process = subprocess.Popen(
            [*RIGCI, *map(str, arguments)],
            env=os.environ | (env or {}),
            text=True,
            start_new_session=True,
            **pipes | options,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()
