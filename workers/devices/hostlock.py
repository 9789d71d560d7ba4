"""One holder of a device at a time, among all the processes and users of a host."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

from filelock import FileLock, Timeout

from rigci.workers.devices.device import DeviceRefusedError


class HostLock:
    """The system releases it when its process dies, however that happens."""

    def __init__(self, identity: str, folder: Path | None = None) -> None:
        self._folder = folder or _shared_folder()
        name = hashlib.sha256(os.fsencode(identity)).hexdigest()[:24]
        self._lock = FileLock(self._folder / f"{name}.lock", mode=0o666, thread_local=False)
        self.note = self._folder / f"{name}.image"
        """For what every holder must know of the device."""

    def acquire(self, patience: float = 0) -> bool:
        try:
            with contextlib.suppress(FileExistsError):
                self._folder.mkdir(parents=True)
                # Not sticky: Linux refuses to open another user's file in a sticky folder.
                self._folder.chmod(0o777)
            self._lock.acquire(timeout=patience, poll_interval=0.01)
        except Timeout:
            return False
        except OSError as error:
            raise DeviceRefusedError(
                f"its lock cannot be taken ({error}): set RIGCI_LOCKS to a folder "
                "that every rigci user of this host can write"
            ) from None
        return True

    def release(self) -> None:
        self._lock.release()


def _shared_folder() -> Path:
    """Chosen alike for every user and service, so never by TMPDIR or by this user's rights."""
    if chosen := os.environ.get("RIGCI_LOCKS"):
        return Path(chosen)
    for parent in (Path("/run/lock"), Path("/tmp")):
        if parent.is_dir() and parent.stat().st_mode & 0o002:
            return parent / "rigci"
    return Path(tempfile.gettempdir()) / "rigci"
