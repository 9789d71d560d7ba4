"""`console`: talk to the device's serial console, and read test results from what it prints."""

import time
from collections.abc import Callable, Sequence
from math import inf

import regex

from rigci.flows.wire.cases import CaseStatus
from rigci.flows.wire.outcome import Reach
from rigci.flows.wire.status import Reason, Status
from rigci.flows.wire.steps import ConsoleAct, StepDefinition, StepKind
from rigci.workers.devices.console import FATAL, KEPT_BYTES, POLL, SETTLED, Typed
from rigci.workers.devices.device import DeviceLostError
from rigci.workers.devices.lease import Lease
from rigci.workers.process.commands import Stop, deadline
from rigci.workers.results import OutputReader, Reading
from rigci.workers.results.twins import Twins, worst_of_each
from rigci.workers.steps.booting import always_talks, await_boot, follow, lease_with, refuse_a_fork
from rigci.workers.steps.context import StepContext, StepEnd, StepError
from rigci.workers.steps.suites.ledger import Ledger

_LONGEST_MATCH = 1 << 16
_MATCH_SECONDS = 5
_BETWEEN_READINGS = 0.5
_AT_A_PROMPT = 2
"""After so many silent seconds at the last thing awaited, an unfinished run will not go on."""


def run(context: StepContext) -> StepEnd:
    lease, step = lease_with(context, "console"), context.step
    assert lease.board
    if any(act.sends for act in step.dialogue):
        refuse_a_fork(context, lease.board)
    if step.format:
        return _run_tests(context, lease)
    Dialogue(context, lease, step).hold(more=_talks_on(context))
    return StepEnd(Status.PASSED)


def _talks_on(context: StepContext) -> bool:
    return any(map(always_talks, context.assignment.spec.job.steps[context.index + 1 :][:1]))


class Dialogue:
    """One run of a step's acts. A wait that fails raises StepError."""

    def __init__(self, context: StepContext, lease: Lease, step: StepDefinition) -> None:
        assert lease.board
        assert lease.board.console
        self._context, self._step, self._lease = context, step, lease
        self._console, self._text = lease.board.console, lease.board.transcript
        self._rules = lease.config.health
        self._start = self._checked = self._text.cursor
        self._drops = self._console.drops
        self._has_waited = self._joined = False
        """It has joined a run of tests that was under way when it first typed."""
        self._opening: Typed | None = None
        """The command that starts its tests, if one does. Earlier results are not theirs."""
        self._matches: list[int] = []
        self._fails: list[str] = []

    def hold(self, *, more: bool) -> None:
        """With `more`, another console step reads on from where this one stops."""
        try:
            self._hold()
            self._refuse_crash(self._text.cursor if more else self._text.size)
        except StepError:
            self._text.cursor = self._text.vetted = self._text.size
            raise
        finally:
            follow(self._context)

    def _hold(self) -> None:
        acts = self._step.dialogue
        last = max((index for index, act in enumerate(acts) if act.waits), default=-1)
        # After the last wait a `fail` would have nothing left to watch, so it watches everything.
        self._fails = [act.fail for act in acts[last + 1 :] if act.fail]
        for act in acts:
            if act.waits:
                self._expect(act)
                self._has_waited = True
            elif act.sends:
                self._send(act)
            else:
                self._fails.append(act.fail)
        if self._step.format:
            self._await_results()
        self._settle(10 * SETTLED)

    def _settle(self, seconds: float) -> int:
        """Wait for a pause in the output, and return how far that has come."""
        late = deadline(seconds)
        while not (self._text.is_quiet(SETTLED) or late()):
            time.sleep(POLL)
        self._watch(end := self._text.past_echo())
        return end

    def reading(self) -> Reading | None:
        return self._read(self._opening.start if self._opening else self._start, self._text.cursor)

    def _read(self, start: int, end: int) -> Reading | None:
        reader = OutputReader(self._step.format)
        reader.feed(self._text.answers(start, end).replace(b"\0", b""))
        return reader.finish()

    def _is_amid_tests(self, offset: int) -> bool:
        reading = self._read(self._start, offset) if self._step.format else None
        return reading is not None and not reading.complete

    def _refuse_crash(self, end: int) -> None:
        """Tests may crash on purpose. If the system can survive that, their results decide."""
        text, start = self._text, self._text.vetted
        awaited, self._matches = set(map(text.line_at, self._matches)), []
        lines = map(text.line_at, text.crashes(start, text.size)[:100])
        text.crash_is_meant |= not awaited.isdisjoint(lines)
        text.vetted = self._last_line_end(start, end)
        if text.crash_is_meant or self._step.reconnects:
            return
        crashes = text.crashes(start, end)
        outside = [at for at in crashes[:1] + crashes[-1:] if not self._is_amid_tests(at)]
        if refused := outside + text.crashes(start, end, FATAL):
            line = text.line_at(min(refused))
            raise StepError(f"the device crashed, and no wait expects that: {line}")

    def _send(self, act: ConsoleAct) -> None:
        variables = self._context.env | self._step.env
        text = variables.get(act.send_env) if act.send_env else act.send
        if text is None:
            raise StepError(f"`send-env` names {act.send_env}, which is not set")
        self._refuse_crash(end := self._settle(3 * SETTLED))
        lines = text.removesuffix("\n").encode()
        typed = self._text.begin_answer(lines)
        if not (self._opening or self._joined):
            self._joined = self._has_waited and self._is_amid_tests(end)
            self._opening = None if self._joined else typed
        try:
            self._console.write(lines + b"\n", self._context.stop)
        except DeviceLostError as error:
            raise self._failure(str(error), lost=True) from None

    def _expect(self, act: ConsoleAct) -> None:
        pattern, text = act.match or regex.escape(act.expect), self._text
        searched = text.cursor
        fails = [act.fail] if act.fail else []
        ripe: Stop | None = None

        def arrived() -> bool:
            nonlocal ripe, searched
            quiet, end = text.is_quiet(SETTLED), text.past_echo()
            start = max(text.cursor, searched - _LONGEST_MATCH, text.first)
            found = self._search(pattern, start, end)
            if found and text.may_be_behind:
                # If this is the prompt of an earlier command, the echo comes next.
                ripe = ripe or deadline(2 * SETTLED)
                if not ripe():
                    return False
            # More of the line could undo what an expression has matched at its very end.
            if found and (act.expect or quiet or found[1] < end):
                self._watch(found[1], fails)
                text.cursor = found[1]
                self._matches.append(found[0])
                return True
            self._watch(end if quiet else self._last_line_end(start, end), fails)
            searched = end
            return False

        what = f"print {act.expect!r}" if act.expect else f"match {pattern!r}"
        self._until(arrived, what, act.timeout)

    def _await_results(self) -> None:
        text, acts = self._text, self._step.dialogue
        waited = [act.waits for act in acts if act.waits or act.sends][-1:] == [True]
        if waited:  # What was awaited may be only the start of a result.
            last = max(text.cursor - 1, 0)
            self._until(lambda: text.is_quiet(SETTLED) or b"\n" in text.between(last), "end a line")
            text.cursor = max(text.cursor, last + text.between(last).find(b"\n") + 1)
        matched = read = text.cursor
        reading, due, count, known = self.reading(), 0.0, -1, 0
        if waited and reading and reading.complete:
            return

        def ended() -> bool:
            nonlocal due, read, count, known, reading
            end, began = self._last_line_end(read, text.past_echo()), time.monotonic()
            self._watch(end)
            if began < due:
                return False
            if end != read:
                read = text.cursor = end
                reading = self.reading()
                known = len({case.id for case in reading.cases}) if reading else 0
            due = time.monotonic() + max(_BETWEEN_READINGS, 10 * (time.monotonic() - began))
            # Twice alike, since one run of tests may follow another.
            before, count = count, reading.counts.total if reading and reading.complete else -1
            stuck = waited and reading and end == matched and text.is_quiet(_AT_A_PROMPT)
            return bool(stuck) or before == count >= 0 or text.ends_in_panic(matched)

        self._until(
            ended, f"print a whole run of {self._step.format} tests", progress=lambda: known
        )

    def _until(
        self,
        done: Callable[[], bool],
        what: str,
        seconds: float | None = None,
        progress: Callable[[], int] = int,
    ) -> None:
        """The time starts anew whenever `progress` grows."""
        seconds = seconds or (inf if self._step.timeout else self._rules.boot)
        late, gone, text = deadline(seconds), deadline(self._rules.timeout), self._text
        reached = 0
        while not done():
            if progress() > reached:
                reached, late = progress(), deadline(seconds)
            if not self._console.trouble or self._step.reconnects:
                gone = deadline(self._rules.timeout)
            dropped = bool(self._console.trouble) or self._console.drops > self._drops
            if follow(self._context):
                self._context.say(f"rigci: the console has yet to {what}")
                raise StepError(f"the console did not {what}")
            if gone() and text.size > text.boot:
                raise self._failure(f"its console has gone: {self._console.trouble}", lost=True)
            if late():
                silent = "" if text.size > text.boot else "; it has printed nothing"
                message = f"the console did not {what} in {seconds:g} s{silent}"
                raise self._failure(message, lost=dropped and not self._step.reconnects)
            time.sleep(POLL)
        if self._start < text.first and self._step.format:
            raise StepError(f"the console printed over {KEPT_BYTES >> 20} MiB in one step")

    def _failure(self, message: str, *, lost: bool) -> Exception:
        """A port that goes away is the lab's fault, unless the job's image never said a word."""
        text = self._text
        if lost and (text.size > text.boot or not self._lease.tether.flashed):
            return DeviceLostError(f"device {self._lease.serial} was lost: {message}")
        return StepError(message)

    def _watch(self, end: int, also: Sequence[str] = ()) -> None:
        """Raise StepError if a `fail` matches before `end`."""
        start = max(self._checked, self._text.first)
        for pattern in (*self._fails, *also):
            if found := self._search(pattern, start, end):
                line = self._text.line_at(found[0])
                raise StepError(f"the console printed {line!r}, which `fail` matches")
        self._checked = max(self._last_line_end(start, end), end - _LONGEST_MATCH)

    def _last_line_end(self, start: int, end: int) -> int:
        return start + self._text.between(start, end).rfind(b"\n") + 1

    def _search(self, pattern: str, start: int, end: int) -> tuple[int, int] | None:
        try:
            found = regex.search(
                pattern.encode(),
                self._text.answers(start, end),
                regex.MULTILINE,
                timeout=_MATCH_SECONDS,
                concurrent=True,
            )
        except TimeoutError:
            raise StepError(f"matching {pattern!r} takes too long; simplify it") from None
        return (start + found.start(), start + found.end()) if found else None


def _run_tests(context: StepContext, lease: Lease) -> StepEnd:
    ledger, began = Ledger(context), time.monotonic()
    start = context.log_offset
    twins = Twins(_read_tests(context, lease, ledger))
    first = twins.first
    tests = worst_of_each(first.cases)
    for case in tests.values():
        ledger.add(case, alone=False, log_offset=start)
    ledger.flush()
    rounds = ledger.further_rounds(tests, began)
    while not ledger.has_problems and next(rounds, None) is not None:
        if not _go_back(context, lease):
            if context.assignment.spec.selection.repeat > 1 and not context.assignment.experiment:
                ledger.problem(Reason.INCOMPLETE, "nothing here can start these tests again")
            break
        start = context.log_offset
        later = twins.recognise(_read_tests(context, lease, ledger))
        for case in worst_of_each(later.cases).values():
            ledger.add(case, alone=False, log_offset=start)
            tests.setdefault(case.id, case)
    executed = {} if context.step.allow_empty is True else {"": first.counts.executed}
    return ledger.end(executed, unnamed=first.unnamed)


def _read_tests(context: StepContext, lease: Lease, ledger: Ledger) -> Reading:
    dialogue, trouble = Dialogue(context, lease, context.step), ""
    try:
        dialogue.hold(more=_talks_on(context))
    except StepError as error:
        trouble = str(error)
    reading = dialogue.reading() or Reading(format=context.step.format or "", complete=False)
    problems = [trouble] * bool(trouble) + [f"the console: {one}" for one in reading.problems]
    if reading.unnamed.failed:
        problems.append(f"the console counts {reading.unnamed.failed} failures, and names none")
    if not (reading.complete or problems):
        problems.append("the console's test results are cut off")
    for problem in problems:
        ledger.problem(Reason.STEP_FAILED if reading.complete else Reason.INCOMPLETE, problem)
    if not reading.complete and any(case.status is CaseStatus.FAILED for case in reading.cases):
        ledger.note_reach(Reach.STOPPED, problems[-1])
    return reading


def _go_back(context: StepContext, lease: Lease) -> bool:
    """To where the step began: by a restart and the console steps since the last one, if it can."""
    steps, first = context.assignment.spec.job.steps, context.index
    while first and always_talks(steps[first - 1]):
        first -= 1
    booted = (
        steps[first - 1].kind in (StepKind.FLASH, StepKind.REBOOT) if first else lease.tether.bare
    )
    if not (booted and "reboot" in lease.config.capabilities):
        return any(act.sends for act in context.step.dialogue)
    lease.tether.restart(context.stop)
    await_boot(context, lease, then=first)
    for earlier in steps[first : context.index]:
        Dialogue(context, lease, earlier).hold(more=True)
    return True
