"""What did not run: the rest of a step that an excused failure ended, and tests that were lost."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import PurePosixPath

from rigci.flows.wire.outcome import Reach
from rigci.flows.wire.spec import Selection
from rigci.flows.wire.status import Reason
from rigci.orchestrator.model.triage import ANY_AGE, Experiment, Question, Side, Unavailable
from rigci.orchestrator.triage.rules.facts import Answer, Facts, Result
from rigci.orchestrator.triage.rules.holders import is_selectable

LOOK_BACK = (0, 1, 4, 16)
"""The commits, counted back from the base, on which a run to the step's end is sought."""
_LIST = Experiment(
    question=Question.LIST, side=Side.BASE, selection=Selection(list_only=True), age=ANY_AGE
)
_NAMED = 5
_WORD = re.compile(r"\w+")
_TEST_NAME = re.compile(r"(?i)(?!(?:py|unit|g)?test(?:s|ing|case)?$).*(?:\w_?test|test_?\w\w)")
_FILE_NAME = re.compile(r"(?<![\w.-])[\w-]++\.[\w.]+")
_ENTRY = re.compile(r"\W*+(\w++)(?![.(]| *[=\w])")
_SKIPS = re.compile(r"(?i)skip|xfail|disable|exclude|deselect|filter|\s-k\b")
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
    if whole and (whole.hidden or whole.missed_unnamed):
        ran = f"that ran on {whole.commit[:7]} from running"
        return _kept(_listed(whole.hidden, whole.missed_unnamed, ran), whole.hidden)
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
    if not (facts.base and facts.base_has_tests) or facts.chosen:
        return Gap()
    known = next((result for result in facts.stored if result.whole), None)
    runs = [known] if known else []
    tests, unnamed = (known.missed, known.missed_unnamed) if known else ((), 0)
    # Most of what a mere list adds is skipped on the base too, which one run shows for all.
    for age in (0,) if known else (None, ANY_AGE, 0):
        if age is not None and not (tests or unnamed):
            return Gap()
        selectable = not unnamed and all(map(is_selectable, tests))
        asked = _LIST if age is None else _on_base(tests if selectable else (), age)
        answer = facts.answers.get(asked)
        if failed := _shows_nothing(answer):
            runs += [answer] if isinstance(answer, Result) and age is not None else []
            answer = facts.answers.get(asked := _on_base((), 0))
        if answer is None:
            return Gap(wanted=(asked,))
        if isinstance(answer, Unavailable) and not (answer.absent or answer.broken):
            return Gap(
                Reason.INCOMPLETE, f"the tests of the base could not be listed: {answer.why}"
            )
        if isinstance(answer, Unavailable) or _shows_nothing(answer):
            # The base cannot say now, so what it was seen to execute stands.
            runs += [answer] if isinstance(answer, Result) else []
            tests = tuple(sorted({test for run in runs for test in run.missed}))
            break
        runs += [answer] if age is not None else []
        among = set(answer.missed if age is None else tests) - facts.muted.keys()
        tests = tuple(test for test in answer.missed if test in among)
        unnamed = 0 if asked.selected else answer.missed_unnamed
        if failed:
            break
    return _tried_again(facts, [test for test in tests if test not in facts.muted], unnamed)


def _on_base(tests: tuple[str, ...], age: float) -> Experiment:
    selection = Selection(tests=tests, retries=0)
    return Experiment(question=Question.LOST, side=Side.BASE, selection=selection, age=age)


def _shows_nothing(answer: Answer | None) -> bool:
    """A test that it did not execute may have been kept from running by its build or a crash."""
    if not isinstance(answer, Result):
        return bool(answer and answer.broken)
    broke = (step for step in answer.steps if step.broke and not step.exhaustive)
    unrun = any(step.checks and not step.ran for step in answer.steps)
    return unrun or any(step.reason is not Reason.NO_TESTS for step in broke)


def _tried_again(facts: Facts, tests: Sequence[str], unnamed: int) -> Gap:
    """One skip is no evidence. The whole job runs, since a runner may find a test only by name."""
    if not (tests or unnamed):
        return Gap()
    again = Experiment(question=Question.LOST)
    if (answer := facts.answers.get(again)) is None:
        return Gap(wanted=(again,))
    if isinstance(answer, Result):
        tests = sorted({*tests} - {*answer.missed})
        unnamed = max(unnamed - answer.missed_unnamed, 0)
    words = f"that {facts.base_name} runs no longer execute, and the diff does not show why"
    lost = Gap(Reason.TESTS_LOST, _listed(tests, unnamed, words), tuple(tests))
    return lost if tests or unnamed else Gap()


def replaced(absent: Collection[str], fresh: Iterable[str]) -> set[str]:
    """The absent tests that have as many fresh namesakes: they moved, or their parameters vary."""

    def name(test: str) -> tuple[str, ...]:
        return tuple(test.partition("[")[0].rpartition("::")[2].split(".")[-2:])

    fewer = Counter(map(name, absent)) - Counter(map(name, fresh))
    return {test for test in absent if name(test) not in fewer}


@dataclass(frozen=True, kw_only=True)
class Diff:
    """What a reviewer sees of a change. No question costs time for each of its files or lines."""

    paths: Collection[str] = ()
    deleted: Collection[str] = ()
    added: Sequence[str] = ()
    removed: Sequence[str] = ()
    before: Mapping[str, str] = field(default_factory=dict)
    """The earlier text of the changed files that hold tests."""
    _named: dict[tuple[str, ...], bool] = field(default_factory=dict)

    def shows(self, test: str, file: str | None, *, skipped: bool = False) -> bool:
        """Whether the test's file changed or went, or a changed line names the test."""
        plain, parts, parameters = _split(test)
        return bool(parts) and (
            self._has_file(file or plain.partition("::")[0], plain, parts, known=bool(file))
            or self._names(plain, parts)
            or not self._entries.isdisjoint(parameters)
            or not self._by_name.keys().isdisjoint(_FILE_NAME.findall(test[len(plain) :]))
            or (not skipped and self._drops(parameters))
        )

    def removes(self, test: str) -> bool:
        """Whether it takes out the test's name or a parameter. An edited test has yet to run."""
        _, parts, parameters = _split(test)
        is_file = len(parts) > 1 and re.fullmatch(r"[a-z]{1,4}", parts[-1]) and "::" not in test
        words = _WORD.findall(" ".join(parts[-2:] if is_file else parts[-1:]))
        named = words and all(word in self._balance for word in words)
        return self._drops([*parameters, max(words, key=len)] if named else parameters)

    def _drops(self, words: Iterable[str]) -> bool:
        return any(self._balance[word] > 0 for word in words)

    def _has_file(self, file: str, plain: str, parts: list[str], *, known: bool) -> bool:
        for path in self._by_name.get(file.rpartition("/")[2], ()):
            if f"/{path}".endswith(f"/{file}") or (known and file.endswith(f"/{path}")):
                return True
        if known and PurePosixPath(file).suffix:
            return False
        if not self._modules.isdisjoint(accumulate(f"{one}." for one in plain.split(".")[:-1])):
            return True
        words = {word for part in parts[-2:] for word in _WORD.findall(part)}
        holders = sorted((self._files_with.get(word, set()) for word in words), key=len)
        return bool(holders and set.intersection(*holders))

    def _names(self, plain: str, parts: list[str]) -> bool:
        *holders, name = parts
        # `Empty` or `Calc` may stand in any line, so such a name needs its suite beside it.
        forms: list[tuple[str, ...]] = [(part,) for part in parts if _TEST_NAME.match(part)]
        forms += [(holders[-1], name), (f"{holders[-1]}.*",)] if holders else [(plain,)]
        return any(map(self._has_line, forms))

    def _has_line(self, form: tuple[str, ...]) -> bool:
        if form not in self._named:
            words = _WORD.findall(" ".join(form))
            self._named[form] = any(
                all(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", line) for part in form)
                for line in min((self._lines_with.get(w, []) for w in words), key=len, default=[])
            )
        return self._named[form]

    @cached_property
    def _balance(self) -> Counter[str]:
        """For each word that is taken out, how much more often that is than it is put in."""
        taken = Counter(w for line in (*self.removed, *self.deleted) for w in _WORD.findall(line))
        taken.subtract(w for line in self.added for w in _WORD.findall(line) if w in taken)
        return taken

    @cached_property
    def _entries(self) -> set[str]:
        """A parameter such as `npu` or `False` may stand in any line, so only a list names it."""
        lines = (*self.added, *self.removed)
        entries = {entry[1] for line in lines if (entry := _ENTRY.match(line))}
        return entries.union(*(_WORD.findall(line) for line in lines if _SKIPS.search(line)))

    @cached_property
    def _lines_with(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for line in {*self.added, *self.removed}:
            for word in set(_WORD.findall(line)):
                index[word].append(line)
        return index

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self.paths:
            index[path.rpartition("/")[2]].append(path)
        return index

    @cached_property
    def _modules(self) -> set[str]:
        """How the dotted ids of a changed file's tests may begin."""
        paths = (PurePosixPath(path).with_suffix("").parts for path in self.before)
        return {".".join(parts[at:]) + "." for parts in paths for at in range(len(parts))}

    @cached_property
    def _files_with(self) -> dict[str, set[str]]:
        index = defaultdict(set)
        for path, text in self.before.items():
            for word in set(_WORD.findall(f"{path} {text}")):
                index[word].add(path)
        return index


def _split(test: str) -> tuple[str, list[str], list[str]]:
    """An id without its parameters, the parts of that, and the words of its parameters."""
    plain, _, parameters = test.partition("[")
    parts = [part for part in re.split(r"::|[./#]", plain) if part and not part.isdigit()]
    words = [word for word in _WORD.findall(parameters) if len(word) > 2 and word[0].isalpha()]
    return plain, parts, words


def holds_tests(path: str, commands: str) -> bool:
    """By its name, or because a test step's command names it."""
    return bool(_TEST_FILE.search(path)) or PurePosixPath(path).name in commands
