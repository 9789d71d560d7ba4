"""The demo's runs, in order, with their narration."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

from rich.live import Live
from rich.text import Text

from flows.wire.report import RunReport
from flows.wire.status import Status
from orchestrator.reports.wording import plural
from rigci import display
from rigci.demo import script
from rigci.demo.sample import BRANCH, FLOWS, Sample
from rigci.display.board import Board
from rigci.local import LocalFarm
from rigci.output import COLOURS

_BACKENDS = {
    "cpu": "ONNX Runtime's CPU provider (--qnn uses Qualcomm's HTP simulator)",
    "qnn": "Qualcomm's HTP simulator, with CPU fallback off",
}


@dataclass
class Story:
    local: LocalFarm
    sample: Sample
    backend: str
    quiet: bool
    runs: list[dict[str, Any]] = field(default_factory=list)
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
        page = self.local.client.report(self.runs[-1]["id"], "html")
        self.sample.report.write_text(page, encoding="utf-8")

    def as_json(self) -> dict[str, Any]:
        return {
            "backend": self.backend,
            "project": str(self.sample.folder),
            "report": str(self.sample.report),
            "problems": self.problems,
            "runs": self.runs,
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
        self.sample.stage("unplug", script.UNPLUGGED_SOC)
        self.sample.stage("lost-write", script.FLAKY_SOC)
        self._say(("\n2. Your change meets a bad day: four things go wrong", "bold cyan"))
        self._say(f"  On the branch {BRANCH}: ", ("rigci run on-device --base main", "bold"))
        change = self._follow(self.local.start("on-device", base="main"))
        if problems := script.departures(change):
            self._depart(problems)
            return
        for staged in script.STAGED:
            self._show_verdict(staged, change)
        self._say(("\n  Only your own bug blocks the merge.", "bold"))

    def _show_verdict(self, staged: script.Staged, change: RunReport) -> None:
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
                    live.update(Board(RunReport.model_validate(run)))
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
