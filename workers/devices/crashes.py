"""Logcat's crash buffer, which has the head of each tombstone. Only root may read the files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_ENTRY = re.compile(r"^\S+ \S+ +(\d+) +\d+ [EF] (DEBUG|AndroidRuntime) *: ?(.*?)\s*$", re.MULTILINE)
_START = re.compile(r"^(?:\*\*\* \*\*\* |FATAL EXCEPTION).*\n", re.MULTILINE)
_PROCESS = re.compile(r"^pid: (\d+), .*>>> (.*) <<<$", re.MULTILINE)
_SIGNAL = re.compile(r"^signal (\d+) .*", re.MULTILINE)
_DETAIL = re.compile(r"^(?:Cause|Abort message): .*", re.MULTILINE)
_BACKTRACE = re.compile(r"^backtrace:\n(?: *NOTE: .*\n)*((?: *#\d+ pc .*\n)*)", re.MULTILINE)
_CLUTTER = re.compile(r"(?<=  )/data/\S*[/!]| \((?:BuildId:|offset) \w+\)")
"""The folders of jobs and apps have random names."""
_EXCEPTION = re.compile(r"Process: (\S+), PID: (\d+)\n")
_MOST_LINES = 32


class Crash(NamedTuple):
    pid: int
    name: str
    """The program as it was started, or an app's process."""
    signal: int | None
    """None for an exception that an app did not catch."""
    text: str


def read_crashes(log: str) -> list[Crash]:
    """From logcat's `threadtime` form, in which two crashes at one time are interleaved."""
    writers: dict[str, list[str]] = defaultdict(list)
    for writer, _, line in _ENTRY.findall(log):
        writers[writer].append(f"{line}\n")
    return [crash for lines in writers.values() for crash in _crashes("".join(lines))]


def _crashes(text: str) -> Iterator[Crash]:
    for report in _START.split(text)[1:]:
        if (process := _PROCESS.search(report)) and (signal := _SIGNAL.search(report)):
            frames = "".join(_BACKTRACE.findall(report)[:1]).splitlines()[:_MOST_LINES]
            lines = [*_DETAIL.findall(report), *(_CLUTTER.sub("", one).strip() for one in frames)]
            text = "\n  ".join([f"Tombstone: {signal[0]}", *lines])
            yield Crash(int(process[1]), process[2], int(signal[1]), text)
        elif app := _EXCEPTION.match(report):
            lines = report[app.end() :].splitlines()[:_MOST_LINES]
            yield Crash(int(app[2]), app[1], None, "\n".join(lines))


def of_command(crashes: Sequence[Crash], pid: int, signal: int, program: str) -> str:
    """That of the command's own process, or else of the last program of the job that it started.

    A child with the name of the command's `program` is a fork of it, as a death test is.
    """
    fatal = [crash for crash in crashes if crash.signal == signal]
    children = [
        crash
        for crash in fatal
        if crash.name != program and re.match(r"/data/local/tmp/|[^/]+/", crash.name)
    ]
    own = [crash for crash in fatal if crash.pid == pid] or children
    return own[-1].text if own else ""
