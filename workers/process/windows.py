"""Windows' rules for programs, variables and file names. They are plain, so any host tests them."""

import errno
import os
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

CRASHES = {
    0x80000003: "breakpoint",
    0xC0000005: "access violation",
    0xC000001D: "illegal instruction",
    0xC000007B: "a DLL is for another processor",
    0xC0000094: "division by zero",
    0xC00000FD: "stack overflow",
    0xC0000135: "a DLL was not found",
    0xC0000139: "a DLL lacks a function",
    0xC0000374: "heap corruption",
    0xC0000409: "abort, or a stack overrun",
    0xE06D7363: "uncaught C++ exception",
}
"""By exit status, which is all that Windows tells of a crash."""

SHORTAGES = (4, 8, 14, 1450, 1455)
"""The errors of a host that is out of handles or memory, which are not the program's fault."""

_SUFFIXES = (".exe", ".com", ".cmd", ".bat")
_OF_WSL = ("system32", "windowsapps")
_BAD_NAME = re.compile(
    r'[<>:"|?*\\]|[. ](?=/|$)|(?<![^/])(?:con|prn|aux|nul|com[1-9]|lpt[1-9])(?![^./])', re.I
)


def find_program(name: str, search_path: str, cwd: Path | str | None) -> str:
    """Windows itself would look beside Python, in System32, and on the worker's own PATH."""
    folders = [Path(one.strip('"')) for one in search_path.split(";") if one]
    if name in ("bash", "sh"):
        # Git puts only its `cmd` folder on PATH, and the `bash` that Windows has starts Linux.
        of_git = [one.parent / "bin" for one in folders if os.path.isfile(one / "git.exe")]
        folders = [one for one in (*folders, *of_git) if one.name.lower() not in _OF_WSL]
    if has_folder := PureWindowsPath(name).name != name:
        folders = [Path()]
    endings = ("",) if name.lower().endswith(_SUFFIXES) else (*_SUFFIXES, *[""] * has_folder)
    for file in (Path(cwd or "", folder, name + end) for folder in folders for end in endings):
        # A program from the Store is a link that only Windows' own loader can follow.
        if os.path.lexists(file) and not os.path.isdir(file):
            return str(file.absolute())
    why = os.strerror(errno.ENOENT) if has_folder else "it is not on PATH"
    remedy = "; install Git for Windows" if name in ("bash", "sh") else ""
    raise FileNotFoundError(errno.ENOENT, why + remedy, name)


def environment(variables: Mapping[str, str], mark: int) -> dict[str, str]:
    """`Path` replaces `PATH`. MSVC's servers end with a command, so no other may share them."""
    own = {"_MSPDBSRV_ENDPOINT_": f"rigci-{mark}", "MSBUILDDISABLENODEREUSE": "1"}
    spellings: dict[str, str] = {}
    return {
        spellings.setdefault(name.upper(), name): value
        for name, value in (*own.items(), *variables.items())
    }


def is_file_name(path: str) -> bool:
    """Some that Windows takes mean a device, or a hidden part of another file."""
    return not _BAD_NAME.search(path)
