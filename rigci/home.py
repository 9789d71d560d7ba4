"""Where runs are: on the farm at `RIGCI_URL`, or in a folder that names its own repositories."""

import getpass
import json
import os
import re
import tempfile
from itertools import count
from pathlib import Path

import platformdirs

from rigci.flows.errors import RigciError
from rigci.orchestrator.reports.wording import printable


def farm_url() -> str | None:
    return os.environ.get("RIGCI_URL", "").strip().rstrip("/") or None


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


_FILE = "repositories.json"


def repositories(home: Path) -> dict[str, str]:
    """Where each known repository came from, by name."""
    return {name: entry["origin"] for name, entry in _read(home).items()}


def register(home: Path, *, identity: str, name: str, origin: str) -> str:
    """The name for `identity`: the wanted one, or `name-2` if another repository has that."""
    from filelock import FileLock  # Slow to import, and every command imports this module.

    stem = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip(".-")[:80] or "project"
    with FileLock(home / f"{_FILE}.lock"):
        known = _read(home)
        for taken, entry in known.items():
            if entry["identity"] == identity:
                return taken
        candidates = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
        # The name is also a folder's, on file systems that may ignore case.
        free = next(each for each in candidates if each.lower() not in map(str.lower, known))
        known[free] = {"identity": identity, "origin": origin}
        draft = home / f"{_FILE}.new"
        draft.write_text(json.dumps(known, indent=2))
        draft.replace(home / _FILE)
        return free


def _read(home: Path) -> dict[str, dict[str, str]]:
    try:
        return dict(json.loads((home / _FILE).read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        raise RigciError(f"{home / _FILE} is damaged ({error}); mend it or delete it") from error
