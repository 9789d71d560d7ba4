"""Everything that depends on the operating system. Only the Linux branches have been run."""

import contextlib
import os
import platform
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

if sys.platform == "win32":
    import _winapi
    import msvcrt

    NAME = "windows"
    DEFAULT_SHELL = "pwsh"
    # A process group of its own keeps the terminal's Ctrl-C away from a child.
    DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    BASIC_VARIABLES = ("PATH", "PATHEXT", "COMSPEC", "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR")
    HOME_VARIABLE, TEMP_VARIABLES = "USERPROFILE", ("TEMP", "TMP")
    GIT_CORE_SETTINGS = ["filemode = false", "ignorecase = true", "longpaths = true"]
else:
    import resource
    import select

    NAME = "macos" if sys.platform == "darwin" else "linux"
    DEFAULT_SHELL = "bash"
    DETACHED: dict[str, Any] = {"start_new_session": True}
    BASIC_VARIABLES = ("PATH", "LANG", "LC_ALL", "TZ", "USER", "LOGNAME")
    HOME_VARIABLE, TEMP_VARIABLES = "HOME", ("TMPDIR",)
    GIT_CORE_SETTINGS = ["ignorecase = true"] if sys.platform == "darwin" else []

LARGEST_PIPE = 1 << 20
_PRLIMIT = shutil.which("prlimit")
_RLIMIT_LOCKS = 10


def labels() -> tuple[str, str]:
    """The labels that every worker has by itself."""
    machine = platform.machine().lower()
    return NAME, {"amd64": "x86_64", "aarch64": "arm64"}.get(machine, machine)


def stamp(pid: int, mark: int) -> None:
    """Give a process a number that its descendants inherit even if they drop their environment.

    Linux has ignored the limit on file locks since 2.4, which leaves it free to carry one.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):
            resource.prlimit(pid, _RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))


def stamped(argv: Sequence[str | Path], mark: int, path: str | None) -> Sequence[str | Path]:
    """A shell can fork before `stamp` reaches it, so it is started with its stamp in place."""
    if sys.platform == "linux" and _PRLIMIT and Path(argv[0]).name in ("bash", "sh"):
        allowed = resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY
        if allowed and shutil.which(argv[0], path=path):
            return [_PRLIMIT, f"--locks={mark}:", "--", *argv]
    return argv


def stamp_of(pid: int) -> int | None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    return None


def session_of(pid: int) -> int | None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            return os.getsid(pid)
    return None


def exit_descriptor(pid: int) -> int | None:
    """A descriptor that becomes readable when the process ends, where the system has them."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, AttributeError):
            return os.pidfd_open(pid)
    return None


if sys.platform == "win32":

    def _has_data(descriptor: int) -> bool:
        try:
            return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0])
        except OSError:
            return True  # Closed at the other end, which the read will report.

    def readable(descriptors: Collection[int], timeout: float) -> list[int]:
        end = time.monotonic() + timeout
        while not (ready := list(filter(_has_data, descriptors))) and time.monotonic() < end:
            time.sleep(0.005)
        return ready

else:

    def readable(descriptors: Collection[int], timeout: float) -> list[int]:
        """The pipes that can be read without blocking, as soon as there is one."""
        poller = select.poll()
        for descriptor in descriptors:
            poller.register(descriptor, select.POLLIN)
        return [descriptor for descriptor, _ in poller.poll(timeout * 1000)]


def wait_for_exit(pid: int, seconds: float) -> bool:
    """Of a child, which stays to be reaped."""
    if (descriptor := exit_descriptor(pid)) is None:
        return False
    with open(descriptor, "rb", buffering=0):
        return bool(readable([descriptor], seconds))


def private_temp() -> Path:
    """For the temporary files of this user's workers and jobs. Sandboxes hide it."""
    folder = Path(tempfile.gettempdir()).resolve()
    if sys.platform != "win32":
        folder /= f"rigci-{os.getuid()}"
        folder.mkdir(0o700, exist_ok=True)
        if (status := folder.lstat()).st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
            raise PermissionError(0, "it is not this user's folder; remove it", str(folder))
    return folder


def write_anew(path: Path, data: bytes) -> None:
    """Never through a link, by which a job could have the worker write what the job cannot."""
    remove(path)
    with path.open("xb") as file:
        file.write(data)


def place_of(descriptor: int) -> Path:
    """A path to what is open, which no change to a link can lead elsewhere. Only on Linux."""
    return Path(f"/proc/self/fd/{descriptor}")


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def remove(path: Path) -> None:
    """Delete a file, link or folder if it is there, also one that a job made read-only."""
    try:
        if not stat.S_ISDIR(path.lstat().st_mode):
            path.unlink()
            return
        shutil.rmtree(path)
    except FileNotFoundError:
        return
    except PermissionError:
        if path.is_symlink() or not path.is_dir():
            raise
        _make_writable(path)
        shutil.rmtree(path)


def _make_writable(top: Path) -> None:
    top.chmod(stat.S_IRWXU)
    for folder, folders, files in os.walk(top):
        # Windows refuses to delete a read-only file; elsewhere only its folder's mode counts.
        for name in folders + files if sys.platform == "win32" else folders:
            if not (path := Path(folder, name)).is_symlink():
                path.chmod(stat.S_IRWXU)
