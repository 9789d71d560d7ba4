import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rigci.orchestrator.reports import digest, junit, markdown, text
from rigci.orchestrator.reports.wording import duration, one_line
from tests.reports import case, failure, job, run, saying

PIECES = [
    *"@#!*_`~[]()<>|\\&$:-+=.1 \n\r\t\x00\x1b\u2028\ufffe",
    *("@ada", "#12", "GH-3", "o/r#4", "```", "<b>", "</details>", "&#64;", "ada", "]]>"),
    *("![i](u)", "[l](u)", "https://example.org/o/r/issues/1", "www.example.org", "\x1b[31m"),
]
AWKWARD = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)
LIVE = re.compile(r"@\w|[#!]\d|GH-\d|://|www\.")


class Page(HTMLParser):
    """Markdown as a forge shows it: its tags, and the text that is searched for mentions."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.prose, self.in_code = [], "", False
        self.feed(MarkdownIt().enable(["table", "strikethrough"]).render(source))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.in_code = tag == "code"

    def handle_endtag(self, tag):
        self.in_code = False

    def handle_data(self, data):
        self.prose += "" if self.in_code else data


@given(AWKWARD)
def test_users_text_changes_no_markup_and_mentions_nobody(words):
    words = f"x{words}x"
    page = Page(markdown.render(saying(words)))
    assert page.tags == Page(markdown.render(saying("plain"))).tags
    assert not LIVE.search(page.prose)


@given(AWKWARD)
@example("1. x")
@example("# x")
@example("- x")
@example("---")
def test_escaped_text_reads_as_written(words):
    page = Page(markdown.text(words))
    assert set(page.tags) <= {"p"}
    assert page.prose.replace("\u200b", "").strip() == one_line(words).strip()


@given(AWKWARD)
@example("```\nopen fence")
@example("<!-- open comment")
@example("\\@ada &commat;ada &num;1 #&#49;")
def test_a_steps_summary_stays_in_its_place(words):
    page = Page(f"{markdown.quoted(words)}\n\n###### after")
    assert page.tags[-1] == "h6"
    assert not {"b", "img", "details"} & set(page.tags)
    assert not re.search(r"@\w|#\d", page.prose)


def test_a_steps_summary_keeps_its_tables():
    assert "table" in Page(markdown.quoted("| a |\n|---|\n| **1** |")).tags


def test_a_section_is_cut_with_a_count():
    failures = [failure(f"t{n}") for n in range(5)]
    section = markdown.failure_section([run(job("a", "failed", failures=failures))], "new", 2)
    assert "New failures (5)" in section
    assert "`t2`" not in section
    assert "and 3 more" in section


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (run(job(), job()), "All 2 jobs passed"),
        (
            run(job("a", "failed", failures=[failure(), failure(), failure("b", "broken-trunk")])),
            "2 new failures, 1 unrelated",
        ),
        (run(job(failures=[failure("a", "flaky")])), "Nothing blocks, 1 flaky test"),
        (
            run(job(failures=[failure("a", "flaky"), failure("b", "broken-trunk")])),
            "Nothing blocks, 1 unrelated failure, 1 flaky test",
        ),
        (
            run(job("a", "failed", failures=[failure("a", "broken-trunk")])),
            "1 job not fully tested, 1 unrelated",
        ),
        (run(job(), job("b", "cancelled")), "1 job not fully tested"),
        (run(job(), job("b", "running"), status="running"), "1 job pending"),
        (run(job(), status="running", blocking=True), "Triage pending"),
        (run(job(), status="cancelled", blocking=True), "Not fully tested"),
        (run(status="failed", blocking=True), "1 flow could not run"),
        (run(job("a", "queued"), status="awaiting-approval"), "1 flow awaiting approval"),
    ],
)
def test_headline(report, expected):
    assert digest.headline([report]) == expected


def test_text_is_by_soc_and_binary_and_marks_what_executed_nothing():
    groups = [
        {"name": "relu_test", "tests": {"passed": 22}, "duration": 0.4},
        {"name": "dsp_backend_test", "tests": {"skipped": 10}},
    ]
    tests = {"passed": 22, "skipped": 10}
    real = job("phone", "failed", reason="no-tests", soc="SM8650", groups=groups, tests=tests)
    virtual = job("sim", soc="SM8650", virtual=True, tests={"passed": 3})
    lines = [
        " ".join(line.strip("=").split()) for line in text.render(run(real, virtual)).split("\n")
    ]
    assert lines[lines.index("SM8650") :] == [
        "SM8650",
        "phone: failed, no-tests",
        "relu_test PASSED 22 passed in 0.4s",
        "dsp_backend_test NOTHING EXECUTED 10 skipped",
        "Total on SM8650: 22 passed, 10 skipped",
        "",
        "SM8650 (virtual)",
        "sim: passed",
        "3 passed",
        "Total on SM8650 (virtual): 3 passed",
        "",
    ]


@given(AWKWARD)
def test_junit_is_xml_and_text_has_no_escape_codes_whatever_the_words(words):
    xml = junit.render(saying(words), {1: [case(words, "failed", message=words, file=words)]})
    assert ElementTree.fromstring(xml.encode()).get("failures") != "0"
    assert not re.search("[\x00\x1b\r]", text.render(saying(words)))


def outcomes(report, cases=()):
    root = ElementTree.fromstring(junit.render(report, {1: cases}).encode())
    found = {each.get("name"): [child.tag for child in each] for each in root.iter("testcase")}
    assert root.get("tests") == str(len(found))
    return found


@pytest.mark.parametrize(
    ("status", "tag"),
    [
        ("failed", "failure"),
        *((each, "error") for each in ("error", "cancelled", "skipped", "running")),
    ],
)
def test_junit_is_not_green_for_a_job_that_did_not_pass(status, tag):
    assert outcomes(run(job("a", status)), [case("t", "passed")]) == {"t": [], "(job)": [tag]}


def test_junit_is_not_green_for_a_run_without_jobs():
    assert outcomes(run(status="failed", blocking=True, message="ci.yml:3: wrong")) == {
        "(run)": ["error"]
    }


def test_junit_gives_each_test_its_outcome():
    failures = [
        failure("bad"),
        failure("order"),
        failure("shaky", "flaky"),
        failure(None, step="cc"),
    ]
    statuses = {
        "ok": "passed",
        "bad": "failed",
        "order": "flaky",
        "shaky": "flaky",
        "off": "skipped",
    }
    cases = [case(name, status) for name, status in statuses.items()]
    assert outcomes(run(job("a", "failed", failures=failures)), cases) == {
        "ok": [],
        "bad": ["failure"],
        "order": ["failure"],
        "shaky": ["flakyFailure"],
        "off": ["skipped"],
        "cc": ["failure"],
    }


def test_junit_is_green_for_a_job_that_was_redone_and_passed():
    assert outcomes(run(job(failures=[failure(None, "infra")]))) == {"(job)": []}


def test_lost_tests_say_since_when_unless_that_is_the_base():
    lost = job(removed_tests=["gone"], omissions_since="b" * 40)
    assert "removed: gone" in text.render(run(lost, base="b" * 40))
    assert "removed since bbbbbbbbbb: gone" in text.render(run(lost, base="c" * 40))


def test_durations():
    seconds = [0.04, 5, 59.6, 125, 7260, 90000]
    assert list(map(duration, seconds)) == ["0.0s", "5s", "1m 00s", "2m 05s", "2h 01m", "1d 1h"]
