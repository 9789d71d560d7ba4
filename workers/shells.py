"""Turning a step's command and `shell` into a program and its arguments."""

import shlex
from pathlib import Path

from flows.errors import InputError
from workers import system

_INLINE = {
    "bash": ("bash", "--noprofile", "--norc", "-eo", "pipefail"),
    "sh": ("sh", "-e"),
}
_INLINE_CHARACTERS = 30_000
_POWERSHELL = """$ErrorActionPreference = 'Stop'
{}
if (Test-Path -LiteralPath variable:\\LASTEXITCODE) {{ exit $LASTEXITCODE }}
"""


def shell_argv(shell: str | None, command: str, scratch: Path) -> list[str]:
    """`shell` is a known name, or a command line in which `{0}` stands for a script file."""
    shell = shell or system.DEFAULT_SHELL

    def script(suffix: str = "", text: str = command) -> str:
        file = scratch / f"step{suffix}"
        system.remove(file)
        file.write_text(text, encoding="utf-8")
        return str(file)

    if shell in _INLINE:
        # Without a file, the shell's own messages name no path that differs from slot to slot.
        if len(command) <= _INLINE_CHARACTERS:
            return [*_INLINE[shell], "-c", "--", command]
        return [*_INLINE[shell], script()]
    if shell in ("pwsh", "powershell"):
        file = script(".ps1", _POWERSHELL.format(command))
        return [shell, "-NoProfile", "-NonInteractive", "-File", file]
    if shell == "cmd":
        return ["cmd", "/D", "/E:ON", "/V:OFF", "/C", "call", script(".cmd")]
    try:
        words = shlex.split(shell if "{0}" in shell else shell + " {0}")
    except ValueError as error:
        raise InputError(f"`shell: {shell}` cannot be split into words: {error}") from error
    file = script(".py" if words[0].startswith("python") else "")
    return [word.replace("{0}", file) for word in words]
