"""Untidy, cut, chunked, mixed and oversized input, in every format."""

import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigci.flows.wire.cases import Counts
from rigci.workers.results import report
from rigci.workers.results.lines import SLICE_BYTES, Line, LineReader
from tests.workers.results.samples import FAILING, ONE_EACH, assert_no_cut_is_green, pieces, read

CONSOLE = [name for name in FAILING if name != "junit"]
NOISE = "[ 12%] Building CXX object relu.o\nok\nUnpacking zlib (1.2.3) ...\nok  \tpkg/a\t0.1s\n"


def each_line(template):
    return lambda text: "".join(template.format(line) for line in text.splitlines()).encode()


UNTIDY = {
    "colour": each_line("\x1b[0;32m{}\x1b[m\x1b[K\n"),
    "crlf": each_line("{}\r\n"),
    "crcrlf": each_line("{}\r\r\n"),
    "cr": each_line("{}\r"),
    "nul": each_line("{}\0\0\n"),
    "github": each_line("2026-01-02T03:04:05.1234567Z {}\n"),
    "jenkins": each_line("[2026-01-02T03:04:05.123Z] {}\n"),
    "clock": each_line("03:04:05 {}\n"),
    "uptime": each_line("[   12.345678] {}\n"),
    "pasted": lambda text: text.replace(" ", "\xa0").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "no-last-newline": lambda text: text.rstrip().encode(),
}


def lines(data, cuts=()):
    reader = LineReader()
    return [line for piece in pieces(data, cuts) for line in reader.feed(piece)] + reader.finish()


@pytest.mark.parametrize("format", FAILING)
def test_format_is_detected_and_untidy_output_reads_as_clean(format):
    reading = read(FAILING[format])
    assert (reading.format, reading.complete, reading.counts) == (format, True, ONE_EACH)
    assert reading.problems == ()
    for name, spoil in UNTIDY.items():
        assert read(spoil(FAILING[format])) == reading, name


@pytest.mark.parametrize("format", FAILING)
def test_invalid_utf8_spoils_only_itself(format):
    reading = read(FAILING[format].encode("latin-1"))
    assert (reading.complete, reading.counts) == (True, ONE_EACH)


@pytest.mark.parametrize("format", FAILING)
@pytest.mark.parametrize("stray", [b"\xff", b"\0", b"\x81", b"a\0" * 9])
def test_a_stray_byte_does_not_change_the_encoding(format, stray):
    assert read(stray + b"\n" + FAILING[format].encode(), format) == read(FAILING[format])


@pytest.mark.parametrize("format", FAILING)
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_ascii_in_utf16_needs_no_mark(format, encoding):
    text = FAILING[format].encode("ascii", "replace").decode()
    assert read(text.replace("\n", "\r\n").encode(encoding)) == read(text)


@pytest.mark.parametrize("format", FAILING)
def test_no_cut_turns_a_failure_into_a_pass(format):
    assert_no_cut_is_green(FAILING[format])


@given(st.sampled_from(list(FAILING)), st.sampled_from(list(UNTIDY)), st.lists(st.integers(0)))
def test_any_chunks_give_the_same_reading(format, spoil, cuts):
    data = UNTIDY[spoil](FAILING[format])
    assert read(data, cuts=cuts) == read(data)


PARTS = [b"\r", b"\n", b"\0", b"a", b"\xc3", b"\xa9", b"\x1b[1m", b"\xff\xfe", b"01:02:03 "]


@given(st.lists(st.sampled_from(PARTS), max_size=40).map(b"".join))
def test_lines_read_byte_by_byte_are_the_same(data):
    assert lines(data, range(len(data))) == lines(data)


@pytest.mark.parametrize("format", FAILING)
def test_a_report_may_straddle_two_slices_at_any_place(format):
    text = FAILING[format]
    for inside in range(0, len(text), 7):
        padding = ("x" * 1023 + "\n") * (SLICE_BYTES // 1024 * 3)
        reading = read(padding[inside:] + text, "junit" if format == "junit" else None)
        assert reading == read(text), inside


def test_subtests_count_wherever_slices_end_and_however_much_they_print():
    passes = "".join(f"    ok {n} - part {n}\n" for n in range(1, 21))
    talk = ("x" * 1023 + "\n") * (SLICE_BYTES // 1024)
    text = f"{passes}    1..20\nok 1 - a\n    1..1\n{{}}    ok\n{{}}ok 2 - b\n1..2\n"
    whole = read(text.format("", ""))
    assert (whole.green, len(whole.cases)) == (True, 23)
    assert read(talk[len(passes) :] + text.format("", "")) == whole
    assert read(text.format(talk * 3, talk * 2)) == whole


def test_lines_know_their_place():
    assert lines(b"\x1b[1ma\r\r\n\n10%\r100%\nend") == [
        Line("a", 1, 0),
        Line("", 2, 8),
        Line("10%", 3, 9),
        Line("100%", 3, 13),
        Line("end", 4, 18),
    ]
    assert lines(b"\xff\xe9\nb\n")[1] == Line("b", 2, 3)
    assert lines("é\nb\n".encode("utf-16")) == [Line("é", 1, 0), Line("b", 2, 6)]


def test_a_long_line_keeps_both_ends_and_later_places():
    data = b"start" + b"x" * 10**6 + b"end\nnext\n"
    long, following = lines(data)
    assert (long.text[:5], long.text[-3:]) == ("start", "end")
    assert len(long.text) < report.LINE_BYTES
    assert following == Line("next", 2, len(data) - 5)
    assert lines(data, range(0, len(data), 9973)) == [long, following]


def test_a_long_message_keeps_both_ends():
    text = FAILING["gtest"].replace("ünequal\n", "filler\n" * 50_000 + "the end\n")
    message = read(text).cases[1].message
    assert message.startswith("relu.cc:7: Failure")
    assert message.endswith("the end")
    assert len(message) <= report.MESSAGE_CHARACTERS


@pytest.mark.parametrize("format", CONSOLE)
def test_build_noise_changes_nothing(format):
    assert read(NOISE + FAILING[format] + NOISE) == read(FAILING[format])


def test_noise_alone_is_no_report():
    assert read(NOISE) is None


@pytest.mark.parametrize("first", CONSOLE)
@pytest.mark.parametrize("second", CONSOLE)
def test_runs_that_follow_each_other_all_count(first, second):
    reading = read(FAILING[first] + FAILING[second])
    assert (reading.complete, reading.counts) == (True, Counts(passed=2, failed=2))
    assert reading.format == (first if first == second else "mixed")


# unittest marks no start, so its own quoted run cannot be told apart.
QUOTING = [(outer, inner) for outer in ("gtest", "unittest", "pytest") for inner in CONSOLE]
QUOTING.remove(("unittest", "unittest"))


@pytest.mark.parametrize(("outer", "inner"), QUOTING)
def test_a_run_quoted_in_a_failure_does_not_count(outer, inner):
    quoted = FAILING[inner].replace("Relu", "Inner")
    reading = read(FAILING[outer].replace("ünequal\n", f"ünequal\n{quoted}"))
    assert (reading.format, reading.complete, reading.counts) == (outer, True, ONE_EACH)


@pytest.mark.parametrize("format", FAILING)
def test_a_report_over_the_case_limit_is_incomplete(format, monkeypatch):
    monkeypatch.setattr(report, "REPORT_CASES", 1)
    reading = read(FAILING[format])
    assert not reading.complete
    assert "over 1 cases" in reading.problems[0]
