"""A worker attaches only content that it has sent, or that its job was given."""

import hashlib

import pytest

from rigci.flows.wire.spec import Artifact
from tests.orchestrator.api.served import BLOB, DIGEST, served
from tests.orchestrator.harness import passed

WHOLE = Artifact(path="out", sha256=DIGEST, size=len(BLOB))
PART = Artifact(path="b", sha256=hashlib.sha256(b"b").hexdigest(), size=1, bundle=DIGEST)


@pytest.fixture
def api(tmp_path):
    with served(tmp_path) as api:
        api.add_token("other", "worker")
        api.rig.worker("worker", draining=True)
        api.rig.worker("other")
        yield api


def ask(api, attempt, method, route, body):
    return api.ask("other", method, f"/api/v1/worker/attempts/{attempt.attempt}/{route}", body)


def finish(api, attempt, file):
    return ask(api, attempt, "POST", "finish", passed(artifacts=[file]).model_dump(mode="json"))


@pytest.mark.parametrize("file", [WHOLE, PART], ids=["whole", "from a bundle"])
def test_knowing_a_digest_is_not_enough(api, file):
    api.rig.trigger()
    build = api.rig.claim("build")
    assert ask(api, build, "POST", "blobs", {"digests": [DIGEST]}).json()["missing"] == {DIGEST: 0}
    assert "has not been uploaded" in finish(api, build, file).text
    under_that_name = f"blobs/{DIGEST}?offset=0&size={len(BLOB)}"
    assert ask(api, build, "PUT", under_that_name, BLOB.upper()).ok
    assert "has not been uploaded" in finish(api, build, file).text
    assert ask(api, build, "PUT", under_that_name, BLOB).ok
    assert finish(api, build, file).ok


def test_what_a_job_was_given_need_not_be_sent(api):
    rig = api.rig
    rig.worker("worker", draining=False)
    rig.worker("other", draining=True)
    rig.trigger()
    build = rig.claim("build")
    rig.worker("worker", draining=True)
    rig.worker("other", draining=False)
    rig.finish(build, passed(artifacts=[WHOLE]))
    test = rig.claim("test")
    assert ask(api, test, "POST", "blobs", {"digests": [DIGEST]}).json()["missing"] == {}
    assert finish(api, test, WHOLE).ok
