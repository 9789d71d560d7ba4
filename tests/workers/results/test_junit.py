import subprocess

import pytest

from rigci.flows.errors import InputError
from rigci.flows.wire.cases import Counts
from rigci.workers.results import read_file
from rigci.workers.results import report as limits
from rigci.workers.results.report import MESSAGE_CHARACTERS
from tests.programs import need
from tests.workers.results.samples import FAILING, case, read, statuses


def suite(body, attributes='name="s"'):
    return read(f"<testsuites><testsuite {attributes}>{body}</testsuite></testsuites>")


@pytest.mark.parametrize(
    ("attributes", "body", "status"),
    [
        ("", "", "passed"),
        ("", "<error/>", "failed"),
        ("", "<failure/><skipped/>", "failed"),
        ('status="disabled"', "<failure/>", "failed"),
        ('status="fail"', "", "failed"),
        ('status="notrun" result="suppressed"', "", "skipped"),
        ('status="run" result="skipped"', "", "skipped"),
        ("", "<flakyFailure><stackTrace>x</stackTrace></flakyFailure>", "flaky"),
        ("", "<failure/><rerunFailure/>", "failed"),
        ("", "<system-out>&lt;failure/&gt;</system-out>", "passed"),
    ],
)
def test_status(attributes, body, status):
    reading = suite(f'<testcase classname="C" name="t" {attributes}>{body}</testcase>')
    assert statuses(reading) == {"C.t": status}


@pytest.mark.parametrize(
    ("suite_name", "attributes", "id"),
    [
        ("pytest", 'classname="tests.test_a.T" name="test_b[1]"', "tests.test_a.T.test_b[1]"),
        ("pytest", 'classname="" name="tests.test_broken"', "tests.test_broken"),
        ("a.test.js", 'classname="adds up" name="adds up"', "adds up"),
        ("a.test.js", 'name="adds up"', "a.test.js.adds up"),
        ("T-20260102", 'classname="T" name="test_a"', "T.test_a"),
        ("Relu", 'classname="" name=""', "Relu"),
    ],
)
def test_id(suite_name, attributes, id):
    assert suite(f"<testcase {attributes}/>", f'name="{suite_name}"').cases[0].id == id


def test_repeated_ids_are_kept():
    reading = suite('<testcase name="t"><failure/></testcase><testcase name="t"/>')
    assert reading.counts == Counts(passed=1, failed=1)


def test_message_place_and_time():
    failure = '<failure file="a.cpp" line="19" message="v == 1">&#27;[31mred&#0;\x01</failure>'
    (found,) = suite(f'<testcase name="t" time="1,234.5">{failure}</testcase>').cases
    assert (found.message, found.file, found.line) == ("v == 1\nred", "a.cpp", 19)
    assert found.duration == 1234.5
    assert suite('<testcase name="t" time="nan" line="²"/>').cases[0].duration is None


@pytest.mark.parametrize(
    ("body", "attributes", "problem"),
    [
        ('<error message="no device"/>', 'name="s"', "no device"),
        ("", 'name="s" errors="1"', "counts 1 failed"),
    ],
)
def test_a_failure_that_no_case_explains_is_not_green(body, attributes, problem):
    reading = suite(f'<testcase name="t"/>{body}', attributes)
    assert not reading.green
    assert problem in reading.problems[0]


def test_a_cut_report_keeps_its_cases():
    reading = read(FAILING["junit"].partition("ünequal")[0])
    assert statuses(reading) == {"Relu.Größe": "passed", "Relu.Clamps": "failed"}
    assert not reading.complete
    assert "cut off at line 5" in reading.problems[0]


def test_a_second_document_is_not_ignored():
    assert not read('<testsuite><testcase name="t"/></testsuite>' + FAILING["junit"]).complete


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "windows-1252"])
def test_the_declared_encoding_is_used(encoding):
    data = FAILING["junit"].replace("UTF-8", encoding).encode(encoding)
    assert read(data) == read(FAILING["junit"])


def test_entities_are_not_expanded_and_no_other_file_is_read(tmp_path):
    other, report = tmp_path / "other.dtd", tmp_path / "report.xml"
    other.write_text('<!ENTITY e "outside">')
    body = '<testsuite><testcase name="t"><failure>[&e;]</failure></testcase></testsuite>'
    for entity in ('"inside"', f'SYSTEM "{other.as_uri()}"'):
        report.write_text(f"<!DOCTYPE testsuite [<!ENTITY e {entity}>]>{body}")
        with pytest.raises(InputError, match="declares entities"):
            read_file(report)
    report.write_text(f'<!DOCTYPE testsuite SYSTEM "{other.as_uri()}">{body}')
    assert read_file(report).cases[0].message == "[]"


def test_limits_on_depth_and_tag_size(monkeypatch):
    assert "nested over" in read("<testsuite>" * 1000).problems[0]
    huge = f'<testcase name="t"><failure message="{"x" * 10**6}"/></testcase>'
    assert len(suite(huge).cases[0].message) == MESSAGE_CHARACTERS
    monkeypatch.setattr(limits, "XML_TAG_BYTES", 10**5)
    assert "one XML tag is over" in suite(huge).problems[0]


@pytest.mark.parametrize(
    ("folder", "attributes", "id"),
    [
        ("ops/a_test", 'classname="Relu" name="Clamps"', "//ops:a_test::Relu.Clamps"),
        ("ops/b_test/shard_2_of_3", 'classname="Relu" name="Clamps"', "//ops:b_test::Relu.Clamps"),
        ("ops/c_test", 'name="ops/c_test"', "//ops:c_test"),
    ],
)
def test_bazel_targets_keep_ids_apart(tmp_path, folder, attributes, id):
    report = tmp_path / "bazel-testlogs" / folder / "test.xml"
    report.parent.mkdir(parents=True)
    report.write_text(f'<testsuite name="ops/c_test"><testcase {attributes}/></testsuite>')
    assert statuses(read_file(report)) == {id: "passed"}


def test_real_ctest(tmp_path):
    (tmp_path / "CTestTestfile.cmake").write_text("""
        add_test(good sh -c "true")
        add_test(bad sh -c "echo wrong sum && false")
        add_test(skips sh -c "exit 77")
        add_test(off sh -c "true")
        add_test(unbuilt ./no_such_binary)
        set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
        set_tests_properties(off PROPERTIES DISABLED TRUE)
    """)
    subprocess.run([need("ctest"), "--output-junit", "out.xml"], cwd=tmp_path, capture_output=True)
    reading = read_file(tmp_path / "out.xml")
    assert statuses(reading) == {
        "good": "passed",
        "bad": "failed",
        "skips": "skipped",
        "off": "skipped",
        "unbuilt": "failed",
    }
    assert "wrong sum" in case(reading, "bad").message


TRY = '<testcase classname="m" name="t"/>'
BAD_TRY = '<testcase classname="m" name="t"><failure>cold</failure></testcase>'
BAD_TEARDOWN = '<testcase classname="m" name="t"><error message="failed on teardown"/></testcase>'


@pytest.mark.parametrize(
    ("header", "body", "counts"),
    [
        ('name="pytest" tests="1"', TRY * 3, Counts(flaky=1)),
        ('name="renamed" tests="1"', TRY * 2, Counts(flaky=1)),
        ('name="pytest" tests="1" failures="1"', TRY * 2 + BAD_TRY, Counts(failed=1)),
        ('name="pytest" tests="2" failures="1"', BAD_TRY + BAD_TEARDOWN, Counts(failed=1)),
        ('name="s" tests="1" failures="0"', BAD_TRY + TRY, Counts(flaky=1)),
        ('name="s" tests="1" failures="1"', BAD_TRY + TRY, Counts(failed=1)),
        ('name="s" tests="2" failures="1"', BAD_TRY + TRY, Counts(passed=1, failed=1)),
        ('name="pytest" tests="2"', TRY * 2, Counts(passed=2)),
    ],
)
def test_tries_that_the_header_does_not_count_are_one_test(header, body, counts):
    reading = suite(body, header)
    assert (reading.counts, reading.problems) == (counts, ())


@pytest.mark.parametrize(
    ("header", "skip"),
    [
        ('hostname="tbd" failures="0"', 'message="TEST_CASE tagged with !mayfail"'),
        ('failures="1"', 'type="todo"'),
    ],
)
def test_an_expected_failure_is_a_skip(header, skip):
    reading = suite(f'{TRY}<testcase name="u"><skipped {skip}/><failure/></testcase>', header)
    assert (reading.counts, reading.green) == (Counts(passed=1, skipped=1), True)


def test_catch2_counts_assertions_in_its_header():
    assert suite(BAD_TRY, 'hostname="tbd" failures="2"').problems == ()
    assert suite(TRY, 'hostname="tbd" failures="2"').problems != ()
