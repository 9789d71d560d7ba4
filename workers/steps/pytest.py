"""The `pytest` step: the user's command line, steered and followed through a plugin."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from flows.wire.status import Reason
from workers.processes import Exit
from workers.steps.context import StepContext, StepEnd
from workers.steps.suites.company import Company
from workers.steps.suites.launch import Launch
from workers.steps.suites.ledger import Ledger
from workers.steps.suites.managed import ManagedRun, take_share
from workers.steps.suites.output import judge_exit
from workers.steps.suites.pytest_events import Events

PLUGIN = Path(__file__).parent / "suites" / "rigci_pytest_plugin.py"
_SETS_PYTHONPATH = re.compile(r"(?<![^\s;&|('\"])PYTHONPATH=(?=\S)")
_TESTS_FAILED, _INTERRUPTED, _NO_TESTS = 1, 2, 5


def run(context: StepContext) -> StepEnd:
    ledger = Ledger(context)
    with tempfile.TemporaryDirectory(dir=context.scratch, ignore_cleanup_errors=True) as folder:
        pytest = Pytest(context, ledger, Path(folder))
        tests, listing = None, ""
        # Collecting can take minutes, so only shards pay for a listing of its own.
        if context.assignment.shards > 1:
            listed = pytest.list_tests()
            mine, listing = take_share(context, listed)
            tests = [test for test in listed if test in mine]
        count = ManagedRun(context, ledger, pytest.start).run(tests)
    holds_none = context.assignment.spec.selection.tests and not pytest.has_tests
    optional = holds_none or context.step.allow_empty is True
    return ledger.end({} if optional else {"": count}, listing=listing)


class Pytest:
    def __init__(self, context: StepContext, ledger: Ledger, folder: Path) -> None:
        self.has_tests = False
        self._context = context
        self._ledger = ledger
        self._folder = folder
        self._sessions = 0
        self._plugins = folder / "plugin"
        self._plugins.mkdir()
        shutil.copy(PLUGIN, self._plugins)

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

    def _execute(self, launch: Launch, *, only_list: bool) -> tuple[Events, Exit]:
        context = self._context
        selected = context.assignment.spec.selection.tests
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        orders = {
            "tests": launch.tests or selected or None,
            "only_list": only_list,
            # Tests are selected to see how they affect each other, which xdist would hide.
            "one_process": bool(selected),
        }
        (folder / "orders.json").write_text(json.dumps(orders))
        (folder / "events").touch()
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
            return self._context.step.command
        return _SETS_PYTHONPATH.sub('PYTHONPATH="$RIGCI_PLUGINS":', self._context.step.command)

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
