"""rigci's plugin for the job's own pytest.

It is copied to a folder of its own and loaded through PYTHONPATH and PYTEST_PLUGINS, so it
imports nothing of rigci and must run on Python 3.8 with pytest 7. It reads `orders.json` from
the folder that RIGCI_PYTEST names, and appends one JSON line an event to `events` there.

PYTEST_DONT_REWRITE: it has no assertions, and rewriting it would slow every start of pytest.
"""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import sys
import uuid
from collections.abc import Generator

# Bound now, because tests replace such functions with mocks.
from json import dumps, load
from os import getpid, write
from typing import IO, Any

import pytest

FOLDER_VARIABLE = "RIGCI_PYTEST"
_name = uuid.uuid4().hex


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> Generator[None, Any, None]:
    """Give pytest's capture files names, so that a crashed test's last output can be read."""
    from _pytest import capture

    folder = os.environ.get(FOLDER_VARIABLE)
    if folder and read_orders(folder)["no_reports"]:
        early_config.known_args_namespace.no_cov = True
    if not folder or not hasattr(capture, "TemporaryFile"):
        yield
        return
    made: list[str] = []

    def named_file(**options: Any) -> IO[bytes]:
        made.append(os.path.join(folder, f"{_name}.capture{len(made)}"))
        return open(made[-1], "w+b", buffering=0)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(capture, "TemporaryFile", named_file)
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    if FOLDER_VARIABLE in os.environ:
        config.pluginmanager.register(Reporter(config, os.environ[FOLDER_VARIABLE]))


def read_orders(folder: str) -> Any:
    with open(os.path.join(folder, "orders.json"), encoding="utf-8") as file:
        return load(file)


if sys.platform == "win32":
    import _winapi
    import msvcrt

    def open_to_append(path: str) -> int:
        """O_APPEND is a seek and a write there, so xdist's workers would overwrite each other."""
        append_only, shared = 0x100004, 7
        handle = _winapi.CreateFile(path, append_only, shared, 0, _winapi.OPEN_EXISTING, 0, 0)
        return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)

else:

    def open_to_append(path: str) -> int:
        return os.open(path, os.O_WRONLY | os.O_APPEND)


class Reporter:
    def __init__(self, config: Any, folder: str) -> None:
        orders = read_orders(folder)
        self.config = config
        self.folder = folder
        self.only_list = orders["only_list"]
        self.wanted = None if orders["tests"] is None else set(orders["tests"])
        self.lane = getattr(config, "workerinput", {}).get("workerid", "")
        self.pid = getpid()
        self.events = open_to_append(os.path.join(folder, "events"))
        self.patch = pytest.MonkeyPatch()
        self.session: Any = None
        self.directs_workers = False
        self.ids: dict[str, str] = {}
        self.uncollected: dict[str, None] = {}
        self.reports: list[Any] = []
        self.reruns = 0
        config.option.continue_on_collection_errors = True
        if self.only_list:
            config.option.collectonly = True
        if orders["one_process"]:
            config.option.dist, config.option.tx = "no", []
        if orders["keep_going"]:
            config.option.maxfail, config.option.stepwise = 0, False
        if orders["no_reports"]:
            # Those of the whole run are to stay.
            for option in ("xmlpath", "htmlpath", "json_report", "report_log"):
                setattr(config.option, option, None)

    def emit(self, event: str, **fields: Any) -> None:
        # A child that a test forked may run on through pytest; it must not speak for its parent.
        if getpid() == self.pid:
            line = dumps({"event": event, "lane": self.lane, **fields}) + "\n"
            write(self.events, line.encode())

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: Any) -> None:
        self.session = session
        self.directs_workers = self.config.pluginmanager.hasplugin("dsession")
        if not self.lane:
            self.emit("opened")
        if not self.directs_workers:
            self.hide_from_children()
            self.dump_stacks_when_ended()

    def hide_from_children(self) -> None:
        """Leave alone any pytest that a test starts."""
        self.patch.delenv(FOLDER_VARIABLE)
        for variable, separator, ours in (
            ("PYTEST_PLUGINS", ",", __name__),
            ("PYTHONPATH", os.pathsep, os.path.dirname(__file__)),
        ):
            rest = [part for part in os.environ.get(variable, "").split(separator) if part != ours]
            if any(rest):
                self.patch.setenv(variable, separator.join(rest))
            else:
                self.patch.delenv(variable, raising=False)

    def dump_stacks_when_ended(self) -> None:
        """Show where a hung test was. faulthandler does so even while C code holds the GIL."""
        if hasattr(faulthandler, "register"):
            path = os.path.join(self.folder, f"{_name}.stack")
            stack = os.open(path, os.O_WRONLY | os.O_CREAT)
            faulthandler.register(signal.SIGTERM, stack, all_threads=False, chain=True)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        """A file that fails or skips at import stands for its tests, under its own id."""
        report = (yield).get_result()
        if report.passed:
            return
        test = report.nodeid or "."
        if self.holds_wanted(test):
            self.uncollected[test] = None
            if not self.only_list:
                message = describe(report)
                self.emit("uncollected", id=test, status=report.outcome, message=message)
                return
        report.outcome, report.longrepr, report.result = "passed", None, []

    def holds_wanted(self, collector: str) -> bool:
        if self.wanted is None or collector in self.wanted or collector == ".":
            return True
        inside = (collector + "::", collector + "/")
        return any(test.startswith(inside) for test in self.wanted)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        # xdist may add "@group" to a node id, which changes the item's hash too.
        plain = {id(item): item.nodeid for item in items}
        yield
        self.ids = {item.nodeid: plain.get(id(item), item.nodeid) for item in items}
        if self.wanted is not None:
            others = [item for item in items if self.ids[item.nodeid] not in self.wanted]
            items[:] = [item for item in items if self.ids[item.nodeid] in self.wanted]
            self.config.hook.pytest_deselected(items=others)
        self.emit("listed", tests=[*self.uncollected, *(self.ids[item.nodeid] for item in items)])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str, location: tuple[str, int | None, str]) -> None:
        if not self.directs_workers:
            self.reports = []
            file, line, _ = location
            file, line = file.replace(os.sep, "/"), None if line is None else line + 1
            self.emit("began", id=self.ids.get(nodeid, nodeid), file=file, line=line, name=_name)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        style = self.config.getoption("tbstyle", "auto")
        if report.failed and call.excinfo and style in ("no", "line"):
            # The console is to stay brief, but the result still needs the failing statement.
            with contextlib.suppress(Exception):
                report.rigci_traceback = str(item._repr_failure_py(call.excinfo, style="short"))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if not self.directs_workers:
            self.reports.append(report)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logfinish(self) -> None:
        if self.directs_workers:
            return
        # Subtests report under their parent's id, and are told apart by having a context.
        own = [report for report in self.reports if not hasattr(report, "context")]
        failed = [report for report in self.reports if report.failed]
        skipped = [report for report in own if report.skipped]
        subtests = [report for report in self.reports if hasattr(report, "context")]
        if subtests and all(report.skipped for report in subtests):
            skipped = skipped or subtests[:1]
        if not failed and any(report.outcome == "rerun" for report in own):
            self.reruns += 1
            return
        if failed:
            status = "failed"
        elif skipped or not any(report.when == "call" for report in own):
            status = "skipped"
        else:
            status = "flaky" if self.reruns else "passed"
        self.reruns = 0
        message = "\n\n".join(map(describe, failed or skipped))
        duration = sum(report.duration for report in own)
        self.emit("ended", status=status, message=message, duration=duration)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error is None:
            return
        code = None
        # xdist has no public way to a worker's exit status, and the test fails without it too.
        with contextlib.suppress(Exception):
            code = node.gateway._io.popen.wait(timeout=5)
        self.emit("died", lane=node.gateway.id, code=code)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        # A later pytest on the same command line may hold the wanted tests.
        chosen = self.only_list or self.wanted is not None
        if chosen and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_unconfigure(self) -> None:
        if self.session is not None and not self.lane:
            halted = 0 < (self.config.option.maxfail or 0) <= self.session.testsfailed
            self.emit("closed", code=int(self.session.exitstatus), halted=halted)
        self.patch.undo()


def describe(report: Any) -> str:
    """The line that says why, then the traceback."""
    if hasattr(report, "wasxfail"):
        return f"expected failure: {report.wasxfail}".rstrip(": ")
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2])
    text = getattr(report, "rigci_traceback", "") or str(report.longreprtext)
    crash = getattr(report.longrepr, "reprcrash", None)
    errors = [line[1:].strip() for line in text.splitlines() if line.startswith("E  ")]
    why = crash.message if crash else "".join(errors[-1:])
    if report.when in ("setup", "teardown"):
        why = f"error in {report.when}: {why}"
    headline = why.partition("\n")[0]
    return f"{headline}\n{text}".strip()
