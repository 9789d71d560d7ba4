"""A fork's whole job, from its checkout to its results, with the tools of the ready flows."""

import json
import os
import socket
from pathlib import Path

import pytest

from tests.programs import need
from tests.workers.pair import Pair

RULE = """
def _impl(ctx):
    out = ctx.actions.declare_file("t.sh")
    report = '<testsuite><testcase classname="Relu" name="Clamps"/></testsuite>'
    ctx.actions.write(out, "#!/bin/sh\\necho '%s' > $XML_OUTPUT_FILE" % report, True)
    return [DefaultInfo(executable = out)]

script_test = rule(_impl, test = True)
"""


@pytest.fixture
def pair(tmp_path):
    need("slirp4netns")
    with Pair(tmp_path) as pair:
        pair.repo.commit()
        pair.repo.git("switch", "-q", "--detach")
        yield pair


def run_as_fork(pair, job, files):
    pair.worker(forks=True)
    files = {".rigci/flow.yml": json.dumps({"jobs": {"job": job}}), **files}
    pair.repo.git("update-ref", "refs/pull/1/head", pair.repo.commit(files))
    run = pair.client.trigger("project", "flow", ref="refs/pull/1/head")["id"]
    pair.client.approve(run)
    return pair.client.wait(run, timeout=200)["jobs"][0]


@pytest.mark.parametrize("kind", ["submodule", "lfs"])
def test_its_checkout_cannot_reach_the_host_s_loopback(pair, kind):
    need("git-lfs")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/x"
        if kind == "submodule":
            (pair.repo.path / "dep").mkdir()
            pair.repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},dep")
            files = {".gitmodules": f'[submodule "dep"]\npath = dep\nurl = {url}\n'}
        else:
            pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'1' * 64}\nsize 9\n"
            settings = f"[lfs]\nurl = {url}\n"
            files = {".lfsconfig": settings, ".gitattributes": "big filter=lfs\n", "big": pointer}
        job = run_as_fork(pair, {"checkout": {"submodules": True}, "steps": [{"run": ":"}]}, files)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert (job["status"], "127.0.0.1" in job["message"]) == ("error", True)


def test_bazel_on_the_path_gives_its_tests_and_outputs(pair, monkeypatch):
    folder = Path(need("bazel")).resolve().parent
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{folder}")
    # conda-forge's Bazel needs the Java that came with it.
    java = folder.parent / "lib/jvm"
    settings = [
        f"startup --server_javabase={java}" if java.is_dir() else "",
        "startup --host_jvm_args=-XX:TieredStopAtLevel=1",
        "common --noenable_bzlmod --experimental_repository_disable_download",
    ]
    build = 'load("//:rule.bzl", "script_test")\nscript_test(name = "t")'
    files = {"WORKSPACE": "", "BUILD": build, "rule.bzl": RULE, ".bazelrc": "\n".join(settings)}
    step = {"test": 'bazel test --disk_cache="$RIGCI_CACHE/bazel" //...', "format": "bazel"}
    job = run_as_fork(pair, {"steps": [step], "artifacts": "bazel-bin/t.sh"}, files)
    assert [case["id"] for case in pair.client.cases(job["id"])] == ["//:t::Relu.Clamps"], pair.log(
        job
    )
    assert [file["path"] for file in pair.client.artifacts(1)] == ["bazel-bin/t.sh"]
