"""The command line that has a shell run a step's text."""

import shlex
import sys
from pathlib import Path, PureWindowsPath

from rigci.flows.errors import InputError
from rigci.workers.process import system

_POSIX = {
    "bash": ("bash", "--noprofile", "--norc", "-eo", "pipefail"),
    "sh": ("sh", "-e"),
}

_INLINE_CHARACTERS = 0 if sys.platform == "win32" else 30_000
"""Git's bash would take the quotes and backslashes of a Windows command line in its own way."""

_POWERSHELL = """$ErrorActionPreference = 'Stop'
{}
if (Test-Path -LiteralPath variable:\\LASTEXITCODE) {{ exit $LASTEXITCODE }}
"""

_IN_UTF_8 = "@chcp 65001 >nul\n@cmd /D /C exit 0\n"
"""Most of cmd's own commands would leave a failure of `chcp` as the script's status."""

_SUFFIXES = {"python": ".py", "pwsh": ".ps1", "powershell": ".ps1", "cmd": ".cmd"}
"""These refuse a script with another."""


def shell_argv(shell: str | None, command: str, scratch: Path) -> list[str]:
    """`shell` is a known name, or a command line in which `{0}` stands for a script file."""
    shell = shell or system.DEFAULT_SHELL
    if shell in _POSIX:
        # Without a file, the shell's own messages name no path that differs from slot to slot.
        if len(command) <= _INLINE_CHARACTERS:
            return [*_POSIX[shell], "-c", "--", command]
        return [*_POSIX[shell], _script(shell, command, scratch).as_posix()]
    if shell in ("pwsh", "powershell"):
        file = _script(shell, _POWERSHELL.format(command), scratch)
        # A desktop Windows allows no scripts by default.
        options = ("-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass")
        return [shell, *options, "-File", str(file)]
    if shell == "cmd":
        file = _script(shell, f"@echo off\n{command}", scratch)
        return ["cmd", "/D", "/E:ON", "/V:OFF", "/C", "call", str(file)]
    words = _split(shell if "{0}" in shell else shell + " {0}")
    file = _script(PureWindowsPath(words[0]).name.lower(), command, scratch)
    return [word.replace("{0}", str(file)) for word in words]


def _split(shell: str) -> list[str]:
    words = shlex.shlex(shell, posix=True)
    words.whitespace_split, words.commenters = True, ""
    words.escape = "" if sys.platform == "win32" else words.escape
    try:
        return list(words)
    except ValueError as error:
        raise InputError(f"`shell: {shell}` cannot be split into words: {error}") from error


def _script(program: str, text: str, scratch: Path) -> Path:
    suffix = next((_SUFFIXES[name] for name in _SUFFIXES if program.startswith(name)), "")
    # Unless told, cmd and Windows PowerShell read a script in the host's own code page.
    if suffix == ".cmd":
        text = (text if text.isascii() else _IN_UTF_8 + text).replace("\n", "\r\n")
    file = scratch / f"step{suffix}"
    system.write_anew(file, text.encode("utf-8-sig" if suffix == ".ps1" else "utf-8"))
    return file
