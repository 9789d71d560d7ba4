"""Files that a change moves and variables that it renames. The tests are still the base's."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from rigci.orchestrator.model.triage import Experiment, Question, Side
from rigci.orchestrator.triage.rules.facts import Result

_END_OF_FILE = re.compile(r"::|\.|$")
_FILE_NAME = re.compile(r"[\w-]++(?:\.\w+)?")


class Moves:
    def __init__(self, paths: Iterable[tuple[str, str]] = ()) -> None:
        """Each pair is a file's path on the base and in the change."""
        self._old: dict[str, str] = {}
        self._names: dict[str, str] = {}
        for old, new in (map(PurePosixPath, pair) for pair in paths):
            if old.name != new.name and old.suffix:
                self._names[old.name] = new.name
            # An id may start in any folder above the file, as a path or as a module.
            for top in set(old.parents).intersection(new.parents):
                was, now = old.relative_to(top), new.relative_to(top)
                self._old[str(now)] = str(was)
                self._old[_module(now)] = _module(was)
        self._new = {old: new for new, old in self._old.items()}

    def former(self, test: str) -> str:
        return _translated(test, self._old)

    def for_the_base(self, experiment: Experiment) -> Experiment:
        """With the ids by which the base knows its tests."""
        if experiment.side is Side.HEAD or experiment.question is Question.LOST:
            return experiment
        own = experiment.selection
        ids = {"tests": own.tests, "watched": own.watched}
        former = {key: tuple(map(self.former, tests)) for key, tests in ids.items()}
        return replace(experiment, selection=own.model_copy(update=former))

    def as_now(self, result: Result) -> Result:
        """A result of the base, with the ids and file names of the change."""
        if not self._old:
            return result
        tests = {
            _translated(test, self._new): tuple(
                replace(seen, message=self._with_new_names(seen.message)) for seen in tries
            )
            for test, tries in result.tests.items()
        }
        unasked = frozenset(_translated(test, self._new) for test in result.unasked)
        return replace(result, tests=tests, unasked=unasked)

    def _with_new_names(self, message: str) -> str:
        return _FILE_NAME.sub(lambda name: self._names.get(name[0], name[0]), message)


def _module(path: PurePosixPath) -> str:
    return ".".join(path.with_suffix("").parts)


def _translated(test: str, starts: Mapping[str, str]) -> str:
    """`relu.py` may be both a file and a test of the module `relu`, so the longest start counts."""
    ends = [end.start() for end in _END_OF_FILE.finditer(test.partition("[")[0])] if starts else []
    for end in reversed(ends):
        start, rest = test[:end], test[end:]
        # A program need not be renamed with its source file.
        is_program = "." not in start and not rest.startswith(".")
        if start in starts and not is_program:
            return starts[start] + rest
    return test


WORDS = r"""("([^"\\]|\\.)*"|'([^'\\]|\\.)*'|[A-Za-z0-9_]+|[-=!<>]+|[^[:space:]])"""
"""The `--word-diff-regex` of the patch that `renames` reads."""
_REPLACED = re.compile(r"(?<![.>:]\n)^-([A-Za-z_]\w*)\n\+([A-Za-z_]\w*)\n(?=( \s*=(?!=))?)", re.M)


def renames(patch: str, before: str) -> dict[str, str]:
    """By its new name, each variable that one file's porcelain word diff only renames.

    The change assigns to the new name where the old one was, and the file never had the new one.
    """
    olds: dict[str, set[str]] = defaultdict(set)
    assigned = set()
    for old, new, assignment in _REPLACED.findall(patch):
        olds[new].add(old)
        assigned |= {new} if assignment else set()
    fresh = assigned - set(re.findall(r"\w+", before))
    return {new: min(olds[new]) for new in fresh if len(olds[new]) == 1}


def with_old_names(message: str, renamed: Mapping[str, str]) -> str:
    """googletest quotes the expression that failed, and Python names an unset variable."""
    return re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), message)
