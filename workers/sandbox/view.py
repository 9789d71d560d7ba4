"""Which of the host's files a job sees, and bubblewrap's options for that."""

import contextlib
import functools
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

INIT = Path(__file__).resolve().with_name("init.pl")
SSH_SETTINGS = Path("/etc/ssh/ssh_config.d")

_SYSTEM = ("/usr", "/etc", "/sys", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# Each of these starts any program outside the sandbox for whoever can connect to it.
_SERVICES = ("docker.sock", "podman", "containerd", "bus", "systemd/private")


@dataclass(frozen=True, kw_only=True)
class View:
    whole_host: bool = False
    """Otherwise only the system's folders are there, and they cannot be written."""
    hidden: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    stand_ins: tuple[tuple[Path, Path], ...] = ()
    """Files, each with the place at which it is shown."""

    def plus(self, more: "View") -> Self:
        return replace(
            self,
            hidden=self.hidden + more.hidden,
            readable=self.readable + more.readable,
            writable=self.writable + more.writable,
            stand_ins=self.stand_ins + more.stand_ins,
        )

    def arguments(self) -> list[str]:
        """A path's rule is that of the nearest path above it that has one."""
        rules: list[tuple[Path, tuple[str | Path, ...]]] = []
        shown = [*self.readable]
        if self.whole_host:
            start = ["--dev-bind", "/", "/", "--proc", "/proc"]
            shown += [path for path in python_folders() if _is_under(path, self.hidden)]
        else:
            start = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"]
            for name in _SYSTEM:
                if os.path.islink(name):
                    start += ["--symlink", os.readlink(name), name]
                else:
                    start += ["--ro-bind-try", name, name]
            shown += python_folders()
            shown = [path for path in shown if not _is_under(path, _SYSTEM)]
        rules += [(path, ("--ro-bind-try", path)) for path in dict.fromkeys(shown)]
        real = {folder: os.path.realpath(folder) for folder in (*shown, *self.writable)}
        for path in filter(os.path.exists, self.hidden):
            cover = ("--tmpfs",) if os.path.isdir(path) else ("--ro-bind", os.devnull)
            rules += [(place, cover) for place in self._places(path, real)]
        rules += [(path, ("--bind-try", path)) for path in self.writable]
        rules += [(place, ("--ro-bind", file)) for file, place in self.stand_ins]
        rules.sort(key=lambda rule: len(rule[0].parts))
        end = [] if self.whole_host else ["--remount-ro", "/"]
        return [*start, *(str(word) for path, rule in rules for word in (*rule, path)), *end]

    def _places(self, path: Path, shown: Mapping[Path, str]) -> set[Path]:
        """Where a hidden path would show, also under a folder that is shown by a link's name."""
        visible = self.whole_host or _is_under(path, _SYSTEM)
        places = {path} if visible and not _is_under(path.parent, self.hidden) else set()
        for folder, real in shown.items():
            if _is_under(path, [real]):
                places.add(folder / path.relative_to(real))
        return places


def _is_under(path: Path, folders: Iterable[Path | str]) -> bool:
    # As text, since this runs for every job and `is_relative_to` is many times slower.
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in folders))


@functools.cache
def python_folders() -> list[Path]:
    """What RIGCI_PYTHON names, and the script of process 1."""
    program = Path(sys.executable)
    base = program.parent / os.readlink(program) if program.is_symlink() else program
    folders = {Path(sys.prefix), Path(sys.base_prefix), Path(os.path.normpath(base.parent)), INIT}
    return sorted(one for one in folders if not _is_under(one, folders - {one}))


def service_sockets() -> list[Path]:
    folders = {"/run", "/var/run", f"/run/user/{os.getuid()}", os.environ.get("XDG_RUNTIME_DIR")}
    return [Path(folder, name) for folder in folders if folder for name in _SERVICES]


def ssh_settings(folder: Path) -> Iterator[tuple[Path, Path]]:
    """Copies in `folder`. In a sandbox root's files are nobody's, and ssh refuses to read those."""
    for file in SSH_SETTINGS.glob("*"):
        with contextlib.suppress(OSError):
            if file.stat().st_uid != os.getuid():
                (copy := folder / f"ssh-{file.name}").write_bytes(file.read_bytes())
                copy.chmod(0o600)
                yield copy, file.resolve()


def private_settings() -> Iterator[Path]:
    """What the worker's user can read under /etc, and others cannot."""
    for folder, folders, files in os.walk("/etc"):
        for name in [*folders, *files]:
            path = Path(folder, name)
            with contextlib.suppress(OSError):
                if not path.lstat().st_mode & stat.S_IROTH and os.access(path, os.R_OK):
                    yield path


def tool_folders(variables: Mapping[str, str]) -> list[Path]:
    """The SDKs and programs that a fork's variables name."""
    named = [Path(value) for name, value in variables.items() if name not in ("PATH", "HOME")]
    for folder in map(Path, variables.get("PATH", "").split(os.pathsep)):
        if os.path.exists(settings := folder.parent / "pyvenv.cfg"):
            # Its programs need the whole environment, and the Python that it was made from.
            named += [settings.parent, (folder / "python").resolve().parent.parent]
        elif folder.name == "shims" or os.path.exists(folder.parent / "conda-meta"):
            named.append(folder.parent)
        else:
            named.append(folder)
    never = (Path.home().resolve(), Path("/tmp"), Path("/run"), Path("/var"))
    return [
        Path(os.path.normpath(path))
        for path in named
        if path.is_absolute() and (os.path.isdir(path) or os.path.isfile(path))
        if not any(other.is_relative_to(path.resolve()) for other in never)
        if not _is_under(path.resolve(), ("/proc", "/dev", "/run"))
    ]
