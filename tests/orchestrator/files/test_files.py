import hashlib
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigci.orchestrator.files import logs
from rigci.orchestrator.files.blobs import FolderBlobs, Upload
from rigci.orchestrator.files.uploads import GapError


@given(st.lists(st.tuples(st.text("ab\n", max_size=30), st.integers(0, 9)), max_size=8))
def test_a_log_finds_its_lines_however_its_pieces_overlapped(pieces):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(logs, "_BLOCK", 8):
        log, whole = logs.LogFile(Path(folder), 1), b""
        for text, overlap in pieces:
            offset, whole = max(0, len(whole) - overlap), whole + text.encode()
            assert log.append(offset, whole[offset:]) == len(whole)
        assert (log.read(0, 999), log.read(2**53, 1)) == (whole, b"")
        starts = [0, *(n + 1 for n, byte in enumerate(whole) if byte == ord("\n"))]
        assert [log.offset_of(n + 1) for n in range(len(starts) + 1)] == [*starts, len(whole)]
        assert [log.line_at(start) for start in starts] == list(range(1, len(starts) + 1))


def test_an_upload_resumes_and_is_stored_under_the_digest_of_what_arrived(tmp_path):
    blobs, digest = FolderBlobs(tmp_path), hashlib.sha256(b"abcdef").hexdigest()

    def send(offset, data, *, last=False):
        with Upload(blobs, 1, digest, offset) as upload:
            upload.write(data)
            return upload.complete("w") if last else None

    assert send(0, b"abcdeX", last=True) == hashlib.sha256(b"abcdeX").hexdigest()
    send(0, b"abc")
    with pytest.raises(GapError):
        send(4, b"ef")
    assert (blobs.keep([digest]), blobs.received(1, digest)) == ({}, 3)
    assert send(2, b"cdef", last=True) == digest
    assert blobs.path(digest).read_bytes() == b"abcdef"


def test_a_disk_that_fails_during_an_upload_stores_no_blob(tmp_path, monkeypatch):
    monkeypatch.setattr("rigci.orchestrator.files.blobs._FLUSH_BYTES", 2)
    monkeypatch.setattr("os.fsync", mock.Mock(side_effect=[OSError("once"), *[None] * 9]))
    with Upload(FolderBlobs(tmp_path), 1, "name", 0) as upload:
        upload.write(b"abc")
        with pytest.raises(OSError, match="once"):
            upload.complete("w")
    assert not list(tmp_path.glob("??/*"))


def test_a_late_copy_of_an_upload_spoils_no_blob(tmp_path):
    blobs = FolderBlobs(tmp_path)
    with Upload(blobs, 1, "name", 0) as first, Upload(blobs, 1, "name", 0) as second:
        for upload in (first, second):
            upload.write(b"abc")
            with pytest.raises(GapError):
                upload.complete("w")
    assert not list(tmp_path.glob("??/*"))
