"""A virtual device on a host that lacks what macOS lacks: /proc, sha256sum and `stat -c`."""

import os
from pathlib import Path

from tests.programs import need
from tests.waiting import until
from tests.workers.bench import Bench, sleepers, step

REPORT = """echo '<testsuite><testcase name="a"/></testsuite>' > r.xml"""


def test_a_job_deploys_tests_pulls_and_leaves_nothing(rig, monkeypatch):
    (folder := rig.folder / "bin").mkdir()
    for program in Path("/usr/bin").iterdir():
        if program.name not in ("sh", "sha256sum", "stat"):
            (folder / program.name).symlink_to(program)
    hide = f"{need('bwrap')} --dev-bind / / --tmpfs /proc"
    (folder / "sh").write_text(f'#!/bin/sh\nPATH={folder}/inner:$PATH exec {hide} /bin/sh "$@"')
    (folder / "sh").chmod(0o755)
    (folder / "inner").mkdir()
    (folder / "inner/sh").symlink_to("/bin/sh")
    monkeypatch.setenv("PATH", str(folder))
    (model := rig.workspace / "model").write_bytes(os.urandom(20 << 20))
    with rig.virtual_device() as lease:
        rig.deploy(lease, model)
        command = f"test ! -e /proc/self; test -s model; sleep 6181 & {REPORT}"
        ran = rig.run("test", lease=lease, command=command, report=("r.xml",))
        assert (ran.end.status, ran.statuses) == ("passed", {"a": ["passed"]})
        assert "stale" in rig.run("test", lease=lease, command=":", report=("r.xml",)).end.message
        assert Bench(rig.folder, lease).run(step("pull", globs=("r.xml",))).status == "passed"
        assert (rig.workspace / "r.xml").exists()
        assert sleepers("6181")
    until(lambda: not sleepers("6181") and not os.path.exists(lease.folder))
