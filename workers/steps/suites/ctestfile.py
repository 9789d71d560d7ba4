"""The tests that a CMake build folder declares, as CTest lists them."""

import json
import os
import re
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rigci.flows.errors import InputError
from rigci.flows.text import decode
from rigci.flows.wire.cases import Case, CaseStatus
from rigci.workers.process import system
from rigci.workers.results.report import Origin, Reading
from rigci.workers.results.twins import tell_apart
from rigci.workers.steps.context import StepContext, StepError

BY_NUMBER = ("--union", "true", "-R", "^$", "-I")
"""Overrides every filter, so that the numbers which follow count among all the folder's tests."""

_MADE_IN = re.compile(rb"^# Build directory: (.+?)\r?$", re.MULTILINE)
_GOOGLETEST = (b"gtest_list_tests", b"MakeAndRegisterTestInfo")
"""In a program that links it statically, and in one that loads it."""
_BLOCK = 1 << 20


@dataclass(eq=False)
class Test:
    name: str
    command: list[str]
    """Empty if CTest cannot find its program."""
    properties: dict[str, Any]
    number: int = 0
    id: str = ""

    @property
    def folder(self) -> str:
        return str(self.properties.get("WORKING_DIRECTORY", ""))

    @property
    def serves(self) -> set[str]:
        """The fixtures that it sets up or cleans up."""
        return {*self.many("FIXTURES_SETUP"), *self.many("FIXTURES_CLEANUP")}

    @property
    def gtest_filter(self) -> str | None:
        flags = (word.partition("=") for word in reversed(self.command))
        return next((value for flag, _, value in flags if flag == "--gtest_filter"), None)

    @property
    def is_one_case(self) -> bool:
        """As `gtest_discover_tests` makes them."""
        return bool(self.gtest_filter and not re.search("[*?:-]", self.gtest_filter))

    @property
    def has_own_rule(self) -> bool:
        """Whether it passes does not follow from its cases."""
        return any(map(self.properties.get, ("WILL_FAIL", "PASS_REGULAR_EXPRESSION")))

    def many(self, name: str) -> list[str]:
        return list(self.properties.get(name, ()))


class Catalogue:
    """Those that the step's `args` choose."""

    def __init__(self, context: StepContext, args: Sequence[str]) -> None:
        self._context = context
        self._folder = context.cwd / context.step.folder
        self.command = ["ctest", "--test-dir", str(self._folder), *args]
        self._moved = "", ""
        self._relocate()
        everything = self._list(*BY_NUMBER, "1,,1")
        self.by_number = dict(enumerate(everything, 1))
        self._name(everything)
        chosen = _among(everything, self._list()) if args else everything
        self.tests = {test.id: test for test in chosen}
        self._having: dict[tuple[str, str], list[Test]] = defaultdict(list)
        for test in chosen:
            self._having["name", test.name].append(test)
            for role, names in (("serves", test.serves), ("uses", test.many("FIXTURES_REQUIRED"))):
                for name in names:
                    self._having[role, name].append(test)
        self._is_googletest: dict[Path, bool] = {}

    def holder(self, test: str) -> Test | None:
        """The test with this id, or the one whose case has it."""
        while test and test not in self.tests:
            test = test.rpartition("::")[0]
        return self.tests.get(test)

    def as_if_built_here(self, text: str) -> str:
        """A program names its sources by the paths that they had when it was built."""
        return text.replace(*self._moved)

    def with_needs(self, tests: Iterable[Test]) -> list[Test]:
        """CTest adds no test that `DEPENDS` names, and would run half of a fixture by itself."""
        found = list(tests)
        seen = set(found)
        for test in found:
            used, cleaned = test.many("FIXTURES_REQUIRED"), set(test.many("FIXTURES_CLEANUP"))
            # A clean-up is said to depend on all the users of its fixture, but one will do.
            needs = [
                other
                for name in test.many("DEPENDS")
                for other in self._having["name", name]
                if cleaned.isdisjoint(other.many("FIXTURES_REQUIRED"))
            ]
            for name in (*used, *test.serves):
                needs += self._having["serves", name]
                if seen.isdisjoint(users := self._having["uses", name]):
                    needs += users[:1]
            found += [other for other in dict.fromkeys(needs) if other not in seen]
            seen.update(needs)
        return found

    def runs_googletest(self, test: Test, *, directly: bool = False) -> bool:
        """Whether its program, or else a file that its command names, is a googletest binary."""
        words = test.command[:1] if directly else [*test.command, *" ".join(test.command).split()]
        return any(self._holds_googletest(Path(test.folder, word)) for word in words)

    def _holds_googletest(self, path: Path) -> bool:
        if path not in self._is_googletest:
            self._is_googletest[path] = False
            with suppress(OSError, InputError):
                self._is_googletest[path] = path.is_file() and self._search(path)
        return self._is_googletest[path]

    def _search(self, path: Path) -> bool:
        with self._context.open(path) as file:
            if b"\0" not in (data := file.read(100)):
                return False
            for block in iter(partial(file.read, _BLOCK), b""):
                data = data[-100:] + block
                if any(mark in data for mark in _GOOGLETEST):
                    return True
        return False

    def _relocate(self) -> None:
        """CMake writes absolute paths, which in another job's artifacts lead to its workspace."""
        context, top = self._context, self._folder / "CTestTestfile.cmake"
        if not top.is_file():
            why = "call enable_testing() in the top CMakeLists.txt"
            why = why if self._folder.is_dir() else "there is no such folder"
            raise StepError(f"{context.step.folder} has no {top.name}: {why}")
        with context.open(top) as file:
            made = _MADE_IN.search(file.read(_BLOCK))
        old, new = Path(os.fsdecode(made[1])) if made else self._folder, self._folder
        if os.path.realpath(old) == os.path.realpath(new):
            return
        new = Path(os.path.normpath(new))
        while old.name == new.name and context.workspace in new.parents:
            old, new = old.parent, new.parent
        if not new.is_relative_to(old):
            self._moved = f"{old.as_posix()}/", f"{new.as_posix()}/"
        context.say(f"the tests were configured in {old}; CTest's files now name {new}")
        pattern = re.compile(rb"(?<![\w.])%b(?![\w.-])" % re.escape(os.fsencode(old.as_posix())))
        copies = Path(tempfile.mkdtemp(dir=context.scratch))
        for path in filter(Path.is_file, context.glob(["**/*.cmake"], self._folder)):
            with context.open(path) as file:
                text, count = pattern.subn(lambda _: os.fsencode(new.as_posix()), file.read())
            if count:
                copy = copies / path.relative_to(self._folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                system.write_anew(copy, text)
        # As the job, so that no link leads the worker to write what the job may not.
        ended = context.execute(["cmake", "-E", "copy_directory", str(copies), str(self._folder)])
        if not ended.ok:
            raise StepError(f"cannot update the paths in {context.step.folder}: {ended.describe()}")

    def _list(self, *options: str) -> list[Test]:
        printed, errors = bytearray(), "ctest could not list its tests"
        argv = [*self.command, "--show-only=json-v1", *options]
        ended = self._context.execute(argv, output=printed.extend)
        text = decode(bytes(printed))
        # Whatever discovers tests may print before the list.
        for start in re.finditer(r"^\{\r?$", text, re.MULTILINE) if ended.ok else ():
            with suppress(ValueError, KeyError):
                tests = json.JSONDecoder(strict=False).raw_decode(text, start.start())[0]["tests"]
                return list(map(_test, tests))
        self._context.write(bytes(printed))
        said = " ".join(text.split())[:300]
        raise StepError(": ".join(filter(None, [errors, ended.describe(), said])))

    def _name(self, tests: list[Test]) -> None:
        """Tests in different folders may share a name."""
        top = self._folder.as_posix()
        places = [Origin(test.folder.removeprefix(top).lstrip("/") or ".") for test in tests]
        cases = [Case(id=test.name, status=CaseStatus.SKIPPED) for test in tests]
        named = tell_apart(Reading(format="ctest", cases=cases, origins=places)).cases
        for number, (test, case) in enumerate(zip(tests, named, strict=True), 1):
            test.number, test.id = number, case.id


def _test(listed: dict[str, Any]) -> Test:
    properties = {one["name"]: one["value"] for one in listed.get("properties", ())}
    return Test(listed["name"], listed.get("command", []), properties)


def _among(everything: list[Test], chosen: list[Test]) -> list[Test]:
    """A list has no numbers, so a filtered one is matched against the whole."""

    def key(test: Test) -> tuple[object, ...]:
        return test.name, test.folder, *test.command

    alike: dict[tuple[object, ...], deque[Test]] = defaultdict(deque)
    for test in everything:
        alike[key(test)].append(test)
    try:
        return sorted((alike[key(test)].popleft() for test in chosen), key=lambda one: one.number)
    except IndexError:
        raise StepError("ctest lists different tests each time that it is asked") from None
