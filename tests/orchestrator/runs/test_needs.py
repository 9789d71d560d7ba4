"""Which of the needed jobs' artifacts a job gets, and where."""

import pytest

from rigci.flows.errors import InputError
from rigci.flows.loader import load_flow
from tests.orchestrator.harness import passed

FLOW = """
jobs:
  build: {matrix: {soc: [A, B/1]}, steps: [{run: x}], artifacts: out}
  pack: {needs: NEEDS, steps: [{run: x}]}
"""


@pytest.mark.parametrize(
    ("needs", "files"),
    [
        ("{job: build, artifacts: false}", {}),
        ("{job: build, artifacts: ['**', '!**/*.so']}", {"out/doc": 4}),
        (
            "[{job: build, artifacts: out/lib, into: ./dist/, separate: true}]",
            {"dist/build-A/out/lib/a.so": 1, "dist/build-B-1/out/lib/a.so": 3},
        ),
        (
            "[build (A), {job: build (B/1), artifacts: out/*/*.so, into: b}]",
            {"b/out/lib/a.so": 3, "out/doc": 4, "out/lib/a.so": 1},
        ),
    ],
)
def test_a_job_takes_what_it_names(rig, needs, files):
    def make(assignment):
        soc = assignment.spec.job.matrix.get("soc", "").encode()
        made = {"out/lib/a.so": soc, "out/doc": b"same"} if soc else {}
        return passed(artifacts=[rig.upload(assignment, *one) for one in made.items()])

    rig.repo.commit({".rigci/ci.yml": FLOW.replace("NEEDS", needs)})
    rig.worker("host")
    rig.trigger()
    *_, pack = rig.play(make)
    assert pack.spec.job.name == "pack"
    assert {file.path: file.size for file in pack.spec.artifacts} == files


@pytest.mark.parametrize(
    ("needs", "words"),
    [
        ("{job: biuld}", "did you mean"),
        ("{job: build, into: ../up}", "leads out"),
        ("{job: build, into: .git/hooks}", "not a plain folder"),
        ("{artifacts: out}", "job"),
    ],
)
def test_lint_refuses(needs, words):
    with pytest.raises(InputError, match=words):
        load_flow(FLOW.replace("NEEDS", needs).encode(), "ci.yml")
