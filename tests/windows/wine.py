"""A real Windows Python under Wine, as `scripts/install-tools.sh windows` sets it up."""

import os
import subprocess
import sys

import psutil

from tests.programs import ROOT, TOOLS, missing, need

FOLDER = (TOOLS / "windows").resolve()
PYTHON = FOLDER / "python"
ENV = {
    "WINEPREFIX": str(FOLDER / "prefix"),
    "WINEDEBUG": "-all",
    "WINEPATH": f"Z:{PYTHON};Z:{PYTHON}/Library/bin;Z:{PYTHON}/Library/usr/bin".replace("/", "\\"),
    "PYTHONPATH": f"Z:{ROOT}/scripts/editable;Z:{FOLDER}/packages",
    "LC_ALL": "C.UTF-8",
}

# Under Wine, Python starts only if its three streams are pipes.
_THROUGH_PIPES = """
import shutil, subprocess as s, sys
with s.Popen(sys.argv[1:], stdin=s.PIPE, stdout=s.PIPE, stderr=s.STDOUT, bufsize=0) as child:
    shutil.copyfileobj(child.stdout, open(1, "wb", 0))
"""


def python(*arguments):
    if not (FOLDER / "installed").exists():
        missing("Windows' Python (`make windows`)")
    return [need("wine"), str(PYTHON / "python.exe"), *map(str, arguments)]


def as_service(command):
    return [sys.executable, "-c", _THROUGH_PIPES, *command]


def run(*arguments, env=(), cwd=None):
    env = os.environ | ENV | dict(env)
    return subprocess.run(
        python(*arguments), input=b"", capture_output=True, env=env, cwd=cwd, timeout=120
    )


def processes(word):
    """The Windows processes whose command line has it. Wine makes them nobody's children."""
    return [
        one
        for one in psutil.process_iter(["cmdline", "environ"])
        if (command := one.info["cmdline"])
        and command[0].endswith(".exe")
        and word in command
        and (one.info["environ"] or {}).get("WINEPREFIX") == ENV["WINEPREFIX"]
    ]


def shut_down():
    """End all that runs in the tests' own prefix."""
    subprocess.run([need("wineserver"), "--kill"], env=os.environ | ENV)
