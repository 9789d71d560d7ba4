import shutil

import pytest

from tests.googletest import build
from tests.programs import need

# Compiling is slow, so one binary holds every scenario, and a filter picks among them.
SOURCE = r"""
#include <csignal>
#include <fstream>
#include <unistd.h>

bool first_time(const char* name) {
  bool first = access(name, F_OK) != 0;
  std::ofstream touch(name);
  return first;
}
bool on(const char* name) { return getenv(name) != nullptr; }
bool polluted = false;

TEST(Good, One) { printf("no newline"); }
TEST(Good, Two) {}
TEST(Bad, Sum) { EXPECT_EQ(1 + 1, 3); }
TEST(Off, DISABLED_Old) {}
TEST(Off, Skips) { GTEST_SKIP() << "no DSP"; }
TEST(Flaky, Once) { EXPECT_FALSE(first_time("once")); }
TEST(Dodges, Retry) { if (first_time("dodge")) FAIL(); GTEST_SKIP(); }
TEST(Order, Pollutes) { polluted = true; }
TEST(Order, Victim) { EXPECT_FALSE(polluted); }
TEST(Crash, Segv) { fputs("loading graph\n", stderr); raise(SIGSEGV); }
TEST(Quits, Zero) { exit(0); }
TEST(Hang, Forever) { puts("waiting for the DSP"); fflush(stdout); for (;;) pause(); }
TEST(Cancels, Itself) { first_time("enough"); for (;;) pause(); }
TEST(Nested, Prints) { puts("[ RUN      ] In.Ner\n[  FAILED  ] In.Ner (0 ms)"); }
TEST(SafeDeathTest, Dies) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(abort(), "");
}
TEST(FastDeathTest, Dies) { EXPECT_DEATH(abort(), ""); }
struct Param : testing::TestWithParam<int> {};
TEST_P(Param, Odd) { EXPECT_EQ(GetParam() % 2, 1); }
INSTANTIATE_TEST_SUITE_P(Sizes, Param, testing::Values(3, 4));
template <class T> struct Typed : testing::Test {};
TYPED_TEST_SUITE(Typed, testing::Types<unsigned int>);
TYPED_TEST(Typed, Works) {}
struct SetUpFails : testing::Test { static void SetUpTestSuite() { FAIL() << "no model"; } };
TEST_F(SetUpFails, Test) {}
struct SetUpDies : testing::Test { static void SetUpTestSuite() { abort(); } };
TEST_F(SetUpDies, Test) {}
TEST(Last, One) {}

struct Made : testing::Test {
  bool good;
  Made(bool good) : good(good) {}
  void TestBody() override { EXPECT_TRUE(good); }
};
void make(const std::string& name, bool good) {
  testing::RegisterTest("Made", name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                        [=]() -> Made* { return new Made(good); });
}

struct Dsp : testing::Environment { void SetUp() override { if (on("NO_DSP")) GTEST_SKIP(); } };

int main(int argc, char** argv) {
  puts("INFO: Loaded the library.\n  version 2");
  testing::InitGoogleTest(&argc, argv);
  testing::AddGlobalTestEnvironment(new Dsp);
  make("a-b:c d", false);
  for (int i = 0; on("MANY") && i < atoi(getenv("MANY")); i++)
    make("ManyTestsHaveLongNames" + std::to_string(i) + (getenv("PADDING") ?: ""), true);
  int code = RUN_ALL_TESTS();
  if (GTEST_FLAG_GET(list_tests)) return code;
  if (on("ABORT_AT_EXIT")) abort();
  return on("EXIT") ? atoi(getenv("EXIT")) : code;
}
"""


@pytest.fixture
def gtest(rig):
    build(SOURCE, rig.workspace / "x_test")

    def run(only, *args, **options):
        options.setdefault("globs", ("*_test",))
        return rig.run("gtest", args=(f"--gtest_filter={only}", *args), **options)

    return run


def test_every_kind_of_test_is_accounted_for(gtest):
    ran = gtest("Good.*:Off.*:*DeathTest.*:Sizes/*:Typed*:Nested.*", "--gtest_color=yes")
    assert ran.statuses == {
        "x_test::FastDeathTest.Dies": ["passed"],
        "x_test::SafeDeathTest.Dies": ["passed"],
        "x_test::Good.One": ["passed"],
        "x_test::Good.Two": ["passed"],
        "x_test::Nested.Prints": ["passed"],
        "x_test::Off.DISABLED_Old": ["skipped"],
        "x_test::Off.Skips": ["skipped"],
        "x_test::Sizes/Param.Odd/0": ["passed"],
        "x_test::Sizes/Param.Odd/1": ["failed"],
        "x_test::Typed/0.Works": ["passed"],
    }
    assert (ran.end.reason, ran.end.executed) == ("tests-failed", {"x_test": 8})
    assert "no DSP" in ran.first("x_test::Off.Skips").case.message


def test_a_failure_has_its_message_place_and_log_offset(gtest):
    ran = gtest("Good.*:Bad.*", "--gtest_brief=1", env={"GTEST_TOTAL_SHARDS": "9"})
    failure = ran.first("x_test::Bad.Sum")
    assert "Which is: 2" in failure.case.message
    assert (failure.case.file, failure.case.line, failure.case.group) == ("<stdin>", 17, "x_test")
    assert ran.log.encode()[failure.log_offset :].startswith(b"[ RUN      ] Bad.Sum")
    assert ran.end.message == "1 test failed: x_test::Bad.Sum"


def test_only_failed_tests_are_retried(gtest):
    ran = gtest("Good.One:Bad.*:Flaky.*:Dodges.*:Made.*", retries=2)
    assert ran.statuses == {
        "x_test::Good.One": ["passed"],
        "x_test::Bad.Sum": ["failed"] * 3,
        "x_test::Flaky.Once": ["failed", "passed"],
        "x_test::Dodges.Retry": ["failed", "skipped", "skipped"],
        "x_test::Made.a-b:c d": ["failed"] * 3,
    }
    assert [t.number for t in ran.tries if t.case.id == "x_test::Bad.Sum"] == [1, 2, 3]
    assert "Dodges.Retry" in ran.end.message


def test_a_retry_is_alone_only_if_it_lost_company(gtest):
    ran = gtest("Flaky.*:Order.*", retries=1)
    assert ran.end.status == "passed"
    assert ran.alone("x_test::Flaky.Once") == [False, False]
    assert ran.alone("x_test::Order.Victim") == [False, True]


def test_the_rest_run_after_a_crash_an_exit_and_a_hang(gtest):
    ran = gtest("Good.One:Crash.*:Quits.*:Hang.*:Last.*", test_timeout=2)
    assert ran.end.reason == "tests-failed"
    assert list(ran.statuses.values()) == [["passed"], *[["failed"]] * 3, ["passed"]]
    crash = ran.first("x_test::Crash.Segv").case.message
    assert "SIGSEGV" in crash
    assert "loading graph" in crash
    assert "did not finish" in ran.first("x_test::Quits.Zero").case.message
    hang = ran.first("x_test::Hang.Forever").case.message
    assert hang.startswith("timed out after 2 s")
    assert "waiting for the DSP" in hang
    assert ran.alone("x_test::Last.One") == [True]


def test_a_stopped_step_keeps_its_results_and_blames_no_test(gtest):
    ran = gtest("Good.One:Cancels.*:Last.*", retries=2)
    assert ran.statuses == {"x_test::Good.One": ["passed"]}
    assert ran.end.reason == "incomplete"
    assert "stopped during x_test::Cancels.Itself" in ran.log


@pytest.mark.parametrize(
    ("tests", "env", "reason", "cause"),
    [
        ("Good.*", {"EXIT": "1"}, "step-failed", "which no failed test explains"),
        ("Bad.*", {"EXIT": "23"}, "step-failed", "23"),
        ("Bad.*", {"ABORT_AT_EXIT": "1"}, "step-failed", "SIGABRT"),
        ("Flaky.*:SetUpFails.*", {}, "step-failed", "no model"),
        ("Bad.*", {"EXIT": "0"}, "tests-failed", "Bad.Sum"),
    ],
)
def test_only_named_failures_make_tests_failed(gtest, tests, env, reason, cause):
    ran = gtest(tests, env=env, retries=1)
    assert ran.end.reason == reason
    assert cause in ran.end.message


def test_a_leak_does_not_hide_behind_a_failed_test(rig):
    source = "TEST(A, Leaks) { for (int i = 0; i < 9; i++) new int[99]; } TEST(A, B) { FAIL(); }"
    build(source, rig.workspace / "leak_test", flags=["-fsanitize=address"])
    ran = rig.run("gtest", globs=("leak_test",))
    assert ran.end.reason == "step-failed"
    assert "LeakSanitizer" in ran.end.message


def test_a_crash_between_tests_is_incomplete_and_other_suites_run(gtest):
    ran = gtest("Bad.*:SetUpDies.*:Last.*")
    assert ran.statuses == {"x_test::Bad.Sum": ["failed"], "x_test::Last.One": ["passed"]}
    assert ran.end.reason == "incomplete"
    assert "1 test did not run: x_test::SetUpDies.Test" in ran.end.message


def test_fail_fast_never_turns_the_rest_into_skips(gtest):
    ran = gtest("Flaky.*:Last.*", "--gtest_fail_fast", retries=1)
    assert (ran.end.status, ran.statuses["x_test::Last.One"]) == ("passed", ["passed"])
    ran = gtest("Bad.*:Last.*", env={"GTEST_FAIL_FAST": "1"}, retries=1)
    assert (ran.end.reason, list(ran.statuses)) == ("incomplete", ["x_test::Bad.Sum"])


def test_keeping_going_overrides_fail_fast(gtest):
    end = gtest("Bad.*:Last.*", "--gtest_fail_fast").end
    assert (end.reach, end.unreached) == ("stopped", "x_test::Last.One")
    ran = gtest("Bad.*:Last.*", "--gtest_fail_fast", env={"GTEST_FAIL_FAST": "1"}, keep_going=True)
    assert (ran.end.reach, ran.alone("x_test::Last.One")) == ("end", [False])


def test_a_list_runs_no_test(gtest):
    ran = gtest("Bad.*:Crash.*", list_only=True)
    assert ran.statuses == {"x_test::Bad.Sum": ["skipped"], "x_test::Crash.Segv": ["skipped"]}
    assert (ran.end.status, ran.end.executed) == ("passed", {})


def test_only_edited_tests_that_passed_are_repeated(gtest, monkeypatch):
    monkeypatch.setattr("rigci.workers.steps.suites.ledger._LEAST_SECONDS", 600)
    ran = gtest("Good.*:Sizes/*", edited=("Odd", "Two", "Good"))
    assert [len(statuses) for statuses in ran.statuses.values()] == [1, 21, 21, 1]


def test_a_pass_in_the_same_process_cancels_no_failure(gtest):
    ran = gtest("Flaky.*", "--gtest_repeat=2")
    assert (ran.end.reason, ran.statuses) == ("tests-failed", {"x_test::Flaky.Once": ["failed"]})


def test_disabled_tests_run_when_asked_for(gtest):
    ran = gtest("Off.DISABLED*", "--gtest_also_run_disabled_tests")
    assert ran.statuses == {"x_test::Off.DISABLED_Old": ["passed"]}


@pytest.mark.parametrize(
    ("allowed", "executed"),
    [(False, {"x_test": 0}), (("y*",), {"x_test": 0}), (("x_*",), {}), (True, {})],
)
def test_a_binary_that_executes_nothing_is_reported(gtest, allowed, executed):
    assert gtest("Off.*", allow_empty=allowed).end.executed == executed


def test_binaries_with_one_base_name_go_by_their_paths(rig, gtest):
    for folder in ("cpu", "n p'u"):
        build(SOURCE, rig.workspace / folder / "y_test")
    ran = gtest("Last.*", globs=("**/*_test",))
    assert ran.end.executed == {"cpu/y_test": 1, "n p'u/y_test": 1, "x_test": 1}
    assert "cpu/y_test::Last.One" in ran.statuses


def test_a_glob_that_matches_nothing_is_named(gtest):
    ran = gtest("*", globs=("x_test", "typo*"))
    assert ran.end.message == "no file matches 'typo*' in the workspace"


def test_binaries_that_cannot_start_say_why_and_the_rest_run(rig, gtest):
    build(SOURCE, rig.workspace / "plain_test").chmod(0o644)
    needy = build(SOURCE, rig.workspace / "needy_test")
    needy.write_bytes(needy.read_bytes().replace(b"libstdc++.so.6", b"libQnnHtp.so.6"))
    # For no machine at all, since the host may have an emulator registered for aarch64.
    foreign = build(SOURCE, rig.workspace / "foreign_test")
    foreign.write_bytes(foreign.read_bytes()[:18] + b"\xff\x7f" + foreign.read_bytes()[20:])
    ran = gtest("Last.*")
    assert (ran.end.reason, ran.end.executed) == ("step-failed", {"x_test": 1})
    assert "libQnnHtp.so.6" in ran.end.message
    assert "Permission denied" in ran.end.message
    assert "architecture" in ran.end.message


def test_selected_tests_run_in_their_natural_order_in_one_process(rig, gtest):
    (rig.workspace / "broken_test").write_text("not a program")
    ran = gtest("*", tests=("x_test::Order.Victim", "x_test::Order.Pollutes", "x_test::Good"))
    assert list(ran.statuses.items()) == [
        ("x_test::Order.Pollutes", ["passed"]),
        ("x_test::Order.Victim", ["failed"]),
    ]
    assert ran.end.reason == "tests-failed"
    ran = gtest("*", tests=("x_test::No.Such",))
    assert (ran.end.status, ran.end.executed, ran.tries) == ("passed", {}, [])


def test_repeat_runs_everything_again_and_replaces_retries(gtest):
    ran = gtest("Good.One:Bad.*", repeat=3, retries=5)
    assert ran.statuses == {"x_test::Good.One": ["passed"] * 3, "x_test::Bad.Sum": ["failed"] * 3}
    assert not any(attempt.alone for attempt in ran.tries)


def test_shards_split_all_binaries_by_duration(rig, gtest):
    shutil.copy(rig.workspace / "x_test", rig.workspace / "y_test")
    durations = {"y_test::Good.Two": 50, "x_test::Good.One": 1, "x_test::Good.Two": 2}
    one, two = (gtest("Good.*", shard=n, shards=2, durations=durations) for n in (1, 2))
    assert list(one.statuses) == ["y_test::Good.Two"]
    assert list(two.statuses) == ["x_test::Good.One", "x_test::Good.Two", "y_test::Good.One"]
    assert one.end.executed == {"x_test": 0, "y_test": 1}
    assert one.end.listing == two.end.listing != ""


def test_more_ids_fit_than_any_command_line_holds(gtest):
    # 4 MB of ids, as 100,000 usual ones come to, are left to run after the crash.
    ran = gtest("Crash.*:Made.Many*", env={"MANY": "5000", "PADDING": "_" * 770})
    assert (ran.end.reason, ran.end.executed) == ("tests-failed", {"x_test": 5001})


def test_a_binary_built_with_abseil_gets_abseils_flag_file(rig, gtest):
    rig.write(
        {
            "absl": """
                #!/bin/bash
                case "$*" in *--gtest_flagfile*)
                  echo "ERROR: Unknown command line flag 'gtest_flagfile'"; exit 1
                esac
                exec ./x_test "${@/#--flagfile/--gtest_flagfile}"
            """
        }
    )
    ran = gtest("Made.Many*", globs=("absl",), env={"MANY": "400"}, shards=2)
    assert (ran.end.status, ran.end.executed) == ("passed", {"absl": 200})


def test_on_a_device(rig, device):
    rig.deploy(device, build(SOURCE, rig.workspace / "out/x y_test"))
    ran = rig.run(
        "gtest",
        globs=("*_test",),
        args=("--gtest_filter=SafeDeath*:Flaky.*:Crash.*:Hang.*:Made.Many*",),
        env={"MANY": "200"},
        test_timeout=3,
        lease=device,
    )
    assert (ran.end.reason, ran.end.executed) == ("tests-failed", {"x y_test": 204})
    assert ran.end.message.startswith("3 tests failed")
    assert "SIGSEGV" in ran.first("x y_test::Crash.Segv").case.message
    assert "timed out" in ran.first("x y_test::Hang.Forever").case.message


def test_an_aarch64_binary_under_an_emulator(rig):
    source = "TEST(A, Aborts) { abort(); } TEST(A, Passes) {}"
    with rig.virtual_device(emulator=(need("qemu-aarch64"),)) as device:
        rig.deploy(device, build(source, rig.workspace / "arm_test", aarch64=True))
        ran = rig.run("gtest", globs=("*_test",), retries=1, lease=device)
    assert list(ran.statuses.values()) == [["failed", "failed"], ["passed"]]
    assert "SIGABRT" in ran.first("arm_test::A.Aborts").case.message


def test_an_environment_that_skips_executes_nothing(gtest):
    ran = gtest("Good.*", env={"NO_DSP": "1"})
    assert ran.statuses == {"x_test::Good.One": ["skipped"], "x_test::Good.Two": ["skipped"]}
    assert (ran.end.reason, ran.end.executed) == (None, {"x_test": 0})


@pytest.mark.parametrize(
    ("flag", "report"), [("", ()), ("--gtest_output=xml:r.xml", ("r.xml",))], ids=["console", "xml"]
)
def test_the_passes_that_a_skipping_environment_claims_are_skips(rig, gtest, flag, report):
    command = f"NO_DSP=1 ./x_test --gtest_filter='Good.*' {flag}"
    ran = rig.run("test", command=command, report=report)
    assert (ran.end.reason, set(ran.end.executed.values())) == (None, {0})


@pytest.mark.parametrize(
    ("first", "reason", "cause"),
    [
        ("Quits.*", "incomplete", "closing totals"),
        ("Bad.*", "step-failed", "Bad.Sum failed, and no report says so"),
        ("SetUpFails.*", "step-failed", "outside any test"),
        ("Last.*", None, ""),
    ],
)
def test_a_passing_report_does_not_hide_what_an_earlier_binary_printed(
    rig, gtest, first, reason, cause
):
    once = "./x_test --gtest_output=xml:r.xml --gtest_filter"
    ran = rig.run("test", command=f"{once}='{first}' || :; {once}='Good.*'", report=("r.xml",))
    assert ran.end.reason == reason
    assert cause in ran.end.message


NOISY = r"""
#include <gtest/gtest.h>
TEST(Dsp, Adds) {}
TEST(Dsp, Muls) {}
int main(int argc, char** argv) {
  printf("%s", getenv("BEFORE") ?: "");
  testing::InitGoogleTest(&argc, argv);
  int code = RUN_ALL_TESTS();
  printf("%s", getenv("AFTER") ?: "");
  return code;
}
"""
BOTH_PASS = {"x_test::Dsp.Adds": ["passed"], "x_test::Dsp.Muls": ["passed"]}


def test_no_banner_changes_the_list(rig):
    build(NOISY, rig.workspace / "x_test")
    for env in ({"BEFORE": "Done.\n  fast\n"}, {"BEFORE": "Loading"}, {"AFTER": "  peak\n"}):
        ran = rig.run("gtest", globs=("x_test",), env=env)
        assert (ran.end.status, ran.statuses) == ("passed", BOTH_PASS)


def test_a_binary_that_writes_no_list_among_other_output(rig):
    script = r"""
        #!/bin/sh
        case "$*" in *list_tests*)
          printf 'Starting...\n  fast\nLoading... Dsp.\n  Adds\n  Muls\nMemory:\n  peak\n'; exit
        esac
        printf '[ RUN      ] Dsp.AddsI/dsp: up\n\n'
        printf '[       O[   12.345678] usb: up\nK ] Dsp.Adds (0 ms)\n'
        printf '[ RUN      ] Dsp.Muls\n[       OK ] Dsp.MulsI/dsp: down\n (0 ms)\n'
        printf '[==========] 2 tests from 1 test suite ran. (0 ms total)\n'
    """
    rig.write({"x_test": script})
    ran = rig.run("gtest", globs=("x_test",))
    assert (ran.end.status, ran.statuses) == ("passed", BOTH_PASS)
