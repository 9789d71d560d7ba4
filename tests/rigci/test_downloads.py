import hashlib
from pathlib import Path

import pytest

from rigci.downloads import destinations, save
from rigci.flows.errors import RigciError


def artifact(path, job="build", content="a", job_id=1):
    return {"path": path, "job": job, "job_id": job_id, "sha256": content, "mode": 0o644}


def places(*artifacts):
    return [file.as_posix() for file in destinations(artifacts, Path("out"))]


def test_files_keep_their_paths_unless_they_clash():
    assert places(artifact("a/b"), artifact("a/b", "test")) == ["out/a/b", "out/a/b"]
    assert places(artifact("a"), artifact("A", "test", "b")) == ["out/build/a", "out/test/A"]
    assert places(artifact("a"), artifact("a/b", "test")) == ["out/build/a", "out/test/a/b"]


def test_every_job_gets_a_folder_of_its_own():
    jobs = ["b (x, y)", "b (x/y)", "../.."]
    found = places(*(artifact("f", job, job, number) for number, job in enumerate(jobs)))
    assert found == ["out/b-x-y/f", "out/b-x-y-1/f", "out/job/f"]


@pytest.mark.parametrize("path", ["/etc/x", "../x", "a/../../x", "..\\x", "C:\\x", "", "."])
def test_a_path_that_leads_out_is_refused(path):
    with pytest.raises(RigciError, match="leads out"):
        places(artifact(path))


def test_a_link_is_never_written_through(tmp_path):
    out, other = tmp_path / "out", tmp_path / "other"
    out.mkdir()
    other.write_text("mine")
    (out / "folder").symlink_to(tmp_path)
    (out / "file").symlink_to(other)

    with pytest.raises(RigciError, match="leads out"):
        destinations([artifact("folder/other")], out)
    save([b"new"], out / "file", hashlib.sha256(b"new").hexdigest(), 0o4755)

    assert other.read_text() == "mine"
    assert (out / "file").lstat().st_mode == 0o100755


def test_a_spoilt_download_changes_nothing(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(RigciError, match="wrong hash"):
        save([b"ne"], tmp_path / "file", hashlib.sha256(b"new").hexdigest(), 0o644)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
