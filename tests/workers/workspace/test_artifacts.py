"""Artifacts, logs and results on their way between a worker and the server."""

import http.client
import re
import threading
import uuid

import pytest
import requests

from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.wire.spec import Artifact
from rigci.flows.wire.transport import UnreachableError
from rigci.orchestrator.files.blobs import Upload
from rigci.orchestrator.lab import attempts
from rigci.orchestrator.model.records import Role
from rigci.workers.workspace.artifacts import ArtifactTransfers
from tests.waiting import until
from tests.workers.bench import assignment
from tests.workers.pair import Pair

MEGABYTES = 12


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    limits = {"log": "20MB", "artifacts": "20MB"}
    with Pair(tmp_path_factory.mktemp("pair"), limits=limits) as pair:
        pair.worker(slots=2)
        yield pair


def hand_over(pair, make, artifacts, use):
    jobs = {
        "make": {"steps": [make], "artifacts": artifacts},
        "use": {"steps": [use], "needs": "make", "checkout": False},
    }
    return pair.run(jobs)["jobs"]


def test_a_job_that_does_nothing_costs_two_requests(pair, monkeypatch):
    monkeypatch.setattr("rigci.workers.agent.spool._INTERVAL", 60)
    pair.proxy.requests.clear()
    assert pair.output("echo é", checkout=False) == ["é"]
    routes = [line.rpartition("/")[2] for line in pair.proxy.requests if "/attempts/" in line]
    assert routes == ["claim", "finish"]


def test_artifacts_keep_their_paths_and_modes(pair):
    outside = pair.folder / "bazel-output"
    make = f"""
        mkdir -p out/deep {outside}; ln -s {outside} bazel-bin; echo tool > bazel-bin/tool
        touch out/empty 'out/deep/a b é' out/skip.tmp; ln -s empty out/link
        chmod 755 bazel-bin/tool; chmod 400 out/empty; chmod 644 out/deep/*
    """
    globs = ["out", "!**/*.tmp", "bazel-bin/*", "nothing/*"]
    made, used = hand_over(pair, make, globs, "find . ! -type d -printf '%y %m %s %P\\n' | sort")
    assert pair.printed(made) == ["rigci: no file matches the artifacts glob nothing/*"]
    assert pair.printed(used) == [
        "f 400 0 out/empty",
        "f 400 0 out/link",
        "f 644 0 out/deep/a b é",
        "f 755 5 bazel-bin/tool",
    ]


@pytest.mark.parametrize("ending", ["false", "sleep 600"])
def test_artifacts_are_kept_when_the_job_fails(pair, ending):
    steps = ["touch core", {"run": ending, "timeout": "200ms"}]
    run = pair.run({"job": {"steps": steps, "artifacts": "core"}})
    assert run["status"] == "failed"
    assert [file["path"] for file in pair.client.artifacts(run["id"])] == ["core"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        ("truncate -s 21MB out/x", "21,000,000 bytes"),
        ("touch out/$'\\xff'", "not printable"),
    ],
)
def test_artifacts_that_are_refused(pair, make, message):
    run = pair.run(
        {"job": {"steps": ["mkdir out", make.format(private=pair.folder)], "artifacts": "out"}}
    )
    assert (run["status"], pair.client.artifacts(run["id"])) == ("failed", [])
    assert message in run["jobs"][0]["attempts"][0]["message"]


def test_links_that_cannot_be_kept_are_named_and_the_rest_is_kept(pair):
    make = f"""
        mkdir out; cd out; echo app > app; ln -s /vendor/lib64/libnpu.so.1 libnpu.so
        ln -s {pair.folder}/server.yml file; ln -s {pair.folder}/project folder
        ln -s . self; ln -s loop loop; ln -s /dev/null null; ln -s nowhere excluded
    """
    globs = ["out", "out/folder/.rigci/*", "out/folder/.rigci/flow.yml", "!**/excluded"]
    made, used = hand_over(pair, make, globs, "find . ! -type d")
    assert pair.printed(used) == ["./out/app"]
    notes = dict(re.findall(r"rigci: out/(\S+) is not kept: it (.*)", pair.log(made).decode()))
    named = {"file", "folder", "folder/.rigci/flow.yml", "libnpu.so", "loop", "null", "self"}
    assert set(notes) == named
    assert "/vendor/lib64/libnpu.so.1" in notes["libnpu.so"]
    assert "leads out of the workspace" in notes["file"]


def test_small_files_travel_in_bundles(pair, monkeypatch):
    monkeypatch.setattr("rigci.workers.workspace.artifacts._BUNDLE_BYTES", 20_000)
    pair.proxy.requests.clear()
    make = f"""
        mkdir out; for n in $(seq 700); do echo {uuid.uuid4()} $n > out/$n; done
        cp out/1 out/copy; touch out/empty; head -c 300000 /dev/urandom > out/large
    """
    look = "sha256sum out/* | sha256sum"
    made, used = hand_over(pair, make + look, "out", look)
    assert pair.printed(used) == pair.printed(made)
    methods = [line.split()[0] for line in pair.proxy.requests if "/blobs/" in line]
    assert methods == ["PUT"] * 3 + ["GET"] * 3


def test_a_bundled_file_is_downloaded_alone_whole_or_in_part(pair, tmp_path):
    job = {"steps": ["echo first > a; echo second > b; touch c"], "artifacts": "[abc]"}
    files = pair.client.artifacts(pair.run({"job": job})["id"])
    for file in files:
        pair.client.download(file, tmp_path / file["path"])
    assert [(tmp_path / name).read_text() for name in "abc"] == ["first\n", "second\n", ""]
    token = pair.server.token("ranger", Role.USER)
    headers = {"Authorization": f"Bearer {token}", "Range": "bytes=3-"}
    answer = requests.get(files[1]["url"], headers=headers, timeout=30)
    assert (answer.status_code, answer.content) == (206, b"ond\n")


def test_where_an_artifact_is_stored_is_no_part_of_a_fingerprint():
    alone = Artifact(path="a", sha256="1" * 64, size=1)
    bundled = alone.model_copy(update={"bundle": "2" * 64, "start": 5})
    one, other = (assignment(spec={"artifacts": [file]}).spec for file in (alone, bundled))
    assert one.fingerprint == other.fingerprint != assignment().spec.fingerprint


def test_a_file_and_a_folder_of_one_name_are_refused(tmp_path):
    files = [Artifact(path=path, sha256="0" * 64, size=0) for path in ("a/b/c", "a")]
    with pytest.raises(InputError, match="a/b/c needs a folder where there is a file"):
        ArtifactTransfers(None, bool).download(files, tmp_path)


@pytest.fixture
def hanging(monkeypatch):
    """Call it with a method, which from then on blocks until the test ends."""
    reached, over = threading.Event(), threading.Event()

    def hang(*_):
        reached.set()
        over.wait()
        raise NotFoundError("too late")

    yield lambda method: monkeypatch.setattr(method, hang) or reached
    over.set()


PHASES = {
    "checkout": "rigci.orchestrator.files.mirrors.Mirror.shallow",
    "upload": "rigci.orchestrator.files.blobs.Upload.complete",
    "download": "rigci.orchestrator.api.worker_files._needed_blobs",
}


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("ending", ["cancelled", "timeout"])
def test_a_wait_for_the_server_obeys_a_cancel_and_the_timeout(
    pair, hanging, monkeypatch, phase, ending
):
    monkeypatch.setattr("rigci.workers.job.work.CLEANUP_SECONDS", 0)
    reached = hanging(PHASES[phase])
    make = {
        "steps": [f"echo {uuid.uuid4()} > a"],
        "artifacts": "a",
        "checkout": phase == "checkout",
    }
    use = {"steps": ["true"], "needs": "make", "checkout": False}
    if ending == "timeout":
        (use if phase == "download" else make)["timeout"] = "1s"
    run = pair.start({"make": make, "use": use})
    if ending == "cancelled":
        until(reached.is_set)
        pair.client.cancel(run)
    job = pair.client.wait(run, timeout=20)["jobs"][phase == "download"]
    steps = job["attempts"][0]["steps"]
    assert [(step["kind"], step["reason"]) for step in steps if step["reason"]] == [(phase, ending)]


def test_time_that_runs_out_in_an_outage_is_not_the_codes_fault(pair, monkeypatch):
    def unreachable(*_):
        raise UnreachableError("down")

    monkeypatch.setattr("rigci.workers.job.work.CLEANUP_SECONDS", 0)
    monkeypatch.setattr("rigci.orchestrator.runs.advance.REDOS", 0)
    monkeypatch.setattr(ArtifactTransfers, "_missing", unreachable)
    job = pair.job("touch a", artifacts="a", timeout="1s", checkout=False)
    assert (job["status"], job["reason"]) == ("error", "worker-fault")
    assert "while the server was out of reach" in job["message"]


@pytest.mark.parametrize("path", ["../x", "/x", "link/x", ".git/config", "file/x", ".", "git/x"])
def test_an_artifact_is_never_written_outside_the_workspace(tmp_path, path):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    (workspace / "link").symlink_to(tmp_path)
    (workspace / "file").touch()
    (workspace / "git").symlink_to(".git")
    with pytest.raises(InputError, match="the artifact"):
        ArtifactTransfers(None, bool).download(
            [Artifact(path=path, sha256="0" * 64, size=0)], workspace
        )
    assert list(tmp_path.iterdir()) == [workspace]


@pytest.fixture(params=["in a bundle", "hashed first", "hashed while it is sent"])
def either_way(request, monkeypatch):
    small = 1 << 30 if request.param == "in a bundle" else 0
    monkeypatch.setattr("rigci.workers.workspace.artifacts._SMALL_BYTES", small)
    if request.param == "hashed while it is sent":
        monkeypatch.setattr("rigci.workers.workspace.artifacts._LARGE_BYTES", 1)


def test_broken_transfers_resume_where_they_stopped(pair, either_way):
    before = pair.proxy.carried
    pair.proxy.break_once("PUT .*/blobs/", after=11_000_000)
    pair.proxy.break_once("GET .*/blobs/", after=11_000_000)
    make = f"head -c {MEGABYTES}000000 /dev/urandom > model; sha256sum model"
    made, used = hand_over(pair, make, "model", "sha256sum model")
    assert pair.printed(used) == pair.printed(made)
    assert not pair.proxy.armed
    assert pair.proxy.carried - before < 35_000_000


def test_a_file_is_not_sent_again_when_only_the_answer_is_lost(pair, either_way):
    pair.proxy.requests.clear()
    pair.proxy.break_once("PUT .*/blobs/")
    pair.output("head -c 5MB /dev/urandom > model", artifacts="model")
    assert len([line for line in pair.proxy.requests if re.match("PUT .*/blobs/", line)]) == 1


def test_no_write_is_too_long_for_a_slow_link(pair, monkeypatch):
    def send(self, data):
        sizes.append(len(data))
        real(self, data)

    sizes, real = [], http.client.HTTPConnection.send
    monkeypatch.setattr(http.client.HTTPConnection, "send", send)
    assert pair.job("head -c 2MB /dev/urandom | tee model", artifacts="model")["status"] == "passed"
    assert sum(sizes) > 4_000_000
    assert max(sizes) <= 128 << 10


def test_content_that_the_server_has_is_not_sent_again(pair):
    for _ in range(2):
        pair.proxy.requests.clear()
        pair.output("echo same | tee a b", artifacts=["a", "b"])
    assert not [line for line in pair.proxy.requests if "/blobs/" in line]


def test_sending_a_large_file_is_broken_off_if_the_server_has_it(pair, monkeypatch):
    def send_when_told(self, upload, file, size, stop, described):
        until(stop)
        return send(self, upload, file, size, stop, described)

    make = "head -c 5MB /dev/zero > model"
    pair.output(make, artifacts="model")
    send = ArtifactTransfers._send
    monkeypatch.setattr(ArtifactTransfers, "_send", send_when_told)
    monkeypatch.setattr("rigci.workers.workspace.artifacts._LARGE_BYTES", 1)
    pair.proxy.requests.clear()
    _, used = hand_over(pair, make, "model", "wc -c < model")
    assert pair.printed(used) == ["5000000"]
    assert not [line for line in pair.proxy.requests if re.match("PUT .*/blobs/", line)]


def test_an_artifact_that_is_damaged_on_its_way_is_never_kept(pair, either_way, monkeypatch):
    write = Upload.write
    monkeypatch.setattr(Upload, "write", lambda self, data: write(self, data.upper()))
    run = pair.run({"job": {"steps": ["echo fragile > model"], "artifacts": "model"}})
    assert (run["status"], pair.client.artifacts(run["id"])) == ("error", [])
    assert "the artifact model changed on its way to the server" in run["jobs"][0]["message"]


def test_a_damaged_artifact_is_never_used(pair):
    damage = (
        f"for f in $(grep -rlx 'sound model' {pair.folder}/data); do echo 'wrong model' > $f; done"
    )
    jobs = {
        "make": {"steps": ["printf 'sound %s\\n' model > model"], "artifacts": "model"},
        "damage": {"steps": [damage], "needs": "make"},
        "use": {"steps": ["true"], "needs": ["make", "damage"]},
    }
    used = pair.run(jobs)["jobs"][2]
    assert used["status"] == "error"
    assert "the artifact model is damaged" in used["message"]


def test_a_lost_answer_to_any_request_repeats_nothing(pair, either_way):
    for route in ("/claim", "/log", "/tries", "/blobs$", "PUT .*/blobs/", "/finish"):
        pair.proxy.break_once(route)
    tap = "echo 1..2500; seq 2500 | sed 's/.*/ok & - t&/'"
    make = f"seq 300000 | tee numbers; echo {uuid.uuid4()} >> numbers"
    job = pair.job(make, {"test": tap}, artifacts="numbers")
    assert (job["status"], len(job["attempts"]), job["tests"]["passed"]) == ("passed", 1, 2500)
    assert pair.printed(job)[:300001] == [*map(str, range(1, 300001)), "1..2500"]
    assert not pair.proxy.armed


def test_a_log_is_bytes(pair):
    assert b"\n\xff\0\xc3\n" in pair.log(pair.job("printf '\\xff\\0\\xc3'"))


def test_a_log_over_the_limit_is_cut_and_the_job_goes_on(pair):
    job = pair.job("head -c 21MB /dev/zero", "true")
    assert (job["status"], len(pair.log(job))) == ("passed", 20_000_000)


def test_a_log_is_live_and_what_the_server_lost_is_sent_again(pair):
    gate = pair.folder / "gate"
    run = pair.start({"job": {"steps": [f"echo early; until [ -f {gate} ]; do sleep 0.02; done"]}})
    attempt = until(lambda: pair.client.run(run)["jobs"][0]["attempts"])[0]["id"]
    until(lambda: b"\nearly\n" in b"".join(pair.client.log(attempt)))
    until(lambda: "running" in str(pair.client.run(run)["jobs"][0]["attempts"][0]["steps"]))
    pair.server.farm.log(attempt).path.write_bytes(b"==> ")
    gate.touch()
    assert pair.printed(pair.client.wait(run)["jobs"][0]) == ["early"]


def test_an_outcome_that_the_server_cannot_store_ends_in_an_error(pair, monkeypatch):
    def record(farm, db, attempt, outcome, **options):
        assert not outcome.steps, "a fault in the server"
        real(farm, db, attempt, outcome, **options)

    real = attempts.record_outcome
    monkeypatch.setattr(attempts, "record_outcome", record)
    monkeypatch.setattr("rigci.workers.agent.uplink._MOST_BREAKS", 2)
    job = pair.job("true", checkout=False)
    assert (job["status"], job["reason"]) == ("error", "worker-fault")
    assert "the server refused this attempt's results" in job["message"]
