"""The demo's runs in order, their narration, and whether triage told apart what was staged."""

import textwrap
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rich.live import Live
from rich.text import Text

from rigci import display
from rigci.demo.sample import BRANCH, FLOWS, SLOW_COMMIT, SampleProject
from rigci.display.progress import RunTable
from rigci.flows.wire.report import RunReport
from rigci.flows.wire.status import Reason, Status, Verdict
from rigci.local import LocalFarm
from rigci.orchestrator.reports.wording import plural
from rigci.orchestrator.triage.rules.comparison import went
from rigci.output import COLOURS

UNPLUGGED_SOC, FLAKY_SOC = SOCS = ("SM8650", "SM8750")


class Staged(NamedTuple):
    what: str
    test: str | None
    verdict: Verdict
    socs: tuple[str, ...]


STAGED = (
    Staged("Your change clips the 8-bit model.", "models.dense_int8", Verdict.NEW, SOCS),
    Staged("Someone else broke main.", "models.conv_relu", Verdict.BROKEN_TRUNK, SOCS),
    Staged("A check fails once.", "storage.keeps_a_write", Verdict.FLAKY, (FLAKY_SOC,)),
    Staged("A device drops in the middle of the job.", None, Verdict.INFRA, (UNPLUGGED_SOC,)),
)


def departures(change: RunReport) -> list[str]:
    """Every way in which the verdicts on the change differ from what was staged."""
    expected = {
        (soc, each.test, each.verdict, each.verdict == Verdict.NEW)
        for each in STAGED
        for soc in each.socs
    }
    found = {
        (job.soc or job.name, failure.test, failure.verdict, failure.blocking)
        for job in change.jobs
        for failure in job.failures
    }
    problems = [f"missing: {_in_words(*each)}" for each in expected - found]
    problems += [f"not expected: {_in_words(*each)}" for each in found - expected]
    if change.status != Status.FAILED or not change.blocking:
        problems.append(f"run {change.id} should have failed and blocked")
    return sorted(problems)


def _in_words(where: str, test: str | None, verdict: Verdict, blocking: bool) -> str:
    return f"{test or 'a failure'} on {where} as {verdict}{', blocking' if blocking else ''}"


_BACKENDS = {
    "cpu": "ONNX Runtime's CPU provider (--qnn uses Qualcomm's HTP simulator)",
    "qnn": "Qualcomm's HTP simulator, with CPU fallback off",
}


@dataclass
class Story:
    local: LocalFarm
    sample: SampleProject
    backend: str
    quiet: bool
    runs: list[dict[str, Any]] = field(default_factory=list)
    slowdown: dict[str, Any] | None = None
    """Its bisection."""
    problems: list[str] = field(default_factory=list)
    """Where it did not go as scripted."""
    _screen: display.Screen = field(default_factory=display.Screen)

    def tell(self) -> None:
        self._say(("rigci demo: three small ONNX models, on four virtual devices", "bold"))
        self._say(f"Back end: {_BACKENDS[self.backend]}")
        self._say(f"Project:  {self.sample.folder}")
        self._run_the_flows()
        if not self.problems:
            self._triage_a_change()
        if not self.problems:
            self._trace_a_slowdown()
        page = self.local.client.report(self.runs[-1]["id"], "html")
        self.sample.report.write_text(page, encoding="utf-8")

    def as_json(self) -> dict[str, Any]:
        return {
            "backend": self.backend,
            "project": str(self.sample.folder),
            "report": str(self.sample.report),
            "problems": self.problems,
            "runs": self.runs,
            "slowdown": self.slowdown,
        }

    def _run_the_flows(self) -> None:
        self._say(("\n1. Three flows build, run and check the models on main", "bold cyan"))
        started = [self.local.start(flow) for flow in FLOWS]
        for run_id in started:
            run = self._follow(run_id)
            if run.status != Status.PASSED:
                self._depart([f"{run.flow} should have passed on main"])
                continue
            passed = plural(sum(job.tests.passed for job in run.jobs), "test")
            self._say(
                ("  ✓ ", "green"),
                (f"{run.flow:16}", "bold"),
                f"{passed} passed  ",
                (FLOWS[run.flow], "dim"),
            )

    def _triage_a_change(self) -> None:
        self.sample.break_main()
        self.sample.make_change()
        self.sample.stage("unplug", UNPLUGGED_SOC)
        self.sample.stage("lost-write", FLAKY_SOC)
        self._say(("\n2. Your change meets a bad day: four things go wrong", "bold cyan"))
        self._say(f"  On the branch {BRANCH}: ", ("rigci run on-device --base main", "bold"))
        change = self._follow(self.local.start("on-device", base="main"))
        if problems := departures(change):
            self._depart(problems)
            return
        for staged in STAGED:
            self._show_verdict(staged, change)
        self._say(("\n  Only your own bug blocks the merge.", "bold"))

    def _trace_a_slowdown(self) -> None:
        client = self.local.client
        self._say(("\n3. main gets slower, and only the nightly benchmark can tell", "bold cyan"))
        self.sample.add_benchmark()
        client.wait(self.local.start("latency"))
        commits = self.sample.work_for_a_day()
        run = RunReport.model_validate(client.wait(self.local.start("latency")))
        self.sample.return_to_change()
        (job,) = run.jobs
        if job.reason is not Reason.METRIC_REGRESSED:
            self.problems.append(f"run {run.id} should have found that latency_ms regressed")
            return
        self._say(f"  {commits} commits after its last run:")
        self._say((f"  ✗ {job.reason}  ", COLOURS[Verdict.NEW]), (job.message, "bold"))
        for line in textwrap.wrap(job.failures[0].evidence, 56):
            self._say(" " * 22, (line, "dim"))
        path = f"/runs/{run.id}/bisection"
        found = client.request("POST", path)
        while not found["finished"]:
            time.sleep(0.1)
            found = client.request("GET", path)
        self.slowdown = found
        if found["title"] != SLOW_COMMIT:
            self.problems.append(f"the slowdown was not traced to its commit: {found['message']}")
            return
        self._say("\n  Bisection names ", (f"{found['culprit'][:7]} {found['title']}", "bold"))
        self._say(f"  With it, {went(found['metric'], found['before'], found['after'])}.")

    def _show_verdict(self, staged: Staged, change: RunReport) -> None:
        found = [
            (job, failure)
            for job in change.jobs
            for failure in job.failures
            if failure.test == staged.test
        ]
        failure = found[0][1]
        socs = " and ".join(job.soc or job.name for job, _ in found)
        self._say(f"\n  {staged.what}")
        self._say(
            (
                f"  {'✗' if failure.blocking else '~'} {failure.verdict:14}",
                COLOURS[failure.verdict],
            ),
            (f"{failure.test or 'the job'} on {socs}", "bold"),
        )
        for line in textwrap.wrap(failure.evidence, 60):
            self._say(" " * 18, (line, "dim"))

    def _follow(self, run_id: int) -> RunReport:
        """On a terminal, the run's live table is shown until it ends."""
        if self.quiet or not self._screen.is_interactive:
            run = self.local.client.wait(run_id)
        else:
            with Live(console=self._screen, transient=True, refresh_per_second=10) as live:
                for run in self.local.client.watch(run_id):
                    live.update(RunTable(RunReport.model_validate(run)))
        self.runs.append(run)
        return RunReport.model_validate(run)

    def _depart(self, problems: list[str]) -> None:
        self.problems += problems
        if not self.quiet:
            self._say()
            display.show(self.runs[-1])

    def _say(self, *parts: str | tuple[str, str]) -> None:
        if not self.quiet:
            self._screen.print(Text.assemble(*parts), soft_wrap=True)
