"""What did not run: the rest of a step that an excused failure ended, and tests that were lost."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from rigci.flows.wire.outcome import Reach
from rigci.flows.wire.spec import Selection
from rigci.flows.wire.status import Reason
from rigci.orchestrator.model.triage import ANY_AGE, Experiment, Question, Side, Unavailable
from rigci.orchestrator.triage.rules.facts import Facts, Result
from rigci.orchestrator.triage.rules.holders import is_selectable

LOOK_BACK = (0, 1, 4, 16)
"""The commits, counted back from the base, on which a run to the step's end is sought."""
_NAMED = 5
_WORD = re.compile(r"\w+")
_TEST_NAME = re.compile(r"(?i)\w_?test|test_?\w\w")
_TEST_FILE = re.compile(
    r"(?:(?<![A-Za-z])(?i:(?:unit|conf|g|py|self)?test|spec|check)|Test|Spec|Check)"
    r"(?i:s|ing|suites?|cases?|data)?(?![a-z])|\.(?:t|bats)$"
)
"""Whole words only, since `inspect.py` and `checksum.c` hold no tests."""


@dataclass(frozen=True)
class Gap:
    """Nothing is missing if it has no reason."""

    reason: Reason | None = None
    message: str = ""
    tests: tuple[str, ...] = ()
    wanted: tuple[Experiment, ...] = ()


def rest_of_steps(facts: Facts, *, base_fails: bool) -> Gap:
    """What the job's failures, none of which blocks, kept from running."""
    steps = facts.head.steps
    for step in steps:
        if step.checks and not step.ran:
            return _kept(f"{step.name} from running")
    for step in steps:
        if step.reach is Reach.STOPPED:
            return _kept(f"the rest of {step.name} from running: {step.unreached}")
    cut = [step for step in steps if step.may_be_cut]
    if not cut or facts.chosen:
        return Gap()
    whole = facts.last_whole
    for back in LOOK_BACK[base_fails:] if facts.base and not whole else ():
        earlier = Experiment(question=Question.EARLIER, side=Side.BASE, back=back, age=ANY_AGE)
        answer = facts.answers.get(earlier)
        if answer is None:
            return Gap(wanted=(earlier,))
        if isinstance(answer, Result) and answer.whole:
            whole = answer
            break
    if whole and (whole.missed or whole.missed_unnamed):
        ran = f"that ran on {whole.commit[:7]} from running"
        return _kept(_listed(whole.missed, whole.missed_unnamed, ran), whole.missed)
    if not whole and (doubtful := [step for step in cut if step.reach is Reach.DOUBTFUL]):
        words = f"the failure is excused, but {doubtful[0].name} may have stopped at it"
        return Gap(Reason.INCOMPLETE, f"{words}, and no earlier run shows what it runs in all")
    return Gap()


def _kept(what: str, tests: tuple[str, ...] = ()) -> Gap:
    return Gap(Reason.INCOMPLETE, f"the failure is excused, but it kept {what}", tests)


def _listed(tests: Sequence[str], unnamed: int, words: str) -> str:
    count = len(tests) or unnamed
    more = f" and {count - _NAMED} more" if len(tests) > _NAMED else ""
    names = f": {', '.join(tests[:_NAMED])}{more}" if tests else ""
    return f"{count} test{'s' * (count != 1)} {words}{names}"


def lost_tests(facts: Facts) -> Gap:
    """The tests that the base executes now, the change does not, and no reviewer would miss."""
    if not (facts.base and facts.base_has_tests and facts.head.complete) or facts.chosen:
        return Gap()
    known = next((result for result in facts.stored if result.whole), None)
    # Most of what a mere list adds is skipped on the base too, which one run shows for all.
    ages = (0,) if known else (ANY_AGE, 0)
    asked = Experiment(
        question=Question.LIST, side=Side.BASE, selection=Selection(list_only=True), age=ANY_AGE
    )
    answer = known or facts.answers.get(asked)
    tests: tuple[str, ...] | None = None
    for age in (*ages, None):
        if answer is None:
            return Gap(wanted=(asked,))
        if isinstance(answer, Unavailable):
            unknown = f"the tests of the base could not be listed: {answer.why}"
            return Gap() if answer.absent or answer.broken else Gap(Reason.INCOMPLETE, unknown)
        among = set(answer.missed if tests is None else tests) - facts.muted.keys()
        tests = tuple(test for test in answer.missed if test in among)
        unnamed = 0 if asked.selected else answer.missed_unnamed
        if not (tests or unnamed):
            return Gap()
        if age is not None:
            selectable = not unnamed and all(map(is_selectable, tests))
            selection = Selection(tests=tests if selectable else (), retries=0)
            asked = Experiment(question=Question.LOST, side=Side.BASE, selection=selection, age=age)
            answer = facts.answers.get(asked)
    words = f"that {facts.base_name} runs did not execute, and the diff does not show why"
    return Gap(Reason.TESTS_LOST, _listed(tests or (), unnamed, words), tests or ())


@dataclass(frozen=True)
class Diff:
    """What a reviewer sees of a change."""

    paths: Collection[str]
    lines: Sequence[str]
    """Those that were added or removed."""
    before: Mapping[str, str]
    """The earlier text of the changed files that hold tests."""

    def shows(self, test: str, file: str | None) -> bool:
        """Whether the test's file changed or went, or a changed line names the test."""
        plain, _, parameters = test.partition("[")
        parts = [part for part in re.split(r"::|[./#]", plain) if part and not part.isdigit()]
        if not parts:
            return False
        return (
            self._has_file(file or plain.partition("::")[0], plain, parts, known=bool(file))
            or self._names(plain, parts)
            or self._names_parameter(parameters)
        )

    def _has_file(self, file: str, plain: str, parts: list[str], *, known: bool) -> bool:
        if any(f"/{path}".endswith(f"/{file}") for path in self.paths):
            return True
        if known and PurePosixPath(file).suffix:
            return any(file.endswith(f"/{path}") for path in self.paths)
        words = {word for part in parts[-2:] for word in _WORD.findall(part)}
        return plain.startswith(self._modules) or any(words <= own for own in self._words_before)

    def _names(self, plain: str, parts: list[str]) -> bool:
        *holders, name = parts
        # `Empty` or `Calc` may stand in any line, so such a name needs its suite beside it.
        forms: list[tuple[str, ...]] = [(part,) for part in parts if _TEST_NAME.search(part)]
        forms += [(holders[-1], name), (f"{holders[-1]}.*",)] if holders else [(plain,)]
        return any(
            all(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", line) for part in form)
            for form in forms
            for line in self._lines_with(form[-1])
        )

    def _names_parameter(self, parameters: str) -> bool:
        if any(PurePosixPath(path).name in parameters for path in self.paths):
            return True
        words = [word for word in _WORD.findall(parameters) if len(word) > 2 and word[0].isalpha()]
        return any(word in self._index for word in words)

    def _lines_with(self, text: str) -> Iterator[str]:
        for word in _WORD.findall(text)[:1]:
            yield from self._index.get(word, ())

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for line in self.lines:
            for word in set(_WORD.findall(line)):
                index.setdefault(word, []).append(line)
        return index

    @cached_property
    def _modules(self) -> tuple[str, ...]:
        """How the dotted ids of a changed file's tests may begin."""
        paths = (PurePosixPath(path).with_suffix("").parts for path in self.before)
        return tuple(".".join(parts[at:]) + "." for parts in paths for at in range(len(parts)))

    @cached_property
    def _words_before(self) -> list[set[str]]:
        return [set(_WORD.findall(f"{path} {text}")) for path, text in self.before.items()]


def holds_tests(path: str, commands: str) -> bool:
    """By its name, or because a test step's command names it."""
    return bool(_TEST_FILE.search(path)) or PurePosixPath(path).name in commands
