"""Who may use a reserved device."""

from contextlib import closing

import pytest

from rigci.flows.errors import ConflictError, NotAllowedError, NotFoundError, RigciError
from rigci.flows.wire.calls import Call
from rigci.flows.wire.protocol import PROTOCOL
from rigci.orchestrator.lab import calls
from rigci.orchestrator.model.records import Caller, Role
from rigci.orchestrator.store import lab
from tests.orchestrator.harness import Rig, phone, ran

FLOW = "jobs: {unit: {device: {soc: SM8650}, steps: [{test: check}]}}"


def test_the_holder_needs_the_held_jobs_repository_the_workers_and_an_idle_device(tmp_path):
    def admit(*repos):
        caller = Caller(name="tester", role=None, repos=dict.fromkeys(repos, Role.USER))
        with rig.farm.write() as db:
            return calls.admit(rig.farm, db, "p1", caller, Call(kind="shell"))

    with closing(Rig(tmp_path)) as rig:
        rig.repo.commit({".rigci/ci.yml": FLOW})
        rig.worker("w", phone("p1"))
        rig.trigger(hold=60)
        rig.play(lambda one: ran({"t": "failed"}).model_copy(update={"kept": one.hold}))
        first = admit("project").access
        assert admit("project").access == first
        with pytest.raises(NotAllowedError, match="not yours"):
            admit("other")

        rig.trigger(device="p1")
        with pytest.raises(ConflictError, match="a job is running"):
            admit("project")
        rig.play(lambda _: ran({"t": "passed"}))

        rig.worker("w", phone("p1"), protocol=1, capabilities=())
        with pytest.raises(RigciError, match="needs an upgrade"):
            admit("project")
        rig.worker("w", phone("p1"), protocol=PROTOCOL)
        with rig.farm.write() as db:
            lab.limit_worker(db, "", "w", ("other",))
        with pytest.raises(NotFoundError):
            admit("project")
