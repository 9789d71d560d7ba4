"""Real Bazel, offline. One server and one output base serve every test, as on a worker."""

import shlex
import subprocess
from pathlib import Path

import pytest

from tests.googletest import build
from tests.programs import need
from tests.workers.steps.conftest import Rig

RULE = """
    def _impl(ctx):
        out = ctx.actions.declare_file(ctx.label.name + ".sh")
        if ctx.attr.compile:
            ctx.actions.run_shell(outputs = [out], command = ctx.attr.compile)
        else:
            ctx.actions.write(out, "#!/bin/bash\\n" + ctx.attr.script, is_executable = True)
        return [DefaultInfo(executable = out, runfiles = ctx.runfiles(ctx.files.data))]

    script_test = rule(_impl, test = True, attrs = {
        "script": attr.string(),
        "compile": attr.string(),
        "data": attr.label_list(allow_files = True),
    })
"""
BUILD = """
    load("//:rule.bzl", "script_test")

    T = "ops/t --gtest_filter="
    script_test(name = "ok", data = ["t"], script = T + "Good.*")
    script_test(name = "bad", data = ["t"], script = T + "Good.A:Bad.*")
    script_test(name = "sharded", data = ["t"], script = T + "Good.*", shard_count = 2)
    script_test(name = "skips", data = ["t"], script = T + "Skips.*")
    script_test(name = "flaky", data = ["t"], script = T + "Good.A:Flaky.*", flaky = True)
    script_test(name = "crashes", data = ["t"], script = T + "Crashes.*")
    script_test(name = "leaks", data = ["t"], script = T + "Good.A; echo leaked; exit 1")
    script_test(name = "plain", script = "touch $TEST_SHARD_STATUS_FILE", shard_count = 2)
    script_test(name = "plain_skips", script = "echo 1..1; echo 'ok 1 - dsp # SKIP'")
    script_test(name = "unbuilt", compile = "echo 'relu.cc:3:1: error: no relu' >&2; false")
"""
TESTS = r"""
    TEST(Good, A) {}
    TEST(Good, B) {}
    TEST(Bad, Sum) { EXPECT_EQ(1 + 1, 3); }
    TEST(Skips, Dsp) { GTEST_SKIP(); }
    TEST(Flaky, Once) { EXPECT_EQ(remove(getenv("ONCE")), -1); }
    TEST(Crashes, Early) { puts("last words"); fflush(stdout); abort(); }
"""
GLOB = ("bazel-testlogs/**/test.xml",)
OK = {"//ops:ok::Good.A": ["passed"], "//ops:ok::Good.B": ["passed"]}


@pytest.fixture(scope="module")
def bazel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bazel")
    program = [need("bazel"), f"--output_base={folder}/base", "--max_idle_secs=300", "--nohome_rc"]
    # Java's optimising compiler would cost more than it saves in so short a life.
    program.append("--host_jvm_args=-XX:TieredStopAtLevel=1")
    # conda-forge's Bazel needs the Java that came with it.
    if (java := Path(program[0]).parent.parent / "lib/jvm").is_dir():
        program.append(f"--server_javabase={java}")
    rig = Rig(folder)
    options = f"""
        common --noenable_bzlmod --experimental_repository_disable_download
        test --spawn_strategy=local --keep_going --test_env=ONCE={folder}/once
    """
    files = {"WORKSPACE": "", "BUILD": "", "rule.bzl": RULE, "ops/BUILD": BUILD}
    rig.write({**files, ".bazelrc": options})
    build(TESTS, rig.workspace / "ops/t")

    def run(arguments, **fields):
        # A new job starts in a clean workspace, while the output base is still there.
        for link in rig.workspace.glob("bazel-*"):
            link.unlink()
        (folder / "once").touch()
        return rig.run("test", command=f"{shlex.join(program)} test {arguments}", **fields)

    try:
        # Started here, the server is no child of a step, and outlives each.
        subprocess.run([*program, "version"], cwd=rig.workspace, check=True)
        run.everything = run("//...")
        yield run
    finally:
        subprocess.run([*program, "shutdown"], cwd=rig.workspace, check=True)


def of(ran, target):
    named = {test.removeprefix(f"//ops:{target}"): seen for test, seen in ran.statuses.items()}
    return {test: seen for test, seen in named.items() if not test or test.startswith("::")}


@pytest.mark.parametrize(
    ("target", "results"),
    [
        ("bad", {"::Good.A": "passed", "::Bad.Sum": "failed"}),
        ("sharded", {"::Good.A": "passed", "::Good.B": "passed"}),
        ("skips", {"::Skips.Dsp": "skipped"}),
        ("flaky", {"::Good.A": "passed", "::Flaky.Once": "flaky"}),
        ("crashes", {"": "failed"}),
        ("leaks", {"::Good.A": "passed", "": "failed"}),
        ("plain", {"": "passed"}),
        ("plain_skips", {"": "skipped"}),
        ("unbuilt", {"": "failed"}),
    ],
)
def test_each_target_is_read_test_by_test(bazel, target, results):
    assert of(bazel.everything, target) == {test: [status] for test, status in results.items()}
    assert bazel.everything.end.reason == "tests-failed"


@pytest.mark.parametrize(
    ("test", "why"),
    [
        ("bad::Bad.Sum", "Which is: 2"),
        ("flaky::Flaky.Once", "Which is: 0"),
        ("crashes", "last words"),
        ("leaks", "leaked"),
        ("unbuilt", "relu.cc:3:1: error: no relu"),
    ],
)
def test_a_failure_says_why_although_the_console_does_not(bazel, test, why):
    assert why in bazel.everything.first(f"//ops:{test}").case.message


@pytest.mark.parametrize("report", [(), GLOB])
def test_a_cached_pass_counts_and_an_earlier_jobs_failure_does_not(bazel, report):
    ran = bazel("//ops:ok", report=report)
    assert "(cached) PASSED" in ran.log
    assert (ran.end.status, ran.statuses) == ("passed", OK)


@pytest.mark.parametrize("report", [(), GLOB])
def test_a_target_that_only_skips_executed_nothing(bazel, report):
    ran = bazel("//ops:ok //ops:skips", report=report)
    assert ran.end.executed == {"//ops:ok": 2, "//ops:skips": 0, "": 2}


def test_no_target_at_all_may_be_allowed(bazel):
    ran = bazel("//... --test_tag_filters=none --build_tests_only", report=GLOB, allow_empty=True)
    assert (ran.end.status, ran.statuses) == ("passed", {})


def test_a_terse_summary_hides_no_target_that_ran(bazel):
    ran = bazel("--test_summary=terse --nocache_test_results //ops:skips", report=GLOB)
    assert (ran.statuses, ran.end.unnamed_passed) == ({"//ops:skips::Skips.Dsp": ["skipped"]}, 0)


def test_old_files_are_not_trusted_without_a_summary(bazel):
    ran = bazel("//ops:ok > /dev/null 2>&1", report=GLOB)
    assert (ran.end.reason, ran.statuses) == ("incomplete", {})


def test_the_files_of_other_options_are_left_out(bazel):
    bazel("//ops:flaky --test_env=ONCE=/absent")
    ran = bazel("--runs_per_test=2 --flaky_test_attempts=1 //ops:flaky")
    assert of(ran, "flaky") == {"::Good.A": ["passed"], "::Flaky.Once": ["failed"]}
    ran = bazel("//ops:flaky --test_env=ONCE=/absent")
    assert of(ran, "flaky") == {"::Good.A": ["passed"], "::Flaky.Once": ["passed"]}


def test_a_retry_is_given_labels(bazel):
    arguments = '--flaky_test_attempts=1 $(cat "${RIGCI_TESTS:-/dev/null}") //ops:flaky'
    ran = bazel(arguments, retries=1)
    assert (ran.end.status, of(ran, "flaky")["::Flaky.Once"]) == ("passed", ["failed", "passed"])
