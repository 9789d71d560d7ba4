"""The `gtest` step: googletest binaries, listed, sharded, resumed and retried."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from flows.errors import InputError
from flows.wire.cases import Case, CaseStatus
from flows.wire.status import Reason
from workers.processes import Exit
from workers.steps.context import StepContext, StepEnd, StepError
from workers.steps.suites.files import Files, files_of, unmatched
from workers.steps.suites.gtest_output import Follower, Listing
from workers.steps.suites.launch import Launch
from workers.steps.suites.ledger import Ledger, may_be_empty
from workers.steps.suites.managed import ManagedRun, take_share
from workers.steps.suites.output import judge_exit

_LONGEST_FILTER = 2000
"""Longer ones go in a file: command lines are short on Windows and over old adb."""
_SETTINGS = {"GTEST_BRIEF": "0", "GTEST_TOTAL_SHARDS": "1", "GTEST_SHARD_INDEX": "0"}
"""As variables, which an older googletest ignores, where it would refuse an unknown flag."""
_LIST_FILE = "gtest-list.json"
_NO_FLAG_FILE = "Unknown command line flag 'gtest_flagfile'"


def run(context: StepContext) -> StepEnd:
    ledger = Ledger(context)
    selected = set(context.assignment.spec.selection.tests)
    binaries = _find(context, ledger)
    if selected:
        names = {test.partition("::")[0] for test in selected}
        binaries = [binary for binary in binaries if binary.name in names]
    tests = {
        binary: [test for test in binary.list_tests() if not selected or test in selected]
        for binary in binaries
        if not context.stop()
    }
    mine, listing = take_share(context, [test for ids in tests.values() for test in ids])
    executed = {}
    for binary, ids in tests.items():
        count = ManagedRun(context, ledger, binary.start).run([id for id in ids if id in mine])
        optional = may_be_empty(context.step, binary.path) or (selected and not ids)
        if binary.listed is not None and not optional:
            executed[binary.name] = count
    return ledger.end(executed, listing=listing)


def _find(context: StepContext, ledger: Ledger) -> list["Binary"]:
    files = files_of(context)
    paths = files.find(context.step.globs)
    if missing := unmatched(files, context.step.globs, paths):
        raise StepError(f"no file matches {missing[0]!r} in {files.place}")
    if not paths:
        raise StepError("the globs that start with `!` leave no binary to run")
    short = {path: PurePosixPath(path).name.removesuffix(".exe") for path in paths}
    uses = Counter(short.values())
    return [
        Binary(context, ledger, files, path, name if uses[name] == 1 else path)
        for path, name in short.items()
    ]


@dataclass(eq=False)
class Binary:
    context: StepContext
    ledger: Ledger
    files: Files
    path: str
    name: str
    """What its tests' ids start with: its base name, or its path where two share that."""
    listed: list[str] | None = None
    flag_file_option: str = "--gtest_flagfile"

    def list_tests(self) -> list[str]:
        file = self.files.write(_LIST_FILE, "")
        try:
            listing, ended = self._list(f"--gtest_output=json:{file}")
            if ended.ok:
                listing.take_written(self._read(file))
            elif _LIST_FILE in listing.output.last():
                # A script may start the binary where that file is out of its reach.
                listing, ended = self._list()
        except InputError as error:
            self._cannot_list(str(error))
            return []
        if not ended.ok:
            self.ledger.exit_code = ended.code
            said = listing.output.last().splitlines()
            for line in said[:-1]:
                self.context.say(line)
            self._cannot_list(": ".join([ended.describe(), *said[-1:]]))
            return []
        self.listed = [f"{self.name}::{name}" for name in listing.names]
        if not self.listed:
            self.context.say(f"{self.name} lists no tests\n{listing.output.last()}".strip())
        return self.listed

    def start(self, launch: Launch) -> None:
        follower = Follower(launch, self.name, fail_fast=self._fails_fast())
        received = 0

        def take(data: bytes) -> None:
            nonlocal received
            follower.log_shift = self.context.log_offset - received
            received += len(data)
            self.context.write(data)
            follower.output.feed(data)
            self.ledger.flush()

        argv = [*self._command(), *self._filter(launch)]
        ended = self.context.execute(argv, env=_SETTINGS, output=take, stop=launch.overdue)
        follower.output.finish()
        refused = _NO_FLAG_FILE in follower.output.last() and not launch.results
        if refused and self.flag_file_option != "--flagfile":
            # A googletest built with Abseil has Abseil's option instead.
            self.flag_file_option = "--flagfile"
            self.start(launch)
        else:
            self._settle(launch, follower, ended)

    def _list(self, *options: str) -> tuple[Listing, Exit]:
        listing = Listing()
        argv = [*self._command(), "--gtest_list_tests", *options]
        ended = self.context.execute(argv, env=_SETTINGS, output=listing.output.feed)
        listing.output.finish()
        return listing, ended

    def _read(self, file: str) -> bytes:
        if self.context.step.on_device and self.context.lease:
            return self.context.lease.read(file) or b""
        return Path(file).read_bytes()

    def _cannot_list(self, cause: str) -> None:
        if "Exec format error" in cause:
            cause += " (it is no program, or one for another architecture)"
        self.ledger.problem(Reason.STEP_FAILED, f"{self.name} could not list its tests: {cause}")

    def _settle(self, launch: Launch, follower: Follower, ended: Exit) -> None:
        if follower.stray_failure:
            said = " ".join(" ".join(follower.stray_failure).split())
            self.ledger.problem(Reason.STEP_FAILED, f"{self.name} failed outside any test: {said}")
        if launch.close(ended, lambda _: follower.output.last()):
            return
        waiting = [test for test in launch.tests or () if test not in launch.results]
        if not follower.complete:
            where = f"while setting up or tearing down {follower.suite}" if follower.suite else ""
            text = f"{self.name} ended {where or 'outside any test'}: {ended.describe()}"
            self.ledger.problem(Reason.INCOMPLETE, text)
            suite = f"{self.name}::{follower.suite}."
            launch.unreachable = {test for test in waiting if test.startswith(suite)}
            return
        self._skip_passed_over(launch, follower, waiting)
        explained = [1] if launch.any_failed or follower.stray_failure else []
        judge_exit(self.ledger, self.name, ended, explained, follower.output.findings)

    def _skip_passed_over(self, launch: Launch, follower: Follower, waiting: list[str]) -> None:
        """googletest prints nothing for these tests."""
        for test in waiting:
            if _is_disabled(test.removeprefix(f"{self.name}::")):
                why = "disabled"
            elif follower.before_suites and not follower.stray_failure:
                why = "the global test environment skipped it"
            else:
                continue
            launch.add(Case(id=test, status=CaseStatus.SKIPPED, message=why, group=self.name))

    def _command(self) -> list[str]:
        # The brief printer does not say when a test begins.
        args = [arg for arg in self.context.step.args if not _is_flag(arg, "gtest_brief")]
        return [self.files.program(self.path), *args]

    def _filter(self, launch: Launch) -> list[str]:
        """It comes last, so it replaces the user's filter, which the listing has applied."""
        if launch.tests is None or launch.tests == self.listed:
            return []
        # A filter has no escapes, so its own separators can only be matched by a wildcard.
        separators = str.maketrans(":-*", "???")
        names = (test.removeprefix(f"{self.name}::").translate(separators) for test in launch.tests)
        option = "--gtest_filter=" + ":".join(names)
        if len(option) <= _LONGEST_FILTER:
            return [option]
        return [f"{self.flag_file_option}={self.files.write('gtest-flags', option)}"]

    def _fails_fast(self) -> bool:
        step = self.context.step
        value = (self.context.device_env if step.on_device else self.context.env).get(
            "GTEST_FAIL_FAST", "0"
        )
        for arg in step.args:
            if _is_flag(arg, "gtest_fail_fast"):
                value = arg.partition("=")[2]
        return not value.startswith(("0", "f", "F"))


def _is_flag(arg: str, name: str) -> bool:
    return arg.partition("=")[0] == f"--{name}"


def _is_disabled(name: str) -> bool:
    return any(part.startswith("DISABLED_") for part in name.replace(".", "/").split("/"))
