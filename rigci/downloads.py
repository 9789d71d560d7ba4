"""Where a run's artifacts go on this machine, and writing them safely."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from rigci.flows.errors import RigciError
from rigci.flows.paths import is_below


def destinations(artifacts: Sequence[Mapping[str, Any]], out: Path) -> list[Path]:
    """Each artifact's own path under `out`; if two jobs' files clash, a folder for each job."""
    for artifact in artifacts:
        if not is_below(artifact["path"]):
            raise RigciError(f"refused the artifact {artifact['path']!r}: it leads out of {out}")
    folders = _job_folders(artifacts) if _clash(artifacts) else {}
    files = [out / folders.get(item["job"], "") / item["path"] for item in artifacts]
    for file in files:
        if not file.parent.resolve().is_relative_to(out.resolve()):
            raise RigciError(f"refused to write {file}: a link on the way leads out of {out}")
    return files


def save(chunks: Iterable[bytes], file: Path, sha256: str, mode: int) -> None:
    """Replace `file` in one step, so that a cut or spoilt download leaves nothing behind."""
    file.parent.mkdir(parents=True, exist_ok=True)
    handle, partial = tempfile.mkstemp(dir=file.parent, prefix=".rigci-")
    try:
        digest = hashlib.sha256()
        with open(handle, "wb") as stream:
            for chunk in chunks:
                digest.update(chunk)
                stream.write(chunk)
        if digest.hexdigest() != sha256:
            raise RigciError(f"{file} arrived with the wrong hash, so it was not kept; try again")
        if file.is_dir() and not file.is_symlink():
            raise RigciError(f"cannot write {file}: a folder has that name")
        os.chmod(partial, mode & 0o777)
        os.replace(partial, file)
    finally:
        Path(partial).unlink(missing_ok=True)


def _clash(artifacts: Sequence[Mapping[str, Any]]) -> bool:
    """Whether one path has two contents, or is both a file and a folder. Case may not count."""
    seen: dict[PurePosixPath, tuple[str, int]] = {}
    for artifact in artifacts:
        content = (artifact["sha256"], artifact["mode"])
        if seen.setdefault(PurePosixPath(artifact["path"].casefold()), content) != content:
            return True
    return any(parent in seen for path in seen for parent in path.parents)


def _job_folders(artifacts: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """`build (SM8650)` becomes `build-SM8650`."""
    folders: dict[str, str] = {}
    for artifact in artifacts:
        if artifact["job"] not in folders:
            name = re.sub(r"[^\w.+]+", "-", artifact["job"]).strip("-.") or "job"
            while name.casefold() in map(str.casefold, folders.values()):
                name = f"{name}-{artifact['job_id']}"
            folders[artifact["job"]] = name
    return folders
