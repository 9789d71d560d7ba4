"""The `instrument` step: Android's instrumentation tests, listed, sharded, resumed and retried."""

import re
import shlex
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from rigci.flows.wire.cases import Case, CaseStatus
from rigci.flows.wire.status import Reason
from rigci.workers.devices.device import DeviceLostError, one_line
from rigci.workers.process.commands import Exit, deadline
from rigci.workers.results.instrumentation import Session
from rigci.workers.steps.context import StepContext, StepEnd, StepError
from rigci.workers.steps.install import phone_of
from rigci.workers.steps.suites.launch import Launch, ManagedRun, take_share
from rigci.workers.steps.suites.ledger import Ledger, Output

_CHOOSERS = ("class", "package", "testFile")
"""The runner adds up what these name, so they cannot stand beside rigci's own choice."""

_INSTALLED = re.compile(r"^instrumentation:(\S+?)/(\S+) \(target=(\S+)\)", re.MULTILINE)

_SECONDS_TO_STOP = 30


def run(context: StepContext) -> StepEnd:
    ledger = Ledger(context)
    runner = Runner(context, ledger)
    selected = set(context.selected)
    tests = [test for test in runner.list_tests() if not selected or test in selected]
    mine, listing = take_share(context, tests)
    own = [test for test in tests if test in mine]
    if context.assignment.spec.selection.list_only:
        return ledger.end_with_list(own, listing)
    managed = ManagedRun(context, ledger, runner.start)
    count = managed.run(own)
    ledger.repeat_edited([managed.repeatable])
    optional = context.step.allow_empty or (selected and not tests)
    return ledger.end({} if optional else {"": count}, listing=listing)


class Follower:
    """Tells a launch of each of its tests as it begins and ends. The runner may run more."""

    def __init__(self, context: StepContext, launch: Launch, listed: Collection[str]) -> None:
        self.wanted = dict.fromkeys(launch.tests or ())
        self.widened = {_class_of(test) for test in self.wanted if "\\n" in test}
        """Classes that must be asked for as a whole, since a test's name has a line break."""
        self.whole_classes: list[Case] = []
        self._context = context
        self._launch = launch
        self._listed = listed

    def begin(self, test: str) -> None:
        # A class that cannot be loaded fails under a name that no listing has.
        new = "#" in test and test not in self._listed and _class_of(test) not in self.widened
        if new or test in self.wanted:
            lane = test if "" in self._launch.running else ""
            case = Case(id=test, status=CaseStatus.FAILED)
            self._launch.begin(case, self._context.log_offset, lane)

    def end(self, case: Case) -> None:
        for lane, running in self._launch.running.items():
            if running.case.id == case.id:
                self._launch.end(replace(case, duration=time.monotonic() - running.since), lane)
                return
        if "#" not in case.id:
            self.whole_classes.append(case)


class Runner:
    """An instrumentation that is installed on the job's phone."""

    def __init__(self, context: StepContext, ledger: Ledger) -> None:
        self._context = context
        self._ledger = ledger
        self._lease = phone_of(context)
        self._options = list(_options(context.step.args))
        self._name = context.step.command
        self._app = self._target()
        self._listed: dict[str, None] = {}

    def list_tests(self) -> list[str]:
        session = Session(lambda case: self._listed.setdefault(case.id))
        output = Output(lambda line, _: session.read(line))
        line = self._command([*self._options, ("-e", "log", "true")])
        ended = self._context.shell(line, output=output.feed)
        output.finish()
        if cut := self._why_cut(session, ended, output):
            self._context.say(output.last())
            self._crash(session)
            raise StepError(f"{self._name} could not list its tests: {cut}")
        return list(self._listed)

    def start(self, launch: Launch) -> None:
        context = self._context
        follower = Follower(context, launch, self._listed)
        session = Session(follower.end, follower.begin)
        output = Output(lambda line, _: session.read(line))

        def take(data: bytes) -> None:
            context.write(data)
            output.feed(data)
            self._ledger.flush()

        wanted = follower.wanted
        line = self._command_for(wanted, follower.widened)
        ended = context.shell(line, output=take, stop=launch.overdue)
        output.finish()
        cut = self._why_cut(session, ended, output)
        crash = self._crash(session)
        for case in follower.whole_classes:
            self._spread(launch, case)
        for problem in session.problems:
            self._ledger.problem(Reason.STEP_FAILED, problem)
        if ended.stopped:
            launch.close(ended, lambda _: "")
        elif launch.running:
            cause = f"the test did not finish: {cut or 'the runner gave no result for it'}"
            for lane in list(launch.running):
                launch.fail(lane, cause, "", crash)
        elif cut and not session.crash_is_known:
            text = f"{self._name} ended outside any test: {cut}"
            self._ledger.problem(Reason.INCOMPLETE, text)
        if cut and not launch.results:
            # The set-up of the first class may be what ends the app.
            first = _class_of(next(iter(wanted)))
            launch.unreachable = {test for test in wanted if _class_of(test) == first}

    def _spread(self, launch: Launch, result: Case) -> None:
        """A class that fails or skips its set-up runs no test, so that is the result of each."""
        own = [test for test in launch.tests or () if _class_of(test) == result.id]
        if own and not any(test in launch.results for test in own):
            for test in own:
                launch.add(replace(result, id=test), log_offset=self._context.log_offset)
        elif result.status is CaseStatus.FAILED:
            text = f"{result.id} failed outside any test: {result.message}"
            self._ledger.problem(Reason.STEP_FAILED, text)

    def _target(self) -> str:
        """The package of the app in whose process the tests run."""
        status, output = self._lease.chore(["pm list instrumentation"], self._context.stop)
        if status:
            raise DeviceLostError(f"device {self._lease.serial} cannot list: {one_line(output)}")
        found = _INSTALLED.findall(output.decode(errors="replace"))
        targets = {_in_full(f"{package}/{runner}"): target for package, runner, target in found}
        if target := targets.get(_in_full(self._name)):
            return str(target)
        package = self._name.partition("/")[0]
        near = [name for name in targets if name.startswith(package)]
        advice = f"did you mean {near[0]}?" if near else "`install` its APK in an earlier step"
        raise StepError(f"the phone has no instrumentation {self._name}; {advice}")

    def _command(self, options: Sequence[tuple[str, ...]]) -> str:
        words = [word for option in options for word in option]
        return "exec " + shlex.join(["am", "instrument", "-w", "-r", *words, self._name])

    def _command_for(self, tests: Collection[str], widened: Collection[str]) -> str:
        if list(tests) == list(self._listed):
            return self._command(self._options)
        others = [test for test in self._listed if _class_of(test) in widened and test not in tests]
        lists = {
            "testFile": [_class_of(test) if _class_of(test) in widened else test for test in tests],
            **({"notTestFile": others} if others else {}),
        }
        options = [one for one in self._options if len(one) == 1 or one[1] not in _CHOOSERS]
        lines = []
        for key, names in lists.items():
            private = self._lease.write(key, "".join(f"{name}\n" for name in names).encode())
            # The app is another user.
            file = f"{self._lease.temp}/.rigci-{key}"
            lines += [shlex.join(["cp", private, file]), shlex.join(["chmod", "644", file])]
            options.append(("-e", key, file))
        return "; ".join([*lines, self._command(options)])

    def _why_cut(self, session: Session, ended: Exit, output: Output) -> str:
        """Nothing if the runner finished. `am` exits 0 whatever happens to the app."""
        if session.system_crashed:
            raise DeviceLostError(f"device {self._lease.serial} was lost: Android itself crashed")
        if ended.stopped:
            # The app is no child of `am`, and would run on.
            self._lease.chore(
                [shlex.join(["am", "force-stop", self._app])], deadline(_SECONDS_TO_STOP)
            )
        if session.over:
            return session.cut
        said = (line for line in output.last().splitlines() if re.search("Error|Exception", line))
        return session.cut or ": ".join([f"am: {ended.describe()}", *list(said)[-1:]])

    def _crash(self, session: Session) -> str:
        """It is also written to the log."""
        crashes = self._lease.crashes()[1] if session.cut else []
        text = next((crash.text for crash in reversed(crashes) if crash.name == self._app), "")
        if text:
            self._context.say(text)
        return text


def _options(args: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """`-e NAME VALUE` may be one argument or three."""
    words = iter(
        [word for arg in args for word in (arg.split(None, 2) if arg[:1] == "-" else [arg])]
    )
    for word in words:
        option = (word, next(words, ""), next(words, "")) if word == "-e" else (word,)
        if option[:2] == ("-e", "log"):
            raise StepError("with `-e log`, every test would pass without running; remove it")
        yield option


def _in_full(component: str) -> str:
    package, _, runner = component.partition("/")
    return f"{package}/{package}{runner}" if runner.startswith(".") else component


def _class_of(test: str) -> str:
    return test.partition("#")[0]
