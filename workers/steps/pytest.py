"""The `pytest` step: the user's command line, steered and followed through a plugin."""

import json
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.outcome import Reach
from rigci.flows.wire.status import Reason
from rigci.workers.process import system
from rigci.workers.process.commands import Exit
from rigci.workers.steps.context import StepContext, StepEnd
from rigci.workers.steps.suites.launch import Company, Launch, ManagedRun, take_share
from rigci.workers.steps.suites.ledger import Ledger, Output, judge_exit, judge_failures, worst
from rigci.workers.steps.suites.script import Script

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
        with self._context.open(self._folder / "events") as file:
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
        return "\n".join(
            filter(None, [*(_end_of(self._context.open(f)) for f in files), self.output.last()])
        )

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


def _end_of(file: BinaryIO) -> str:
    with file:
        if file.seek(max(file.seek(0, os.SEEK_END) - _CAPTURE_BYTES, 0)):
            file.readline()
        output = Output()
        output.feed(file.read(_CAPTURE_BYTES))
    output.finish()
    return output.last()


PLUGIN = Path(__file__).parent / "suites" / "rigci_pytest_plugin.py"

_SETS_PYTHONPATH = re.compile(r"(?<![^\s;&|('\"])PYTHONPATH=(?=\S)")

_TESTS_FAILED, _INTERRUPTED, _NO_TESTS = 1, 2, 5


def run(context: StepContext) -> StepEnd:
    ledger = Ledger(context)
    with tempfile.TemporaryDirectory(dir=context.scratch, ignore_cleanup_errors=True) as folder:
        pytest = PytestCommand(context, ledger, Path(folder))
        tests, listing = None, ""
        list_only = context.assignment.spec.selection.list_only
        # Collecting can take minutes, so only shards pay for a listing of its own.
        if context.assignment.shards > 1 or list_only:
            listed = pytest.list_tests()
            mine, listing = take_share(context, listed)
            tests = [test for test in listed if test in mine]
        if list_only:
            return ledger.end_with_list(tests or (), listing)
        managed = ManagedRun(context, ledger, pytest.start)
        count = managed.run(tests)
        ledger.note_reach(*pytest.reach or (Reach.END, ""))
        ledger.repeat_edited([managed.repeatable] if pytest.script.only_tests else [])
    holds_none = context.assignment.spec.selection.tests and not pytest.has_tests
    optional = holds_none or context.step.allow_empty is True
    return ledger.end({} if optional else {"": count}, listing=listing)


class PytestCommand:
    def __init__(self, context: StepContext, ledger: Ledger, folder: Path) -> None:
        self.has_tests = False
        self.script = Script(context, managed=True)
        self.reach: tuple[Reach, str] | None = None
        """The furthest that the command has got since a test first failed."""
        self._context = context
        self._ledger = ledger
        self._folder = folder
        self._sessions = 0
        self._plugins = folder / "plugin"
        self._plugins.mkdir()
        system.write_anew(self._plugins / PLUGIN.name, PLUGIN.read_bytes())

    def list_tests(self) -> list[str]:
        launch = Launch(self._context, self._ledger, Company(), None)
        events, ended = self._execute(launch, only_list=True)
        if not ended.ok or events.listed is None:
            self._context.write(f"{events.output.last()}\n".encode())
        self._settle(launch, events, ended)
        return list(events.listed or ())

    def start(self, launch: Launch) -> None:
        events, ended = self._execute(launch, only_list=False)
        if launch.tests is None:
            launch.tests = list(events.listed or ())
        self._settle(launch, events, ended)
        if self._context.is_aside:
            return
        if not ended.ok:
            judge_failures(self._ledger, self.script.failures(), sum(map(bool, events.codes)))
        if launch.any_failed and (self.reach is None or self.reach[0] is not Reach.END):
            reach = self.script.reach()
            if self.reach is None or worst([reach[0], self.reach[0]]) is not reach[0]:
                self.reach = reach
        elif self.reach and ended.ok:
            self.reach = Reach.END, ""

    def _execute(self, launch: Launch, *, only_list: bool) -> tuple[Events, Exit]:
        context = self._context
        selected = context.selected
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        orders = {
            "tests": launch.tests or selected or None,
            "only_list": only_list,
            # Tests are selected to see how they affect each other, which xdist would hide.
            "one_process": bool(selected) or context.is_aside,
            "keep_going": context.assignment.keep_going,
            "no_reports": context.is_aside,
        }
        system.write_anew(folder / "orders.json", json.dumps(orders).encode())
        system.write_anew(folder / "events", b"")
        events = Events(context, self._ledger, launch, folder)

        def take(data: bytes) -> None:
            events.catch_up()
            if not only_list:
                context.write(data)
            events.output.feed(data)

        def overdue() -> bool:
            events.catch_up()
            return launch.overdue()

        ended = context.shell(self._command(), env=self._env(folder), output=take, stop=overdue)
        events.output.finish()
        events.catch_up()
        return events, ended

    def _command(self) -> str:
        """`PYTHONPATH=src pytest` is common, and would otherwise lose the plugin."""
        if os.name == "nt":
            return self.script.prepare()
        return _SETS_PYTHONPATH.sub('PYTHONPATH="$RIGCI_PLUGINS":', self.script.prepare())

    def _env(self, folder: Path) -> dict[str, str]:
        env = {"RIGCI_PYTEST": str(folder), "RIGCI_PLUGINS": str(self._plugins)}
        for name, separator, ours in (
            ("PYTHONPATH", os.pathsep, str(self._plugins)),
            ("PYTEST_PLUGINS", ",", PLUGIN.stem),
        ):
            env[name] = separator.join(filter(None, [self._context.env.get(name), ours]))
        return env

    def _settle(self, launch: Launch, events: Events, ended: Exit) -> None:
        self.has_tests |= bool(events.listed)
        self._sessions = self._sessions or events.opened
        if events.opened > self._sessions:
            text = (
                "a failure kept a later pytest of the command from running; give each its own step"
            )
            self._ledger.problem(Reason.INCOMPLETE, text)
        if launch.close(ended, events.last_output):
            return
        if not events.opened:
            self._ledger.problem(*_never_began(events, ended))
        elif len(events.codes) < events.opened:
            text = f"pytest ended outside any test: {ended.describe()}"
            self._ledger.problem(Reason.INCOMPLETE, text)
        else:
            self._judge(launch, events, ended)

    def _judge(self, launch: Launch, events: Events, ended: Exit) -> None:
        """pytest's own status counts as well as the command's, which `|| true` would hide."""
        explained = {0, _NO_TESTS}
        if launch.any_failed:
            # Under xdist, -x ends as an interruption.
            explained |= {_TESTS_FAILED, _INTERRUPTED} if launch.halted else {_TESTS_FAILED}
        if strange := [code for code in events.codes if code not in explained]:
            text = f"pytest: exit code {strange[0]}, which no failed test explains"
            self._ledger.problem(Reason.STEP_FAILED, text)
            return
        if events.listed is None:
            self._ledger.problem(Reason.INCOMPLETE, "pytest stopped before it had collected tests")
        # make turns the 1 of a failed test into 2.
        passed_on = {*events.codes, 2} if _TESTS_FAILED in events.codes else events.codes
        judge_exit(self._ledger, "pytest", ended, passed_on, events.output.findings)


def _never_began(events: Events, ended: Exit) -> tuple[Reason, str]:
    said = events.output.last()
    if ended.ok or f"No module named '{PLUGIN.stem}'" in said:
        return Reason.INCOMPLETE, (
            "no pytest ran with rigci's plugin: the command must start pytest and pass on "
            "PYTHONPATH, PYTEST_PLUGINS and RIGCI_PYTEST; a `test` step needs none of them"
        )
    return Reason.STEP_FAILED, f"pytest did not start: {ended.describe()}"
