import os
import subprocess
import sys

import pytest


@pytest.fixture
def python(tmp_path):
    def run(source, *arguments):
        (tmp_path / "m.py").write_text(source)
        return subprocess.run(
            [sys.executable, "-u", "-m", *arguments],
            cwd=tmp_path,
            env={"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ).stdout

    return run
