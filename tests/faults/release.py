"""The last release, from the project's history."""

import subprocess
import sys

from tests.programs import ROOT

COMMIT = "a9800eb"
_TOKENS = """
import pathlib, sys
from rigci.commands.token import create_token
for name in sys.argv[2:]:
    print(create_token(pathlib.Path(sys.argv[1]), name, "admin" if name == "admin" else "worker"))
"""


class Release:
    """A process with `env` runs it, on the libraries that are installed today."""

    def __init__(self, folder):
        folder.mkdir()
        parts = ("rigci", "flows", "orchestrator", "workers")
        archive = subprocess.check_output(["git", "archive", COMMIT, *parts], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        self._folder = folder
        self.env = {"PYTHONPATH": str(folder)}

    def tokens(self, config, names):
        """Today's code would migrate the database."""
        command = [sys.executable, "-c", _TOKENS, config, *names]
        made = subprocess.check_output(command, cwd=self._folder, text=True).split()
        return dict(zip(names, made, strict=True))

    def replace(self, service):
        """From its next start."""
        del service.env["PYTHONPATH"]
