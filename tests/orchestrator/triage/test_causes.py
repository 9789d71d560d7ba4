"""Whether two failures have one cause: on what real runners and tools print, and on noise."""

import random
import re
import shlex
import string
import subprocess
import sys
import uuid
from collections import defaultdict

import pytest

from rigci.flows.excerpts import shorten
from rigci.orchestrator.triage.rules.causes import Likeness, compare, symptom, unshared_line
from rigci.workers.results import OutputReader, read_file
from tests.googletest import build
from tests.programs import need
from tests.workers.steps.conftest import Rig

SAME, DIFFERENT, UNSURE, SILENT = Likeness
PYTHON = shlex.quote(sys.executable)
RUFF = [sys.executable, "-m", "ruff"]

# In these sources, «a¦b» is a on the base and after a harmless edit, and b after a guilty one.
PYTEST_SOURCE = '''
import json, os, pytest, time
class Missing(Exception): pass
class Gone(Exception): pass
def add(a, b): return a + b + «1¦2»
def find(key): return {}[key]
def seek(key): return {}[key]
def test_value(): assert add(2,2)==4, 'the sum of two and two is wrong'
def test_kind(): raise «Missing¦Gone»('no model')
def test_origin(): «find¦seek»('key')
def test_caller_of_a_library(): «json.loads('{')¦parse()»
def parse(): json.loads('{')
def test_lambda(): sorted([0], key=lambda x: «1 / x¦x.y»)
def test_chain():
    try: «find('key')¦raise Missing('lost')»
    except KeyError as error: raise Missing('lost') from error
def test_group(): raise ExceptionGroup('several', [Gone(1), «Gone(2)¦Gone(2), Gone(3)»])
def test_address(): assert object() == «1¦2»
def test_spaces(): assert 'x' * 200 + '\\n«a b¦a  b»\\n' + 'x' * 200 == 'x'
def test_output():
    print(time.time(), 'E   noise')
    assert add(1, 1) == 2
def test_workspace(): open(os.path.abspath('«data¦date»/model.bin'))
@pytest.mark.parametrize('n', [1])
def test_parameter(n): assert add(n, n) == 2
@pytest.fixture
def untidy():
    yield
    «pass¦raise OSError('busy')»
def test_second_failure(untidy): assert 1 == 2
def documented():
    """
    >>> add(1, 1)
    2
    """
'''
UNITTEST_SOURCE = """
import unittest
class T(unittest.TestCase):
    def test_value(self):
        '''Adds two numbers. COMMENT'''
        self.assertEqual(2+2+«1¦2», 4, 'the sum of two and two is wrong')
    def test_subtests(self):
        for n in «[1]¦[1, 2]»:
            with self.subTest(n=n): self.assertTrue(False)
"""
GTEST_SOURCE = r"""
TEST(SIDE, Value) { int n = «3¦4»; EXPECT_EQ(n~-~1,~(std::vector<int>{1,~-1}[0])); }
TEST(SIDE, Literal) { std::string s = "«x¦x »"; EXPECT_EQ(s, "a long`literal"); }
TEST(SIDE, Second) { EXPECT_LT(2,~1); «¦EXPECT_LT(2,~1);» }
TEST(SIDE, Earlier) { bool a = «true¦false», b = false; ASSERT_TRUE(a); ASSERT_TRUE(b); }
TEST(SIDE, Throws) { throw std::runtime_error("no «npu¦gpu»"); }
TEST(SIDE, Death) { int n = «2¦3»; EXPECT_EXIT({~exit(n);~}, testing::ExitedWithCode(1), ""); }
TEST(SIDE, Signal) { raise(«SIGKILL¦SIGTERM»); }
TEST(SIDE, CrashBehind) { EXPECT_EQ(1,~2); fflush(stdout); «¦raise(SIGKILL);» }
TEST(SIDE, Heap) { «peek¦poke»(new int[4]); }
"""
SIDES = ("base", "harmless", "guilty")


def version(source, side):
    return re.sub("«(.*?)¦(.*?)»", r"\2" if side == "guilty" else r"\1", source, flags=re.S)


def slot(tmp_path, side):
    return tmp_path / side / f"slot-{SIDES.index(side) + 1}" / "work"


def write_python(file, source, side):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(version(source, side).replace("COMMENT", side))
    if side == "harmless":
        subprocess.run([*RUFF, "format", "-qn", "--isolated", "--line-length=30", file], check=True)
        commented = re.sub(r"(?m)[:)]$(?!\n +2$)", r"\g<0>  # def why():", file.read_text())
        file.write_text("# moved\n" * 9 + commented)


def judged(messages):
    """The tests that a harmless edit makes another failure, and those that hide a guilty one."""
    base, harmless, guilty = (messages[side] for side in SIDES)
    assert base.keys() == harmless.keys() == guilty.keys()
    renamed = [t for t in base if len({symptom(text) for text in base[t] + harmless[t]}) > 1]
    return (
        [test for test in base if compare(harmless[test], base[test]) is not SAME] + renamed,
        [test for test in base if compare(guilty[test], base[test]) in (SAME, SILENT)],
    )


def gather(found, cases):
    for case in cases:
        if case.status == "failed":
            found.setdefault(case.id, []).append(case.message)


@pytest.mark.parametrize("style", ["auto --showlocals", "native"])
def test_pytest_through_the_plugin_the_console_and_junit(tmp_path, style):
    messages = defaultdict(lambda: defaultdict(dict))
    command = f"{PYTHON} -m pytest -vv --doctest-modules --junitxml=r.xml --tb={style}"
    for side in SIDES:
        rig = Rig(slot(tmp_path, side))
        write_python(rig.workspace / "test_x.py", PYTEST_SOURCE, side)
        for _ in range(1 if side == "guilty" else 2):
            ran = rig.run(
                "pytest", command=f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {command}", retries=0
            )
            console = OutputReader()
            console.feed(ran.log.encode())
            gather(messages["plugin"][side], (one.case for one in ran.tries))
            gather(messages["console"][side], console.finish().cases)
            gather(messages["junit"][side], read_file(rig.workspace / "r.xml").cases)
    for reader in ("plugin", "console", "junit"):
        assert len(messages[reader]["base"]) == 14
        assert judged(messages[reader]) == ([], []), reader


def test_unittest(tmp_path):
    messages = defaultdict(dict)
    for side in SIDES:
        rig = Rig(slot(tmp_path, side))
        write_python(rig.workspace / "test_x.py", UNITTEST_SOURCE, side)
        ran = rig.run("test", command=f"{PYTHON} -m unittest -v", retries=0)
        gather(messages[side], (one.case for one in ran.tries))
    assert judged(messages) == ([], [])
    fewer, more = (messages[side]["test_x.T.test_subtests"] for side in ("base", "guilty"))
    assert compare(fewer, more) is SAME, "a change may fix one of two subtests"


def test_googletest_managed_and_as_a_whole_log(tmp_path):
    source = "#include <csignal>\n"
    source += "".join(f"int {name}(int *p) {{ return p[4]; }}\n" for name in ("peek", "poke"))
    for side in SIDES:
        spaces = {"~": " ", "`": ' " "'} if side == "harmless" else {"~": "", "`": " "}
        source += version(GTEST_SOURCE, side).replace("SIDE", side).translate(str.maketrans(spaces))
    rig = Rig(tmp_path)
    binary = build(source, rig.workspace / "t", flags=("-g1", "-fsanitize=address"))
    managed, logs = defaultdict(dict), defaultdict(dict)
    for one in rig.run("gtest", globs=("t",), retries=0).tries:
        side, test = one.case.id.removeprefix("t::").split(".")
        managed[side][test] = [one.case.message]
        if test != "Signal":
            command = [binary, f"--gtest_filter={side}.{test}"]
            log = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
            logs[side][test] = [log.decode().replace(side, "Ops")]
    assert len(managed["base"]) == 9
    assert judged(managed) == judged(logs) == ([], [])


def long_frame(source_lines, error):
    source = "".join(f"        step_{number}()\n" for number in range(source_lines))
    marked = "".join(f"E       {line}\n" for line in error)
    return f"got = 5\n\n    def check(got):\n{source}>       assert got\n{marked}\nhelp.py:9: Error"


def test_a_bare_assertion_is_told_by_its_arguments():
    message = long_frame(1, ["AssertionError"])
    assert compare([message.replace("got = 5", "got = 6")] * 6, [message] * 6) is DIFFERENT


def test_a_cut_that_moves_with_the_source_changes_nothing():
    error = ["ValueError: rows", *(f"row {number}" for number in range(3000))]
    short, long = (shorten(long_frame(lines, error), 8000) for lines in (1, 30))
    assert short.count("row ") != long.count("row ")
    assert compare([long], [short]) is SAME
    assert compare([long.replace("row 7\n", "row 8\n")], [short]) is not SAME


@pytest.mark.parametrize("empty", ["", " \n", "Failed", "exited with an error status"])
def test_empty_messages_prove_nothing(empty):
    assert compare([empty] * 2, [empty] * 2) is SILENT
    assert compare(["killed by SIGSEGV"] * 2, [empty] * 2) is DIFFERENT


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("killed by SIGSEGV", "killed by SIGABRT"),
        ("the test did not finish: exit code 1", "the test did not finish: exit code 2"),
        ("expected 3, got 4", "expected 3, got 5"),
        ("expected 3, got 4", "expected 3, got -4"),
        ("status 0x80000406", "status 0x80000414"),
        ("cpu/ops.cc:1: error: no x", "npu/ops.cc:1: error: no x"),
        ("GET /api/v1/users", "GET /api/v2/users"),
        ("refused by db.example.org:5432", "refused by db.example.org:5433"),
        ("got [1, 2]", "got [2, 1]"),
        ("took 11 ms", "took 11 s"),
    ],
)
def test_a_steady_difference_is_never_noise(one, other):
    assert compare([one] * 2, [other] * 2) in (DIFFERENT, UNSURE)
    assert compare([one] * 8, [other] * 8) is DIFFERENT


def test_a_status_is_never_noise_though_it_varies():
    theirs = [f"exit code {code}" for code in (1, 2, 3, 4) * 2]
    assert compare(["exit code 2", "exit code 3"], theirs) is SAME
    assert compare([*theirs[1:], "exit code 5"], theirs) is DIFFERENT


def test_one_slow_start_on_the_base_excuses_no_slowness():
    theirs = [f"took {ms} ms" for ms in (950, 11, 12, 11, 13, 12, 11, 12)]
    assert compare([f"took {900 + ms} ms" for ms in range(8)], theirs) is DIFFERENT
    assert compare([f"took {ms} ms" for ms in (14, 15, 400, 14, 16, 14, 15, 14)], theirs) is SAME


NOISES = (
    lambda r: f"<Model at 0x7f{r.getrandbits(40):010x}>",
    lambda r: f"request {uuid.UUID(int=r.getrandbits(128))}",
    lambda r: f"pid {r.randrange(2, 4_000_000)}",
    lambda r: f"127.0.0.1:{r.randrange(32768, 61000)}",
    lambda r: f"2030-01-02T{r.randrange(24):02}:{r.randrange(60):02}:{r.uniform(10, 59):.3f}",
    lambda r: f"after {r.uniform(10, 14):.2f} ms",
    lambda r: f"/tmp/tmp{''.join(r.choices(string.ascii_lowercase + '_0123', k=8))}/out.bin",
    lambda r: f"key {r.randbytes(6)!r}",
    lambda r: "{" + ", ".join(r.sample(["'conv'", "'max pool'", "None", "7", "'relu'"], 5)) + "}",
)


def settle(ours, theirs):
    """As triage does: two tries of each side, and six more if those leave it open."""
    here, there = ([side() for _ in range(8)] for side in (ours, theirs))
    first = compare(here[:2], there[:2])
    return compare(here, there) if first is UNSURE else first


def noisy(chance, noises, fact):
    gap = chance.choice([", ", "\n"])
    at = chance.randrange(len(noises) + 1)
    parts = lambda: [noise(chance) for noise in noises]  # noqa: E731
    return lambda said: lambda: gap.join([*parts()[:at], fact(said), *parts()[at:]])


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_learned_and_hides_no_difference(seed):
    chance = random.Random(seed)
    facts = (
        (lambda value: f"got {value}", 4, 5),
        (lambda value: f"no {value} found", "npu", "gpu"),
        (lambda value: f"took {value + chance.random():.2f} ms", 11, 900),
        (lambda value: f"accuracy {value + chance.random() / 1000:.5f}", 0.9, 0.8),
        (lambda value: "wrong sum" + "\nleaked buffer" * value, 0, 1),
    )
    for _ in range(60):
        fact, old, new = chance.choice(facts)
        side = noisy(chance, chance.sample(NOISES, chance.randint(1, 3)), fact)
        assert settle(side(old), side(old)) is SAME, side(old)()
        assert settle(side(new), side(old)) is DIFFERENT, side(new)()


def test_a_symptom_leaves_out_values_unless_they_are_asked_for():
    four, five = "expected 3, got 4 at 0x7f00", "expected 3, got 5 at 0x7f11"
    assert symptom(four) == symptom(five) != symptom("no device")
    assert symptom(four, with_values=True) != symptom(five, with_values=True)
    assert symptom("killed by SIGSEGV") != symptom("killed by SIGABRT")
    assert symptom("exit code 1") != symptom("exit code 2")


def test_a_logged_exception_does_not_make_two_failures_one():
    logged = '  File "a.py", line 5, in relu\n    check(x)\nValueError: 7\n' + "noise\n" * 30
    crashed, wrong = f"{logged}Segmentation fault", f"{logged}wrong sum"
    assert symptom(crashed, with_values=True) != symptom(wrong, with_values=True)
    assert compare([crashed] * 6, [wrong] * 6) is DIFFERENT


def test_any_mixture_of_lines_is_read_and_is_like_itself():
    chance = random.Random(0)
    pool = [
        *long_frame(1, ["assert 1", "", " + where 1"]).splitlines(),
        *("a.py:3: in f", '  File "a.py", line 3, in f', "Traceback (most recent call last):"),
        *("[ RUN      ] A.B", "[  FAILED  ] A.B", "a.cc:3: Failure", "[... cut ...]", "(n=1)"),
        *("    #0 0x1 in f a.cc:3", "SUMMARY: AddressSanitizer: SEGV", "  ^^", " --> a.py:1:1"),
        *("During handling of the above", "--- Captured stdout call ---", "_ _ _", "\0\x0c²٣"),
    ]
    for _ in range(300):
        one, other = ("\n".join(chance.choices(pool, k=chance.randrange(15))) for _ in "ab")
        assert compare([one, other], [other, one]) in (SAME, SILENT)
        assert compare([one], [other]) in set(Likeness)
        assert unshared_line([one], [one]) is None


STEPS = {
    "compiler": ("gcc -Wall -c $PWD/a.c", "a.c", "int f(){int~unused=1;~return~1+«x¦y»;}"),
    "again": ("gcc -c a.c", "a.c", "int f(){~return~x;}«¦int g(){return x;}»"),
    "linker": ("gcc a.c", "a.c", "int a(),b();int main(){~int n=1;~return a()«¦+b()»;}"),
    "ruff": (f"{PYTHON} -m ruff check -n --isolated", "a.py", "import os,sys«¦,re»\nprint(x,x)\n"),
    "traceback": (f"{PYTHON} a.py", "a.py", "def load(name): return open(name)\nload('«a¦b»')\n"),
}


@pytest.mark.parametrize("tool", STEPS)
def test_the_output_of_a_step_without_tests(tmp_path, tool):
    command, name, source = STEPS[tool]
    need("gcc")
    outputs = {}
    for side in SIDES:
        file = slot(tmp_path, side) / name
        write_python(file, source, side if name == "a.py" else side.replace("harmless", "base"))
        gap = " // why\n  " if side == "harmless" else " "
        file.write_text(file.read_text().replace("~", gap))
        script = f"cd {shlex.quote(str(file.parent))}; {command} 2>&1"
        runs = [subprocess.run(script, shell=True, stdout=subprocess.PIPE, text=True) for _ in "ab"]
        assert all(run.returncode for run in runs)
        outputs[side] = [run.stdout for run in runs]
    assert unshared_line(outputs["harmless"], outputs["base"]) is None
    assert unshared_line(outputs["guilty"], outputs["base"]) in outputs["guilty"][0]


def test_a_tally_may_count_more_files_but_not_more_faults():
    base = "m.py:3: error: Wrong type  [misc]\nFound 1 error in 1 file (checked 1 source file)"
    assert unshared_line([base.replace("1 source file", "2 source files")], [base]) is None
    assert "2 errors" in unshared_line([base.replace("1 error", "2 errors")], [base])


def test_mypy_may_wrap_a_complaint_elsewhere():
    base = "m.py:9: error: Got int, expected\nstr  [misc]\n        return n\n               ^"
    moved = "m.py:10: error: Got int,\nexpected str  [misc]\n        return (\n               ^"
    assert unshared_line([moved], [base]) is None
    assert unshared_line([moved.replace("str", "bytes")], [base])


def test_the_process_id_in_a_shells_note_of_a_crash_is_no_part_of_a_cause():
    note = 'bash: line {}: {} {}      "$t"'.format
    assert compare([note(2, 32598, "Aborted")], [note(1, 412, "Aborted")]) is SAME
    assert (
        compare([note(1, 412, "Segmentation fault")] * 6, [note(1, 412, "Aborted")] * 6)
        is DIFFERENT
    )


def test_a_steps_failed_c_assertion_may_be_reformatted():
    line = "t: a.cc:{}: void f(): Assertion `{}' failed.".format
    assert unshared_line([line(9, "size( ) ==2")], [line(3, "size() == 2")]) is None
    assert unshared_line([line(3, "size() == 3")], [line(3, "size() == 2")])


def test_googletests_report_and_its_console_give_one_cause():
    message = "a.cc:9{0}\nValue of: ok\n  Actual: false\nunknown file{0}\nC++ exception".format
    assert compare([message("")], [message(": Failure")]) is SAME
