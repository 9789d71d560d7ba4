"""Following the events that rigci's pytest plugin writes."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from flows.wire.cases import Case, CaseStatus
from flows.wire.status import Reason
from workers.processes import Exit
from workers.steps.context import StepContext
from workers.steps.suites.launch import Launch
from workers.steps.suites.ledger import Ledger
from workers.steps.suites.output import Output

_CAPTURE_BYTES = 1 << 16
_SUMMARY = re.compile(r"=* ?\d+ failed\b.* in [\d.]+s")


class Events:
    def __init__(self, context: StepContext, ledger: Ledger, launch: Launch, folder: Path) -> None:
        self.output = Output(self._follow)
        self.listed: dict[str, None] | None = None
        self.opened = 0
        """How many pytest sessions began: a command line may hold several."""
        self.codes: list[int] = []
        """The exit status of each session that reached its end."""
        self._context = context
        self._ledger = ledger
        self._launch = launch
        self._folder = folder
        self._read = 0
        self._names: dict[str, str] = {}

    def catch_up(self) -> None:
        with (self._folder / "events").open("rb") as file:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._read += len(line)
                try:
                    self._take(json.loads(line))
                except (ValueError, KeyError, TypeError):
                    text = (
                        "pytest's results are damaged; did a test write to a file it did not open?"
                    )
                    self._ledger.problem(Reason.INCOMPLETE, text)
        self._ledger.flush()

    def last_output(self, lane: str) -> str:
        """What pytest had captured of the running test, its stack if it hung, and the console."""
        files = sorted(self._folder.glob(f"{self._names[lane]}.*"))
        return "\n".join(filter(None, [*map(_end_of, files), self.output.last()]))

    def _follow(self, text: str, _offset: int) -> None:
        # Up to its summary, pytest prints what the failed tests wrote.
        if self.output.findings and _SUMMARY.match(text):
            self.output.findings.clear()

    def _take(self, event: dict[str, Any]) -> None:
        lane = event["lane"]
        match event["event"]:
            case "opened":
                self.opened += 1
            case "listed":
                self.listed = (self.listed or {}) | dict.fromkeys(event["tests"])
            case "uncollected":
                case = _case(event["id"], CaseStatus(event["status"]), file=event["id"])
                self._launch.add(replace(case, message=event["message"]))
            case "began":
                self._begin(event, lane)
            case "ended":
                case = replace(
                    self._launch.running[lane].case,
                    status=CaseStatus(event["status"]),
                    message=event["message"],
                    duration=event["duration"],
                )
                self._launch.end(case, lane)
            case "died" if not self._launch.being_stopped:
                self._worker_died(lane, event["code"])
            case "closed":
                self.codes.append(event["code"])
                self._launch.halted |= event["halted"]

    def _begin(self, event: dict[str, Any], lane: str) -> None:
        earlier = self._launch.running.get(lane)
        if earlier and earlier.case.id != event["id"]:
            # Its pytest died, and the command line went on to another.
            self._launch.fail(lane, "the test did not finish", self.last_output(lane))
        self._names[lane] = event["name"]
        case = _case(event["id"], CaseStatus.FAILED, file=event["file"], line=event["line"])
        self._launch.begin(case, self._context.log_offset, lane)

    def _worker_died(self, lane: str, code: int | None) -> None:
        how = f"xdist worker {lane} died"
        if code is not None:
            killed = code < 0
            ended = Exit(
                code=None if killed else code, signal=-code if killed else None, stopped=False
            )
            how += f": {ended.describe()}"
        if lane in self._launch.running:
            self._launch.fail(lane, f"the test did not finish: {how}", self.last_output(lane))
        else:
            self._ledger.problem(Reason.INCOMPLETE, f"outside any test, {how}")


def _case(test: str, status: CaseStatus, *, file: str, line: int | None = None) -> Case:
    return Case(id=test, status=status, file=file, line=line, group=test.partition("::")[0])


def _end_of(path: Path) -> str:
    with path.open("rb") as file:
        if file.seek(max(file.seek(0, os.SEEK_END) - _CAPTURE_BYTES, 0)):
            file.readline()
        output = Output()
        output.feed(file.read(_CAPTURE_BYTES))
    output.finish()
    return output.last()
