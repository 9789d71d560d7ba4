"""Who gets which entry of a keyed cache, and which entries are kept."""

import secrets
from contextlib import closing

import pytest

from rigci.flows.errors import InputError
from rigci.flows.wire.caches import CacheRequest
from rigci.orchestrator.lab.keyed import Shelves
from rigci.orchestrator.model.records import Origin, Purpose
from rigci.orchestrator.operations.retention import sweep
from rigci.orchestrator.runs import create
from rigci.orchestrator.store import attempts, caches
from tests.orchestrator.harness import Rig

FLOW = """
jobs:
  a:
    cache: {paths: out, key: from-the-worker}
    steps: [{run: x}]
"""


def visit(rig, commit, key, save=0, platform="linux", **origin):
    """The key that a job is given. It then keeps an archive of `save` bytes."""
    rig.farm.mirror("project").fetch()
    origin = Origin(
        **{"repo": "project", "commit": commit, "actor": "a", "branch": "main"} | origin
    )
    run = create.start_run(rig.farm, origin, "ci")
    if origin.fork:
        create.approve_run(rig.farm, run, "maintainer")
    rig.settle()
    assignment = rig.claim()
    with rig.farm.read() as db:
        request = CacheRequest(index=0, keys=(f"cc-{key}", "cc-x", "cc-"), platform=platform)
        shelves = Shelves(rig.farm, db, attempts.find(db, assignment.attempt), request)
    found = shelves.find().key
    if save:
        shelves.save(rig.upload(assignment, "cache", secrets.token_bytes(save)))
    rig.finish(assignment)
    return found


def test_who_starts_from_what(any_rig):
    rig = any_rig
    rig.duties.clear()  # Triage would cancel the experiments, since no job has asked for them.
    rig.worker("host", forks=True)
    base = rig.repo.commit({".rigci/ci.yml": FLOW})
    tip = rig.repo.commit({"a": "1"})
    assert visit(rig, base, "old", save=9) is None
    assert visit(rig, tip, "new", save=9) == "cc-old"
    assert visit(rig, tip, "old") == "cc-old"
    assert visit(rig, tip, "old", platform="macos") is None
    for other in ({"pr": 1}, {"branch": "topic"}):
        assert visit(rig, tip, "x1", save=9, **other) == "cc-new"
        assert visit(rig, tip, "x2", **other) == "cc-x1"
    assert visit(rig, tip, "x1", save=9, pr=2, fork=True) is None  # The repository is private.
    assert visit(rig, tip, "x1") == "cc-new"
    # The base does not get what a later commit has built, even under its very key.
    assert visit(rig, base, "new", purpose=Purpose.EXPERIMENT) == "cc-old"
    with pytest.raises(InputError, match="an experiment keeps no cache"):
        visit(rig, base, "new", save=9, purpose=Purpose.EXPERIMENT)


def test_what_is_kept(tmp_path):
    with closing(Rig(tmp_path, limits={"caches": "100B"})) as rig:

        def kept():
            with rig.farm.read() as db:
                entries = caches.search(db)
            assert len(list(rig.farm.blobs.folder.glob("??/*"))) == len(entries)
            return [entry.key for entry in entries]

        rig.worker("host")
        tip = rig.repo.commit({".rigci/ci.yml": FLOW})
        visit(rig, tip, "a", save=40)
        visit(rig, tip, "p", save=50, pr=1)
        visit(rig, tip, "q", save=70, pr=1)
        assert kept() == ["cc-p", "cc-a"]
        visit(rig, tip, "b", save=40)
        visit(rig, tip, "c", save=40)
        assert kept() == ["cc-b", "cc-c"]
        rig.live_through(8)
        assert (sweep(rig.farm, 60)["caches"], kept()) == (2, [])
