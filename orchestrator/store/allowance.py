"""How much an attempt has asked to upload, counted in files so that all servers agree."""

from pathlib import Path

from filelock import FileLock

FILES = 10_000


def reserve(uploads: Path, name: str, size: int, limit: int) -> bool:
    """Whether the blob fits beside the attempt's others. Asking again for one costs nothing."""
    uploads.mkdir(parents=True, exist_ok=True)
    own, totals = uploads / f"{name}.size", uploads / "totals"
    with FileLock(uploads / "totals.lock", poll_interval=0.001):
        before = next(iter(_numbers(own)), None)
        if before is not None and size <= before:
            return True
        files, total = _numbers(totals) or [0, 0]
        files, total = files + (before is None), total + size - (before or 0)
        if files > FILES or total > limit:
            return False
        # In this order, a crash between the two never counts a blob twice.
        _store(own, size)
        _store(totals, files, total)
    return True


def _numbers(file: Path) -> list[int]:
    """A power cut may have left it empty."""
    return [int(word) for word in file.read_text().split()] if file.exists() else []


def _store(file: Path, *numbers: int) -> None:
    draft = file.with_suffix(".new")
    draft.write_text(" ".join(map(str, numbers)))
    draft.replace(file)
