"""Everything that depends on the operating system."""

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
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import psutil

from rigci.workers.process import windows

if sys.platform == "win32":
    import _winapi
    import msvcrt

    from rigci.workers.process import jobobjects

    NAME = "windows"
    DEFAULT_SHELL = "pwsh" if shutil.which("pwsh") else "powershell"
    # A process group of its own keeps the terminal's Ctrl-C away from a child.
    DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    BASIC_VARIABLES = ("PATH", "PATHEXT", "COMSPEC", "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR")
    HOME_VARIABLE, TEMP_VARIABLES = "USERPROFILE", ("TEMP", "TMP")
    GIT_CORE_SETTINGS = ["filemode = false", "ignorecase = true", "longpaths = true"]
    # Git for Windows would write CR LF into scripts, which no device can run.
    GIT_CORE_SETTINGS += ["autocrlf = false", "eol = lf"]
    _SUSPENDED = 4
else:
    import fcntl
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
_PROGRAM_STARTS = (b"\x7fELF", b"#!")

P = TypeVar("P", bound=subprocess.Popen[bytes])
Folder = Path | str | None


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


if sys.platform == "win32":

    def start(
        argv: Sequence[str | Path],
        mark: int,
        make: Callable[..., P],
        env: Mapping[str, str],
        cwd: Folder,
    ) -> P:
        env = windows.environment(env, mark)
        search_path = next((env[name] for name in env if name.upper() == "PATH"), "")
        program = windows.find_program(str(argv[0]), search_path, cwd)
        # Children inherit this. A crash would otherwise wait for someone to close its dialogue.
        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
        flags = DETACHED["creationflags"] | _SUSPENDED
        try:
            process = make([program, *argv[1:]], env=env, cwd=cwd, creationflags=flags)
        except OSError as error:
            if error.winerror not in windows.SHORTAGES:
                error.filename = cwd if isinstance(error, NotADirectoryError) else program
            raise
        try:
            jobobjects.hold(process.pid, mark)
            psutil.Process(process.pid).resume()
        except BaseException:
            process.kill()
            raise
        return process

else:

    def start(
        argv: Sequence[str | Path],
        mark: int,
        make: Callable[..., P],
        env: Mapping[str, str],
        cwd: Folder,
    ) -> P:
        """Start a program so that all which descends from it can be found by its mark."""
        process = make(stamped(argv, mark, env.get("PATH")), env=env, cwd=cwd, **DETACHED)
        stamp(process.pid, mark)
        return process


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


def parent_of(pid: int) -> int:
    """This and `variable_of` are asked of every process, for which psutil is slow on Linux."""
    if sys.platform == "linux":
        return int(_of_process(pid, "stat").rpartition(b")")[2].split(maxsplit=2)[1])
    return psutil.Process(pid).ppid()


def variable_of(pid: int, name: str) -> str:
    """As the process was started with it, or empty."""
    if sys.platform == "linux":
        rest = (b"\0" + _of_process(pid, "environ")).partition(b"\0%b=" % name.encode())[2]
        return os.fsdecode(rest.partition(b"\0")[0])
    return psutil.Process(pid).environ().get(name, "")


def _of_process(pid: int, file: str) -> bytes:
    with open(f"/proc/{pid}/{file}", "rb", buffering=0) as opened:
        return opened.read()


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


def widen(pipe: int, size: int) -> None:
    """Only for one that has been full, since a user's pipes have a limit together."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, size)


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


def mode_of(path: Path | str, status: os.stat_result) -> int:
    """For a copy on another host. Windows keeps no such mode, so there the content decides."""
    if sys.platform == "win32":
        with open(path, "rb") as file:
            runs = status.st_mode & stat.S_IXUSR or file.read(4).startswith(_PROGRAM_STARTS)
        return 0o755 if runs else 0o644
    return status.st_mode & 0o777


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def remove(path: Path) -> None:
    """Delete a file, link or folder if it is there, also one that a job made read-only."""
    try:
        if not stat.S_ISDIR(path.lstat().st_mode) or _is_junction(path):
            path.unlink()
            return
        shutil.rmtree(path)
    except FileNotFoundError:
        return
    except PermissionError:
        if path.is_symlink() or not (path.is_dir() or sys.platform == "win32"):
            raise
        _make_writable(path)
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _is_junction(path: Path) -> bool:
    if sys.platform == "win32":
        return path.lstat().st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return False


def _make_writable(top: Path) -> None:
    top.chmod(stat.S_IRWXU)
    for folder, folders, files in os.walk(top):
        # Windows refuses to delete a read-only file; elsewhere only its folder's mode counts.
        for name in folders + files if sys.platform == "win32" else folders:
            if not (path := Path(folder, name)).is_symlink():
                path.chmod(stat.S_IRWXU)
