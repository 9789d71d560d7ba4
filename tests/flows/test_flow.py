import pytest

from rigci.flows.flow import Match, match_pull, match_push
from rigci.flows.loader import load_flow


def flow(on, job=""):
    return load_flow(f"on: {on}\njobs: {{a: {{{job} steps: [run: x]}}}}".encode(), "f.yml")


@pytest.mark.parametrize(
    ("on", "started"),
    [
        ("", []),
        ("pull_request", []),
        ("[push, pull_request]", ["main", "topic", "v1", "nightly"]),
        ("{push: }", ["main", "topic", "v1", "nightly"]),
        ("{push: {branches: main}}", ["main"]),
        ("{push: {branches-ignore: main}}", ["topic"]),
        ("{push: {tags: 'v*'}}", ["v1"]),
        ("{push: {branches: main, tags-ignore: 'v*'}}", ["main", "nightly"]),
        ("{push: {paths: 'src/**'}}", ["v1", "nightly"]),
    ],
)
def test_which_pushes_start_a_flow(on, started):
    refs = [("main", None), ("topic", None), (None, "v1"), (None, "nightly")]
    assert started == [
        branch or tag
        for branch, tag in refs
        if match_push(flow(on), branch=branch, tag=tag, changed=["README.md"])
    ]


def test_paths_pass_when_the_changes_are_unknown_but_not_when_there_are_none():
    filtered = flow("{push: {paths: 'src/**'}}")
    assert match_push(filtered, branch="main", tag=None, changed=None) == Match()
    assert match_push(filtered, branch="main", tag=None, changed=[]) is None


@pytest.mark.parametrize(
    ("filters", "labels", "expected"),
    [
        ("", [], Match()),
        ("{paths: 'src/**'}", [], Match(files=("src/a.c",))),
        ("{paths: 'lib/**'}", ["qnn"], None),
        ("{paths-ignore: '**.md'}", [], Match(files=("src/a.c",))),
        ("{paths-ignore: ['**.md', '**.c']}", [], None),
        ("{paths: 'lib/**', labels: qnn}", ["QNN"], Match(label="qnn")),
        ("{paths: 'src/**', labels: qnn}", [], Match(files=("src/a.c",))),
        ("{labels: qnn}", ["other"], None),
        ("{labels: qnn}", ["qnn"], Match(label="qnn")),
        ("{labels: qnn, branches: 'release/*'}", ["qnn"], None),
    ],
)
def test_what_starts_a_flow_for_a_pull_request(filters, labels, expected):
    loaded = flow(f"{{pull_request: {filters}}}")
    changed = ["README.md", "src/a.c"]
    assert match_pull(loaded, base_branch="main", labels=labels, changed=changed) == expected


def test_a_flow_without_a_job_for_the_event_does_not_start():
    loaded = flow("[push, pull_request]", "only: schedule,")
    assert match_push(loaded, branch="main", tag=None, changed=None) is None
    assert match_pull(loaded, base_branch="main", labels=[], changed=None) is None
