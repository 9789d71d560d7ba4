"""What a change does to the tests, found by running them without rigci."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.replay.projects import CONFIGURE, Project, build_command, dotted

Files = Mapping[str, str]
"""The text of each file that differs from the release."""

_LIMITS = "ulimit -t 5 -v 2000000 -f 20000 -c 0; exec"
_UNITTEST = """
import json, sys, unittest
found = {}
class Result(unittest.TestResult):
    def startTest(self, test): found[test.id()] = ["passed"]
    def addSkip(self, test, why): found[getattr(test, "test_case", test).id()] = ["skipped"]
    def addError(self, test, error):
        found.setdefault(test.id(), [""])[0] = "failed"
        found[test.id()].append(f"{error[0].__name__}: {error[1]}".partition("\\n")[0])
    addFailure = addError
    def addSubTest(self, test, subtest, error): error and self.addError(test, error)
unittest.defaultTestLoader.loadTestsFromNames(sys.argv[2:]).run(Result())
json.dump(found, open(sys.argv[1], "w"))
"""
_GTEST = re.compile(r"\[ RUN      \] (\S+)\n(.*?)(?:\[ +(OK|FAILED|SKIPPED) +\] \1|\Z)", re.DOTALL)


class UnusableError(Exception):
    """The change does not build, or its tests do not end."""


@dataclass(frozen=True)
class Outcome:
    status: str
    """`passed`, `skipped`, `failed` or `crashed`."""
    errors: frozenset[str] = frozenset()
    part: int = 0

    @property
    def failed(self) -> bool:
        return self.status in ("failed", "crashed")


Outcomes = dict[str, Outcome]


class Bench:
    """A copy of a project, in which changes are tried."""

    def __init__(self, project: Project, release: Path, folder: Path, env: Mapping[str, str]):
        self.project, self.release, self._folder, self._env = project, release, folder, env
        self._files: Files = {}
        shutil.copytree(release, folder)
        if not project.in_python:
            self._shell(CONFIGURE).check_returncode()
            self._shell(build_command(project)).check_returncode()

    def text(self, path: str, files: Files) -> str:
        return files.get(path) or (self.release / path).read_text()

    def run(
        self, files: Files, runner: str = "", *, apart: bool = False, only: str = "", **env: str
    ) -> Outcomes:
        self._apply(files)
        runner, found = runner or self.project.runner, {}
        with tempfile.TemporaryDirectory() as scratch:
            env["TMPDIR"] = scratch
            if runner == "gtest":
                for part, binary in enumerate(self.project.suite):
                    found |= self._gtest(binary, part, only or "*", env)
            else:
                groups = self.project.parts if apart else [self.project.suite]
                for names in [[only]] if only else groups:
                    found |= self._python(runner, names, Path(scratch, "report"), env)
        return found

    def _apply(self, files: Files) -> None:
        changed = [p for p in {*files, *self._files} if files.get(p) != self._files.get(p)]
        for path in changed:
            file = self._folder / path
            file.write_text(self.text(path, files))
            for compiled in file.parent.glob(f"__pycache__/{file.stem}.*"):
                compiled.unlink()
        self._files = dict(files)
        if not self.project.in_python and self._shell(build_command(self.project)).returncode:
            raise UnusableError

    def _shell(self, command: str, *args: str, **env: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["bash", "-c", command, "bash", *args],
            cwd=self._folder,
            env={**self._env, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )

    def _test(self, *command: str, **env: str) -> subprocess.CompletedProcess[str]:
        ended = self._shell(f'{_LIMITS} "$@"', *command, **env)
        output = ended.stdout + ended.stderr
        if -ended.returncode in (9, 24, 25) or "MemoryError" in output or "bad_alloc" in output:
            raise UnusableError
        return ended

    def _python(self, runner: str, names: Sequence[str], report: Path, env: Files) -> Outcomes:
        if runner == "unittest":
            self._test("python", "-c", _UNITTEST, os.fspath(report), *map(dotted, names), **env)
            rows = json.loads(report.read_text()) if report.exists() else {}
        else:
            self._test("python", "-m", "pytest", "-q", f"--junitxml={report}", *names, **env)
            cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
            rows = dict(map(_junit_row, cases))
        if not rows or "MemoryError" in str(rows):
            raise UnusableError
        return {
            test: Outcome(
                status, frozenset(re.sub(r"0x\w+", "", e) for e in errors), self._part(test)
            )
            for test, (status, *errors) in rows.items()
        }

    def _part(self, test: str) -> int:
        starts = [tuple(map(dotted, part)) for part in self.project.parts]
        return next((at for at, own in enumerate(starts) if dotted(test).startswith(own)), 0)

    def _gtest(self, binary: str, part: int, wanted: str, env: Files) -> Outcomes:
        found: Outcomes = {}
        while True:
            rest = [f"--gtest_filter={wanted}-{':'.join(found)}"] if found or wanted != "*" else []
            ended = self._test(f"build/src/{binary}", *rest, **env)
            crashed = False
            for test, output, word in _GTEST.findall(ended.stdout):
                errors = frozenset(re.split(r"(?m)^.*: Failure\n", output)[1:])
                status, crashed = {"OK": "passed", "": "crashed"}.get(word, word.lower()), not word
                found[test] = Outcome(status, errors | {f"{ended.returncode * crashed}"}, part)
            if not crashed:
                if ended.returncode < 0:
                    raise UnusableError
                return found


def _junit_row(case: ElementTree.Element) -> tuple[str, list[str]]:
    test = f"{case.attrib['classname'].replace('.', '/', 1).replace('.', '.py::', 1)}"
    test = f"{test if '::' in test else test + '.py'}::{case.attrib['name']}"
    errors = [
        e.get("message", "").partition("\n")[0] for e in case if e.tag in ("failure", "error")
    ]
    skipped = case.find("skipped") is not None
    return test, ["failed" if errors else "skipped" if skipped else "passed", *errors]


def broken(before: Outcomes, after: Outcomes) -> list[str]:
    """The tests that passed, and now fail."""
    return [t for t, now in after.items() if now.failed and not before.get(t, now).failed]


def altered(before: Outcomes, after: Outcomes) -> list[str]:
    """The tests that failed, and now have an error that they did not have."""
    failed = (test for test, now in after.items() if now.failed and test in before)
    return [t for t in failed if before[t].failed and after[t].errors - before[t].errors - {"0"}]


def lost(before: Outcomes, after: Outcomes) -> list[str]:
    ran = (test for test, was in before.items() if was.status != "skipped")
    return [test for test in ran if test not in after or after[test].status == "skipped"]
