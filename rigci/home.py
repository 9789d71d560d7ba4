"""Where local runs are kept, and whose they are."""

import getpass
import os
import tempfile
from pathlib import Path

import platformdirs

from flows.errors import RigciError
from orchestrator.reports.wording import printable


def home() -> Path:
    """`$RIGCI_HOME`, or the user's data folder. It exists and can be written."""
    given = os.environ.get("RIGCI_HOME", "").strip()
    folder = Path(given or platformdirs.user_data_dir("rigci")).expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise RigciError(
            f"cannot keep local runs in {folder}: {error.strerror}; "
            "set RIGCI_HOME to a folder that you can write"
        ) from error
    return folder


def user() -> str:
    """Who is at this machine, for runs and the audit trail."""
    try:
        return printable(getpass.getuser())
    except (KeyError, OSError):  # A container's user may have no name.
        return "local"
