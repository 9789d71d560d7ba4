"""The form of a backup: a gzipped tar of a label, batches of rows, and the data folder's files."""

import gzip
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Literal

from pydantic import ValidationError

from flows.errors import InputError
from flows.wire.record import Record

LABEL = "rigci-backup.json"
FOLDERS = ("logs", "artifacts", "mirrors")
_LABEL_BYTES = 4096
_PART = r"[^./\\:\0][^/\\:\0]*"
MEMBER = re.compile(
    rf"""
    rows/\d+\.\w+\.json
    | logs/\d+/\d+\.(log|lines)
    | artifacts/[0-9a-f]{{2}}/[0-9a-f]{{64}}
    # Not a mirror's config or hooks, through which git runs programs.
    | mirrors/\w[\w.-]*\.git/(
        shallow | packed-refs | refs(/{_PART})+
        | objects/([0-9a-f]{{2}}/[0-9a-f]+ | pack/pack-[0-9a-f]+\.(pack|idx))
    )
    """,
    re.VERBOSE,
)
"""Every name that may follow the label. None can lead out of the data folder."""


class Label(Record):
    format: Literal[1]
    version: str
    revision: str
    """Of the database's schema."""
    created: datetime


class Contents(Record):
    created: datetime
    runs: int
    files: int


@contextmanager
def reading(file: Path) -> Iterator[tuple[Label, Iterator[tuple[str, IO[bytes]]]]]:
    """The label and the members. Going through all of them checks that the file is whole."""
    try:
        stream = gzip.open(file)  # noqa: SIM115 - only opening it may fail in this way
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    problem = "is not a rigci backup"
    try:
        with stream, tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as tar:
            first = tar.next()
            if not (first and first.name == LABEL and first.isfile()):
                raise InputError(f"{file} {problem}")
            problem = "is damaged, or was made by a newer rigci"
            label = Label.model_validate_json(_content(tar, first).read(_LABEL_BYTES))
            problem = "is cut short or damaged"
            yield label, _members(file, tar, stream)
    except EOFError:
        raise InputError(f"{file} is cut short") from None
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, ValidationError):
        raise InputError(f"{file} {problem}") from None


def _members(
    file: Path, tar: tarfile.TarFile, stream: gzip.GzipFile
) -> Iterator[tuple[str, IO[bytes]]]:
    while member := tar.next():
        if not (member.isfile() and MEMBER.fullmatch(member.name)):
            raise InputError(f"{file} holds {member.name!r}, which has no place in a backup")
        yield member.name, _content(tar, member)
    # gzip's checksum comes after the tar's end.
    while stream.read(1 << 20):
        pass


def _content(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    content = tar.extractfile(member)
    assert content is not None
    return content
