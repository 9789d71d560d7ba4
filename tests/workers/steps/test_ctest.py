import shutil

import pytest

from tests.googletest import build
from tests.programs import need
from tests.workers.steps.test_gtest import SOURCE

ONCE = "test -e {0} || ! touch {0}"


def add(name, command, **properties):
    """A command given as text is for `sh`."""
    words = ["sh", "-c", command] if isinstance(command, str) else command
    quoted = " ".join(f"[=[{word}]=]" for word in (name, *words))
    pairs = " ".join(f"{key} [=[{value}]=]" for key, value in properties.items())
    return f"add_test({quoted})\n" + f"set_tests_properties([=[{name}]=] PROPERTIES {pairs})\n" * (
        bool(pairs)
    )


@pytest.fixture
def ctest(rig):
    need("ctest")

    def run(*tests, **options):
        if tests:
            rig.write({"build/CTestTestfile.cmake": "".join(tests)})
        return rig.run("ctest", folder="build", **options)

    return run


@pytest.fixture
def unit(rig, ctest):
    """One CTest test, whose binary has the cases that `only` chooses."""
    binary = build(SOURCE, rig.workspace / "build/x_test")

    def run(only, *args, env=None, properties=None, **options):
        test = add("unit", [binary, *args], **properties or {})
        return ctest(test, env={"GTEST_FILTER": only, **(env or {})}, **options)

    return run


def message(ran, test):
    return ran.first(test).case.message


@pytest.mark.parametrize("args", [(), ("-j4", "--output-on-failure", "-Q")])
def test_every_way_to_end_is_named(ctest, args):
    ran = ctest(
        add("passes", r"printf '10%%\r 1/1 Test #1: passes ....***Failed    0.00 sec\n'"),
        add("fails ***Skipped", "echo sum is 3; exit 3"),
        add("segv", "echo loading; kill -SEGV $$"),
        add("aborts", "kill -ABRT $$"),
        add("slow", ["sleep", "60"], TIMEOUT=0.1),
        add("unbuilt", ["./nothing"]),
        add("off", "false", DISABLED=1),
        add("skips", "echo no DSP; exit 77", SKIP_RETURN_CODE=77),
        add("must fail", "false", WILL_FAIL=1),
        add("did not fail", "true", WILL_FAIL=1),
        add("silent", "true", PASS_REGULAR_EXPRESSION="one;two"),
        args=args,
    )
    assert {one.case.id: (one.case.status, one.case.message) for one in ran.tries} == {
        "passes": ("passed", ""),
        "fails ***Skipped": ("failed", "exited with an error status\nsum is 3"),
        "segv": ("failed", "the test did not finish: killed by SIGSEGV\nloading"),
        "aborts": ("failed", "the test did not finish: killed by SIGABRT"),
        "slow": ("failed", "timed out"),
        "unbuilt": ("failed", "not run: Unable to find executable: ./nothing"),
        "off": ("skipped", "disabled"),
        "skips": ("skipped", "no DSP"),
        "must fail": ("passed", ""),
        "did not fail": ("failed", "it succeeded, but WILL_FAIL expects it to fail"),
        "silent": ("failed", "Required regular expression not found. Regex=[one"),
    }
    assert (ran.end.reason, ran.end.executed, ran.end.reach) == ("tests-failed", {"": 9}, "end")
    assert "Start  3: segv" in ran.log[ran.first("segv").log_offset :].splitlines()[0]


def test_a_retry_runs_just_the_failed_test_whatever_its_name(rig, ctest):
    rig.write({"build/sub/CTestTestfile.cmake": add("same", ONCE.format("sub"))})
    names = ["a.c", "abc", "a+(b) [c]|$", "ns::é"]
    tests = [add(name, ONCE.format(at) if at != 1 else "true") for at, name in enumerate(names)]
    left_out = add("left out", "false", LABELS="slow")
    ran = ctest(
        left_out, *tests, add("same", "true"), "subdirs(sub)", retries=1, args=("-LE", "slow")
    )
    flaky = ["failed", "passed"]
    assert ran.statuses == {
        **dict.fromkeys(names, flaky),
        "abc": ["passed"],
        "same [twin: .]": ["passed"],
        "same [twin: sub]": flaky,
    }
    assert (ran.end.status, ran.log.count(" Start ")) == ("passed", 10)
    ran = ctest(tests=("same [twin: sub]", "a.c", "gone"), repeat=2, args=("-R", "sa", "-I", "2,2"))
    assert ran.statuses == {"same [twin: sub]": ["passed", "passed"]}


def test_shards_split_by_duration_and_each_brings_what_its_tests_need(rig, ctest):
    tests = [
        add("up", "mkdir db", FIXTURES_SETUP="db"),
        add("down", "rmdir db", FIXTURES_CLEANUP="db"),
        add("long", "test -d db", FIXTURES_REQUIRED="db"),
        add("writes", "touch made"),
        add("reads", "rm made", DEPENDS="writes"),
    ]
    durations = {"long": 10, "up": 3, "down": 2.5, "reads": 2, "writes": 1}
    shares = []
    for shard in (1, 2, 3):
        ran = ctest(*tests, shard=shard, shards=3, durations=durations)
        assert ran.end.status == "passed"
        assert not (rig.workspace / "build/db").exists()
        shares.append(set(ran.statuses))
    assert shares == [{"long"}, {"up", "writes"}, {"down", "reads"}]


def test_a_failed_fixture_is_named_and_leaves_its_tests_untested(ctest):
    user = add("user", "true", FIXTURES_REQUIRED="db")
    ran = ctest(add("up", "echo no port; false", FIXTURES_SETUP="db"), user, tests=("user",))
    assert ran.statuses == {"up": ["failed"], "user": ["failed"]}
    assert message(ran, "user") == "not run: Failed test dependencies: up"
    assert (ran.end.reach, ran.end.unreached) == ("stopped", "user")
    ran = ctest(add("up", ONCE.format("up"), FIXTURES_SETUP="db"), user, tests=("user",), retries=1)
    assert (ran.end.status, ran.end.reach) == ("passed", "end")


def test_the_users_own_ways_to_stop_and_repeat_hold(ctest):
    tests = add("a", "false"), add("b", "true")
    ran = ctest(*tests, args=("--stop-on-failure",))
    assert (ran.end.reason, ran.end.unreached) == ("incomplete", "b")
    assert ctest(args=("--stop-on-failure",), keep_going=True).statuses["b"] == ["passed"]
    assert ctest(args=("--rerun-failed",), retries=1).statuses == {"a": ["failed", "failed"]}
    ran = ctest(add("a", ONCE.format("a")), args=("--repeat", "until-pass:2"))
    assert (ran.end.status, ran.statuses) == ("passed", {"a": ["failed", "passed"]})
    ran = ctest(add("a", "mkdir once"), args=("--repeat", "until-fail:2"))
    assert ran.end.reason == "step-failed"


def test_the_rest_run_after_a_hang_or_the_death_of_ctest(ctest):
    tests = add("hangs", ["sleep", "60"]), add("kills", "kill -9 $PPID"), add("last", "true")
    ran = ctest(*tests, test_timeout=0.5)
    assert ran.statuses == {"hangs": ["failed"], "kills": ["failed"], "last": ["passed"]}
    assert message(ran, "kills") == "the test did not finish: killed by SIGKILL"
    ran = ctest(add("first", "true"), add("cancels", "touch ../enough; sleep 60"))
    assert (ran.end.reason, ran.statuses) == ("incomplete", {"first": ["passed"]})


def test_a_crash_on_windows_is_read_although_its_name_ends_the_line(rig, ctest):
    """No Windows CTest runs here, so the real one's output is given that form."""
    edit = r"s/Subprocess aborted\*\*\*/Exit code 0xc0000135\r\n***/"
    rig.write({"bin/ctest": f"#!/bin/sh\n{need('ctest')} \"$@\" | sed '{edit}'"})
    ran = ctest(add("a", "kill -ABRT $$"), env={"PATH": f"{rig.workspace}/bin:/usr/bin:/bin"})
    assert message(ran, "a") == "the test did not finish: Exit code 0xc0000135"


def test_a_folder_without_tests_is_no_pass(rig, ctest):
    assert ctest().end.message == "build has no CTestTestfile.cmake: there is no such folder"
    assert "ctest could not list its tests" in ctest("add_test(").end.message
    assert ctest(add("a", "true"), args=("-R", "b")).end.executed == {"": 0}
    assert ctest(args=("-R", "b"), allow_empty=True).end.executed == {}


def test_a_folder_from_another_job_tests_this_workspace(rig, ctest, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    (other / "check").write_text("false")
    rig.write({"check": f"echo {other}/sum.c:3; false"})
    test = add("a", ["sh", other / "check"], WORKING_DIRECTORY=other / "build")
    ran = ctest(f"# Build directory: {other}/build\n", test)
    assert message(ran, "a") == "exited with an error status\n./sum.c:3"


def test_the_cases_of_a_binary_count_one_by_one_even_past_a_crash(unit):
    ran = unit("Good.One:Bad.*:Off.*:Flaky.*:Crash.*:Quits.*:Last.*", retries=1)
    assert ran.statuses == {
        "unit::Good.One": ["passed"],
        "unit::Bad.Sum": ["failed", "failed"],
        "unit::Off.Skips": ["skipped"],
        "unit::Flaky.Once": ["failed", "passed"],
        "unit::Crash.Segv": ["failed", "failed"],
        "unit::Quits.Zero": ["failed", "failed"],
        "unit::Last.One": ["passed"],
    }
    assert (ran.end.reason, ran.end.reach) == ("tests-failed", "end")
    assert message(ran, "unit::Crash.Segv") == (
        "the test did not finish: killed by SIGSEGV\nLast output:\nloading graph"
    )
    assert message(ran, "unit::Quits.Zero") == "the test did not finish: exit code 0"
    assert ran.first("unit::Bad.Sum").case.line
    assert ran.alone("unit::Flaky.Once") == [False, True]
    assert ran.log.count("RUN      ] Good.One") == 1


def test_cases_are_listed_and_can_be_chosen(unit):
    ran = unit("Good.*", list_only=True)
    assert set(ran.statuses) == {"unit", "unit::Good.One", "unit::Good.Two"}
    assert "RUN" not in ran.log
    ran = unit("Order.*", tests=("unit::Order.Victim", "unit::Not.There"), repeat=2)
    assert (ran.end.status, ran.statuses) == ("passed", {"unit::Order.Victim": ["passed"] * 2})
    assert set(unit("Good.One", tests=("unit",)).statuses) == {"unit", "unit::Good.One"}


def test_what_no_case_explains_is_the_failure_of_the_binary(unit):
    ran = unit("Bad.*", env={"ABORT_AT_EXIT": "1"})
    assert ran.statuses == {"unit::Bad.Sum": ["failed"], "unit": ["failed"]}
    ran = unit("Bad.*", properties={"FAIL_REGULAR_EXPRESSION": "INFO"})
    assert message(ran, "unit").startswith("Error regular expression found")
    assert unit("SetUpDies.*:Last.*").end.unreached == "the rest of unit"
    # Its own filter overrides the one that would resume it.
    assert unit("*", "--gtest_filter=Crash.*:Last.*").end.unreached == "the rest of unit"
    assert unit("*", "--gtest_filter=Good.*:Crash.*").end.reach == "end"


def test_ctests_pass_does_not_hide_a_failed_case_or_an_empty_binary(ctest, unit):
    assert unit("Bad.*", env={"EXIT": "0"}).statuses == {"unit::Bad.Sum": ["failed"]}
    assert unit("Good.*", env={"NO_DSP": "1"}).end.executed == {"": 0, "unit": 0}
    assert unit("None.*", allow_empty=("unit",)).end.executed == {"": 0}
    assert unit("Bad.*", properties={"WILL_FAIL": 1}).statuses == {"unit": ["passed"]}
    expected = add("expects", "! ./x_test --gtest_filter=Bad.*")
    assert ctest(expected).statuses == {"expects": ["passed"]}


def test_a_real_project_that_discovers_its_cases_keeps_ctests_names(rig, ctest):
    binary = build(SOURCE, rig.workspace / "x_test")
    rig.write(
        {
            "CMakeLists.txt": f"""
            cmake_minimum_required(VERSION 3.22)
            project(sample NONE)
            enable_testing()
            foreach(case Good.One Bad.Sum Off.Skips Quits.Zero Gone.Away)
              add_test(NAME ${{case}} COMMAND {binary} --gtest_filter=${{case}})
            endforeach()
            """
        }
    )
    assert rig.run("run", command="cmake -B first").end.status == "passed"
    shutil.move(rig.workspace / "first", rig.workspace / "build")
    ran = ctest()
    assert ran.statuses == {
        "Good.One": ["passed"],
        "Bad.Sum": ["failed"],
        "Off.Skips": ["skipped"],
        "Quits.Zero": ["failed"],
        "Gone.Away": ["skipped"],
    }
    assert ran.first("Bad.Sum").case.line
