"""Where runs are: on a farm that the user is signed in to, or in a folder of their own."""

import getpass
import json
import os
import re
import tempfile
from itertools import count
from pathlib import Path
from typing import Any

import platformdirs

from rigci.flows.errors import RigciError
from rigci.orchestrator.reports.wording import printable

_FILE = "repositories.json"


def farm_url() -> str | None:
    """`RIGCI_URL`, even if it is empty, or else the farm of the latest `rigci login`."""
    if "RIGCI_URL" in os.environ:
        return os.environ["RIGCI_URL"].strip().rstrip("/") or None
    return next(reversed(logins()), None)


def logins() -> dict[str, str]:
    """The token that `rigci login` left for each farm's address, oldest first."""
    return {url: str(token) for url, token in _read(logins_file()).items()}


def logins_file() -> Path:
    """In a folder of its own, which a worker's jobs find empty."""
    return _folder() / "logins" / "tokens.json"


def keep_login(url: str, token: str | None) -> None:
    """None forgets it."""
    from filelock import FileLock

    with FileLock(home() / "logins.lock"):
        (folder := logins_file().parent).mkdir(0o700, exist_ok=True)
        kept = {other: theirs for other, theirs in logins().items() if other != url}
        # Nobody else can read a temporary file, not even for a moment.
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
            json.dump(kept | ({url: token} if token else {}), draft, indent=2)
        os.replace(draft.name, logins_file())


def _folder() -> Path:
    given = os.environ.get("RIGCI_HOME", "").strip()
    return Path(given or platformdirs.user_data_dir("rigci")).expanduser().resolve()


def home() -> Path:
    """`$RIGCI_HOME`, or the user's data folder. It exists and can be written."""
    folder = _folder()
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


def repositories(home: Path) -> dict[str, str]:
    """Where each known repository came from, by name."""
    return {name: entry["origin"] for name, entry in _read(home / _FILE).items()}


def register(home: Path, *, identity: str, name: str, origin: str) -> str:
    """The name for `identity`: the wanted one, or `name-2` if another repository has that."""
    from filelock import FileLock  # Slow to import, and every command imports this module.

    stem = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip(".-")[:80] or "project"
    with FileLock(home / f"{_FILE}.lock"):
        known = _read(home / _FILE)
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


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, TypeError) as error:
        raise RigciError(f"{file} is damaged ({error}); mend it or delete it") from error
