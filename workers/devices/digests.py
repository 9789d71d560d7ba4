"""The SHA-256 of files on the host, computed once for as long as a file is untouched."""

import hashlib
from pathlib import Path

_MOST = 20_000
_known: dict[tuple[int, ...], str] = {}


def digest(path: Path) -> str:
    key = _key(path)
    if known := _known.get(key):
        return known
    value = compute(path)
    _keep(key, value)
    return value


def remember(path: Path, sha256: str) -> None:
    """Note the hash of a file that was just verified and is in its final place and mode."""
    _keep(_key(path), sha256)


def compute(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _key(path: Path) -> tuple[int, ...]:
    # A program can set a file's modification time, but not its change time.
    status = path.stat()
    return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _keep(key: tuple[int, ...], value: str) -> None:
    if len(_known) >= _MOST:
        _known.clear()
    # A file system that counts whole seconds would hide a change within the same one.
    if key[-1] % 10**9:
        _known[key] = value
