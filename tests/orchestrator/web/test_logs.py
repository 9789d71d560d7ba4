"""The log viewer's colours, excerpts and search."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigci.orchestrator.files.logs import LogFile
from rigci.orchestrator.web import logs
from rigci.orchestrator.web.logs import Pen, excerpt, search


def log_of(folder, data):
    log = LogFile(folder, 1)
    log.delete()
    log.append(0, data)
    return log


def every_hit(log, words):
    lines, start = [], 0
    while start is not None:
        found = search(log, words, start)
        lines, start = (
            lines + [hit.line for hit in found.hits],
            None if found.whole else found.resume,
        )
    return lines


@pytest.mark.parametrize(
    ("line", "html"),
    [
        ("<b>&\n", "&lt;b&gt;&amp;"),
        ("\x1b[1;31m<i>\x1b[0m b", '<span class="bold red">&lt;i&gt;</span> b'),
        ("\x1b[92ma\x1b[39mb", '<span class="green">a</span>b'),
        ("\x1b[38;5;196ma", '<span class="red">a</span>'),
        ("\x1b[38;2;0;0;255;1ma", '<span class="blue bold">a</span>'),
        ("\x1b[38:2::0:200:0ma", '<span class="green">a</span>'),
        ("\x1b[48;5;1ma", '<span class="marked">a</span>'),
        ("\x1b[38mcut short", '<span class="grey">cut short</span>'),
        ("10%\r\x1b[33m50%\r\x1b[K100%\r\r\n", '<span class="yellow">100%</span>'),
        ("\x1b]8;;javascript:x\x07link\x1b]8;;\x07\x01\u202e", "link\ufffd\ufffd"),
        ("wide\r\n".encode("utf-16-le").decode(), "wide"),
    ],
)
def test_colours(line, html):
    assert Pen().write(line) == html


def test_a_colour_lasts_beyond_its_line():
    pen = Pen()
    pen.write("\x1b[31mone\n")
    assert pen.write("two\n") == '<span class="red">two</span>'


@given(st.lists(st.sampled_from([b"\n", b"ab\n", b"c", b"d" * 40]), min_size=1), st.data())
def test_filling_the_gaps_shows_each_byte_once(tmp_path_factory, pieces, choices):
    data = b"".join(pieces)
    log = log_of(tmp_path_factory.getbasetemp(), data)
    shown, gaps = [], [(0, len(data))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "LINES", 4)
        patch.setattr(logs, "_BYTES", 16)
        while gaps:
            start, end = gaps.pop()
            around = choices.draw(st.integers(start, end))
            lines = excerpt(log, start, end, around).lines
            assert lines[0].start <= around <= lines[-1].end
            shown += lines
            gaps += [(a, b) for a, b in ((start, lines[0].start), (lines[-1].end, end)) if a < b]
    shown.sort(key=lambda line: line.start)
    assert b"".join(data[line.start : line.end] for line in shown) == data
    for line in shown:
        assert line.number == 1 + data.count(b"\n", 0, line.start)
        assert line.html == data[line.start : line.end].decode().rstrip("\n")


def test_a_search_covers_the_whole_log_and_numbers_its_lines(tmp_path):
    lines = [b"nothing of note in this line of the log\n"] * 100_000
    wanted = [*range(1, 121), 26_215, 77_777, 100_000]
    for number in wanted:
        lines[number - 1] = b"\x1b[31m[ FAILED ] \x1b[mRelu.* twice: [ failed ] relu.*\n"
    assert every_hit(log_of(tmp_path, b"".join(lines)[:-1]), "failed ] RELU.*") == wanted


def test_a_hit_late_in_a_long_coloured_line_is_shown_and_marked(tmp_path):
    log = log_of(
        tmp_path, b"first\n" + b"\x1b[1mx\x1b[m" * 30_000 + b"nee\x1b[mdle" + b"y" * 99_000
    )
    (hit,) = search(log, "NEEDLE").hits
    shown = excerpt(log, 0, log.size, hit.start, hit.end)
    assert '<mark id="hit">needle</mark>yyy' in shown.lines[0].html


def test_a_search_reads_what_windows_tools_write(tmp_path):
    assert every_hit(log_of(tmp_path, "ok\r\nError 5\r\n".encode("utf-16")), "error") == [2]


def test_a_search_finds_words_across_two_reads_of_one_endless_line(tmp_path):
    log = log_of(tmp_path, b"x" * (2**20 - 3) + b"needle" + b"x" * 2**20)
    assert every_hit(log, "needle") == [1]
