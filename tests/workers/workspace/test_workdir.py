import os
import time

import pytest

from rigci.flows.wire.spec import Trust
from rigci.workers.config import Keep
from rigci.workers.workspace.workdir import Workdir, ages_of, sweep
from tests.workers.bench import assignment

DAY = 86400


@pytest.mark.parametrize(("name", "folder"), [("q é", "q é"), ("a/%b", "a%2F%25b"), ("..", "%..")])
def test_a_workspace_is_named_after_its_repository(tmp_path, name, folder):
    with Workdir(tmp_path).slot(assignment().model_copy(update={"folder": name})) as slot:
        assert slot.workspace.name == folder


@pytest.fixture
def workdir(tmp_path):
    workdir = Workdir(tmp_path)
    for trust in (Trust(), Trust(pull=1)):
        with workdir.slot(assignment(trust=trust)) as slot:
            slot.prepare(checkout=False)
            (slot.cache / "file").write_bytes(bytes(100))
    return workdir


def areas(workdir):
    return sorted(area.name for area in workdir.repos.glob("*/*"))


@pytest.mark.parametrize(("days", "kept"), [(1, ["branch", "pull-1"]), (4, ["branch"]), (31, [])])
def test_unused_areas_go(workdir, days, kept):
    for hour in range(days * 24):
        ages_of(workdir, time.time() + hour * 3600)
    sweep(workdir, Keep(), 0, time.time() + days * DAY)
    assert areas(workdir) == kept
    assert not list(workdir.path.glob(".rigci-trash-*"))


@pytest.mark.parametrize("days", [400, -400])
def test_a_wrong_clock_costs_no_area(workdir, days):
    now, wrong = time.time(), time.time() + days * DAY
    for hour in range(12):
        sweep(workdir, Keep(), 0, wrong + hour * 3600)
    os.utime(next(workdir.repos.glob("*/branch")), (wrong, wrong))
    sweep(workdir, Keep(), 0, now + DAY)
    assert areas(workdir) == ["branch", "pull-1"]
    for day in range(2, 20):
        sweep(workdir, Keep(), 0, now + day * DAY)
    assert areas(workdir) == ["branch"]


def test_an_area_in_use_stays(workdir):
    with Workdir(workdir.path).slot(assignment(trust=Trust(pull=1))):
        sweep(workdir, Keep(), 2**62, time.time() + 99 * DAY)
    assert areas(workdir) == ["pull-1"]


def test_a_full_disk_costs_pull_requests_first(workdir, monkeypatch):
    monkeypatch.setattr(workdir, "free_bytes", lambda: 1000 // len(areas(workdir)))
    sweep(workdir, Keep(), 600, time.time())
    assert areas(workdir) == ["branch"]


@pytest.mark.parametrize(("limit", "files"), [(100, 2), (99, 0)])
def test_a_cache_over_its_size_is_emptied(workdir, limit, files):
    sweep(workdir, Keep(cache_size=limit), 0, time.time())
    assert (len(list(workdir.repos.glob("*/*/cache/file"))), len(areas(workdir))) == (files, 2)


def test_two_workers_in_one_folder_never_share_a_slot(workdir):
    with workdir.slot(assignment()) as first, Workdir(workdir.path).slot(assignment()) as second:
        assert first.workspace != second.workspace
    with workdir.slot(assignment()) as again:
        assert again.workspace == first.workspace


def test_files_that_cannot_be_deleted_do_not_block_a_slot(workdir, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", path)

    with workdir.slot(assignment()) as slot:
        (slot.workspace / "of-root").touch()
        monkeypatch.setattr("shutil.rmtree", refuse)
        slot.prepare(checkout=False)
        assert list(slot.workspace.iterdir()) == []
        monkeypatch.undo()


@pytest.mark.parametrize("name", ["..", "../../x", "/etc"])
def test_a_name_cannot_lead_out_of_the_folder(workdir, name):
    with workdir.slot(assignment(spec={"repo": name}, folder=name)) as slot:
        assert len(slot.workspace.resolve().relative_to(workdir.repos).parts) == 5
