"""Finding the real programs that tests run."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TOOLS = ROOT / ".tools"


def missing(what):
    """Skip the test; in CI, fail it."""
    message = f"{what} is not installed; `make test` installs it"
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)


def need(program):
    """The absolute path of a program."""
    folders = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
        os.environ["PATH"],
        "/usr/sbin",
        *TOOLS.glob("*/bin"),
    ]
    return shutil.which(program, path=os.pathsep.join(map(str, folders))) or missing(program)
