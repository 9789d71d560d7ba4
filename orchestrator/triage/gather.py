"""Gathering the facts about a job from the store, and from the target branch's results."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from rigci.flows.wire.cases import CaseStatus, runner_name
from rigci.flows.wire.status import Status
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.lab.queue import entry_for
from rigci.orchestrator.lab.roster import roster_of
from rigci.orchestrator.lab.secrets import granted_secrets
from rigci.orchestrator.model.records import Run
from rigci.orchestrator.model.triage import (
    Experiment,
    Hardware,
    History,
    Question,
    Side,
    Unavailable,
)
from rigci.orchestrator.runs.plan import Draft, latest_target
from rigci.orchestrator.store import history, results, rollups, runs, triage
from rigci.orchestrator.store.database import Db
from rigci.orchestrator.store.triage import Request
from rigci.orchestrator.triage.experiments import outcome, stored_readings
from rigci.orchestrator.triage.levels import Levels
from rigci.orchestrator.triage.results import Reading, absent_tests, hardware_of, step_names
from rigci.orchestrator.triage.rules.facts import Answer, Facts, Result, Step
from rigci.orchestrator.triage.rules.holders import with_holders
from rigci.orchestrator.triage.rules.moves import WORDS, Moves, renames
from rigci.orchestrator.triage.rules.untested import Diff, holds_tests, replaced

_COMMITS = 1000

_RESULTS = 10
_LONGEST_OUTPUT = 8 << 20
_MOST_FILES = 1000


def fixes(farm: Farm, db: Db, run: Run, head: Reading, tests: Collection[str]) -> dict[str, str]:
    """For tests that are broken on the base, the commit since which they are known to pass."""
    target = latest_target(farm.mirror(run.repo), run) if tests else None
    if not (run.base and target) or run.base == target:
        return {}
    fixed: dict[str, str] = {}
    open_tests = set(tests)
    later = _results(farm, db, run, head, "--ancestry-path", f"{run.base}..{target}")
    for commit, reading in islice(later, _RESULTS):
        for test, tries in reading.result(open_tests).tests.items():
            statuses = {seen.status for seen in tries} - {CaseStatus.SKIPPED}
            if statuses == {CaseStatus.PASSED}:
                fixed[test] = commit
            elif statuses:
                open_tests.discard(test)
    return fixed


def _results(
    farm: Farm, db: Db, run: Run, head: Reading, *span: str
) -> Iterator[tuple[str, Reading]]:
    """The job's result on each commit of the span that has one, newest first."""
    walk = farm.mirror(run.repo).git("rev-list", "--first-parent", f"-n{_COMMITS}", *span).split()
    tested = {one.commit for one in results.vouching_runs(db, run.repo, walk, run.flow)}
    withdrawals = results.withdrawn(db)
    for commit in filter(tested.__contains__, walk):
        for job in results.jobs_on(db, run.repo, run.flow, commit, head.job.name, run.trust):
            ended = job.status in (Status.PASSED, Status.FAILED) and not job.spec.selection.tests
            reading = Reading(db, job)
            alike = job.spec.inputs == run.inputs and reading.hardware == head.hardware
            alike = alike and reading.needless == head.needless
            if ended and alike and reading.whole and not withdrawals.taint(reading.final):
                yield commit, reading
                break


@lru_cache(maxsize=8)
def _moves(mirror: Mirror, base: str, commit: str) -> Moves:
    listing = ("--find-renames", "--diff-filter=R", "--name-status", "-z")
    fields = mirror.git("diff", *listing, base, commit).split("\0")
    return Moves(zip(fields[1::3], fields[2::3], strict=True))


class Casefile:
    """Valid while its transaction is open."""

    def __init__(self, farm: Farm, db: Db, run: Run, head: Reading, base: Draft | None) -> None:
        self._farm, self._db, self._run, self._head, self._base = farm, db, run, head, base
        self.suspects = head.suspects()
        self._stored = stored_readings(farm, db, base, head) if base else []
        self.moves = Moves()
        if self.suspects and run.base:
            self.moves = _moves(farm.mirror(run.repo), run.base, run.tested)
        self._diffs: dict[str, Diff] = {}
        self.stale: list[int] = []
        """Requests that a device answered which has since been quarantined."""
        self.before: tuple[str, Reading] | None = None
        """The nearest list of the tests that the job had before the change, with its commit."""

    def facts(self, requests: Sequence[Request]) -> Facts:
        job, run, base = self._head.job, self._run, self._base and self._base.specs[-1].job
        answers = {one.experiment: answer for one in requests if (answer := self._answer(one))}
        # Only the newest whole one is compared test by test, so the others' lists stay unread.
        whole = next((one for one in self._stored if Result(steps=one.steps).whole), None)
        stored = tuple(
            self._result(one, Side.BASE, run.base if one is whole else None) for one in self._stored
        )
        # Chosen tests may not be the ones that measure, nor the ones that the base measured.
        metrics = {} if job.spec.selection.tests else job.spec.job.metrics
        levels = (
            Levels(self._farm, self._db, run, self._head) if metrics and self._head.sound else None
        )
        facts = Facts(
            head=self._result(self._head, Side.HEAD),
            suspects=self.suspects,
            chosen=bool(job.spec.selection.tests),
            base=run.base,
            base_steps=frozenset(step_names(base)) if base else None,
            base_has_tests=bool(base and base.runs_tests and self._head.whole),
            stored=stored,
            last_whole=self._last_whole(stored),
            answers=answers,
            renamed=self._renamed(answers),
            history=self._histories(),
            devices=self._devices(),
            muted={
                mute.test: f"muted by {mute.actor} until {mute.until:%F %R} UTC"
                + (f": {mute.reason}" if mute.reason else "")
                for mute in history.active_mutes(self._db, self._farm.now(), [run.repo])
            },
            waived_by=triage.waiver(self._db, run.repo, run.commit),
            withheld=self._withheld(),
            tried=bool(run.tried_by),
            unstable=job.unstable,
            flaky_blocks=job.spec.job.flaky == "block",
            metrics=metrics,
            yardsticks={name: levels.yardstick(name) for name in metrics} if levels else {},
        )
        mirror = self._farm.mirror(run.repo)
        if run.base and mirror.commit(run.base).tree == mirror.commit(run.tested).tree:
            same = f"the base {run.base[:7]} has the files that were tested, so it excuses nothing"
            return replace(facts, base=None, stored=(), no_base=same)
        return replace(facts, no_base=run.message) if run.message else facts

    def _last_whole(self, stored: Sequence[Result]) -> Result | None:
        run = self._run
        if run.base and stored:
            self.before = (run.base, self._stored[0])
        if whole := next((result for result in stored if result.whole), None):
            return whole
        start = run.base or (run.commit if any(s.may_be_cut for s in self._head.steps) else None)
        earlier = _results(self._farm, self._db, run, self._head, start) if start else iter(())
        for commit, reading in islice(earlier, _RESULTS):
            if Result(steps=reading.steps).whole:
                self.before = self.before or ((commit, reading) if run.base else None)
                return self._result(reading, Side.BASE, commit)
        return None

    def _answer(self, request: Request) -> Answer | None:
        if request.trouble or request.run_id is None:
            return request.trouble
        experiment, hidden = request.experiment, runs.get(self._db, request.run_id)
        if not hidden.finished:
            return Unavailable(f"the run on {hidden.commit[:7]} did not end by its deadline")
        reading = outcome(self._db, hidden)
        if isinstance(reading, Unavailable):
            return reading
        if results.withdrawn(self._db).taint(reading.final):
            self.stale.append(request.id)
            return None
        if not reading.hardware <= self._head.hardware:
            return Unavailable(f"no device of the same class could run it on {hidden.commit[:7]}")
        there = any(attempt.device in experiment.avoid for attempt in reading.sound)
        if there and experiment.question is Question.PEER:
            # Avoiding a device is only a preference, which is not enough to compare devices.
            return Unavailable("no other device was left")
        if experiment.question is Question.LIST:
            self.before = (hidden.commit, reading)
        if (experiment.question, experiment.side) == (Question.LOST, Side.HEAD):
            head = self._head
            more = reading.passed.total() + reading.unnamed - head.passed.total() - head.unnamed
            return Result(missed=tuple(reading.passed - head.ran), missed_unnamed=max(more, 0))
        lists = experiment.question in (Question.LIST, Question.LOST, Question.EARLIER)
        return self._result(reading, experiment.side, hidden.commit if lists else None)

    def _result(self, reading: Reading, side: Side, commit: str | None = None) -> Result:
        """With `commit`, its tests are compared with those that the job itself ran."""
        moves = self.moves if side is Side.BASE else Moves()
        tests = with_holders({moves.former(suspect.case.id) for suspect in self.suspects})
        after_crash = {moves.former(s.case.id) for s in self.suspects if s.after_crash}
        result = moves.as_now(reading.result(tests, after_crash))
        result = replace(result, steps=tuple(self._with_output(s, reading) for s in result.steps))
        if commit is None or self._head.job.spec.selection.tests or not self._head.whole:
            return result
        return self._with_missed(replace(result, commit=commit), reading)

    def _with_output(self, step: Step, reading: Reading) -> Step:
        if not (step.exhaustive and step.broke):
            return step
        attempt = next(one for one in reading.sound if one.id == step.attempt)
        own = next(one for one in attempt.steps if one.log_offset == step.log_offset and one.reason)
        log, start = self._farm.log(attempt.id), own.log_offset
        end = min((s.log_offset for s in attempt.steps if s.log_offset > start), default=log.size)
        if end - start > _LONGEST_OUTPUT or log.size >= self._farm.config.limits.log:
            return step
        text = log.read(start, end - start).decode(errors="replace")
        return replace(step, output=text.replace(own.workspace, ".") if own.workspace else text)

    def _with_missed(self, result: Result, earlier: Reading) -> Result:
        head, commit = self._head, result.commit
        gone, removed = absent_tests(head, earlier)
        # A runner that only counts its passing tests does not say which are gone.
        gone = gone - removed if head.unnamed else gone
        fewer = earlier.ran.total() + earlier.unnamed - head.ran.total() - head.unnamed
        fewer = max(fewer, 0) if (head.unnamed or earlier.unnamed) and not gone else 0
        if not (gone or fewer):
            return result
        diff = self._diffs.get(commit) or self._diffs.setdefault(commit, self._diff(commit))
        files = earlier.files_of(gone)
        missed = {
            test
            for test in gone
            if not diff.shows(runner_name(test), files.get(test), skipped=test not in removed)
        }
        cut = any(step.may_be_cut for step in head.steps)
        absent = gone & removed if cut else set()
        absent -= replaced(absent, head.passed.keys() - earlier.listed.keys())
        hidden = {test for test in absent if not diff.removes(runner_name(test))}
        return replace(
            result,
            missed=tuple(sorted(missed)),
            hidden=tuple(sorted(hidden | (missed - removed))),
            missed_unnamed=fewer if cut or not diff.before else 0,
        )

    def _diff(self, commit: str) -> Diff:
        mirror, head = self._farm.mirror(self._run.repo), self._run.tested
        paths = mirror.changed_files(commit, head)
        commands = " ".join(s.command for s in self._head.job.spec.job.steps if s.kind.runs_tests)
        holders = islice((path for path in paths if holds_tests(path, commands)), _MOST_FILES)
        texts = {path: text for path in holders if (text := mirror.read(commit, path))}
        # Nobody reads the lines of a larger file.
        diff = ("-c", "core.bigFileThreshold=8m", "diff", "--no-renames", "--no-ext-diff")
        patch = mirror.git(*diff, "-U0", commit, head)
        deleted = mirror.git(*diff, "--name-only", "--diff-filter=D", "-z", commit, head)
        return Diff(
            paths=paths,
            deleted=deleted.split("\0"),
            added=re.findall(r"(?m)^(?!\+\+\+ )\+(.*)", patch),
            removed=re.findall(r"(?m)^(?!--- )-(.*)", patch),
            before={path: text.decode(errors="replace") for path, text in texts.items()},
        )

    def _renamed(self, answers: Mapping[Experiment, Answer]) -> dict[str, str]:
        """Only once a test has failed on the base too, since only then are messages compared."""
        run, found = self._run, dict[str, str]()
        on_base = (a for e, a in answers.items() if e.side is Side.BASE and isinstance(a, Result))
        tries = (seen for one in on_base for own in one.tests.values() for seen in own)
        if not (run.base and any(seen.failed for seen in tries)):
            return {}
        mirror = self._farm.mirror(run.repo)
        by_word = ("--word-diff=porcelain", f"--word-diff-regex={WORDS}", "--diff-filter=M", "-U0")
        patch = mirror.run("diff", *by_word, "--no-ext-diff", "--no-renames", run.base, run.tested)
        parts = re.split(r"(?m)^--- a/(.*?)\t?$", patch.decode(errors="replace"))
        for path, changes in islice(zip(parts[1::2], parts[2::2], strict=True), _MOST_FILES):
            if renames(changes, "") and (before := mirror.read(run.base, path)):
                found |= renames(changes, before.decode(errors="replace"))
        return found

    def _withheld(self) -> tuple[str, ...]:
        """A local run takes its secrets from the worker's environment, on both sides alike."""
        job = self._head.job
        granted = granted_secrets(self._farm, self._run, job)
        return (
            tuple(s for s in job.spec.job.secrets if s not in granted)
            if self._farm.mode.grants_secrets
            else ()
        )

    def _histories(self) -> dict[str, History]:
        found: dict[str, History] = {}
        for hardware in {suspect.hardware for suspect in self.suspects}:
            tests = [s.case.id for s in self.suspects if s.hardware == hardware]
            found |= rollups.histories(self._db, self._head.job.spec, hardware, tests)
        return found

    def _devices(self) -> dict[str, Hardware]:
        farm, head = self._farm, self._head
        own = {one.device: hardware_of(one) for one in head.sound if one.device}
        failed = any(step.reason or step.status is Status.FAILED for step in head.steps)
        if not (own and (failed or self.suspects)):
            return own
        demand = entry_for(farm, self._run, head.job, 1, ()).demand
        with roster_of(self._db, farm.scope) as roster:
            able = [roster.devices[serial] for serial in roster.serving(demand)]
        others = {
            device.serial: Hardware((device.report.soc or "").upper(), device.report.virtual)
            for device in able
            if device.reserved_by is None
        }
        return others | own
