"""A local base run sees its own code, by whatever way the environment leads to the checkout."""

import os
import subprocess
import sys
import venv

import pytest

from tests.rigci.commands import runner

TEST = """
import unittest, calc
class T(unittest.TestCase):
    def test_add(self): self.assertEqual(calc.add(2, 2), 4)
    def test_old(self): self.assertEqual(calc.__file__, "broken on both sides")
"""
PROJECT = """
[build-system]
build-backend = "hatchling.build"
requires = ["hatchling"]
[project]
name = "calc"
version = "1"
[tool.hatch.build]
dev-mode-dirs = ["src"]
"""
FINDER = """
import sys, importlib.util
class Finder:
    def find_spec(name, path, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "calc" else None
sys.meta_path.append(Finder)
"""
UNITTEST = "python -m unittest discover -v -s tests"
SOURCE = "src/calc/__init__.py"


class Desk:
    """A checkout with an active virtual environment in it, and an edit that breaks `add`."""

    def __init__(self, repo, monkeypatch, rigci):
        self.repo, self.rigci, self.venv = repo, rigci, repo.path / ".venv"
        venv.create(self.venv, symlinks=True)
        (self.site,) = self.venv.glob("lib/*/site-packages")
        monkeypatch.setenv("PATH", str(self.venv / "bin"), prepend=os.pathsep)
        files = {"pyproject.toml": PROJECT, "tests/test_calc.py": TEST}
        repo.write(files | {".gitignore": ".venv\n__pycache__\n_*.py\n!__init__.py\n"})

    def pip(self, *args):
        options = ["--no-build-isolation", "--no-deps", "--no-index", "--prefix", self.venv]
        subprocess.run([sys.executable, "-m", "pip", "-q", "install", *options, *args], check=True)

    def edit(self, command=UNITTEST, imports=""):
        flow = f"jobs:\n  t:\n    steps:\n      - test: {command}\n"
        self.repo.commit({".rigci/ci.yml": flow, SOURCE: imports + "def add(a, b): return a + b"})
        self.repo.write({SOURCE: imports + "def add(a, b): return a - b - 0"})

    def failures(self):
        done = self.rigci("run", "ci", "--base", "main", "--json")
        assert done.status == 1, done.err
        return {one["test"].split(".")[-1]: one for one in done.json["jobs"][0]["failures"]}

    def verdicts(self):
        return {test: one["verdict"] for test, one in self.failures().items()}


@pytest.fixture
def desk(capsys, repo, tmp_path, monkeypatch):
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("RIGCI_HOME", str(tmp_path / "home"))
    return Desk(repo, monkeypatch, runner(capsys))


APART = {"test_add": "new", "test_old": "broken-trunk"}


def test_an_editable_install_also_where_the_command_sets_its_own_path(desk):
    desk.edit(f"PYTHONPATH=tests {UNITTEST}", "from . import _version\n")
    desk.repo.write({"src/calc/_version.py": ""})
    desk.pip("-e", desk.repo.path)
    assert desk.verdicts() == APART


def test_a_finder_that_names_the_checkout_by_a_link(desk, tmp_path):
    gone = "    def test_gone(self): import gone\n"
    desk.repo.write({"src/gone.py": "", "tests/test_calc.py": TEST + gone})
    desk.edit()
    desk.repo.write({"src/gone.py": None})
    (tmp_path / "alias").symlink_to(desk.repo.path)
    (desk.site / "finder.py").write_text(FINDER.format(str(tmp_path / "alias" / SOURCE)))
    (desk.site / "finder.pth").write_text("import finder")
    assert desk.verdicts() == APART | {"test_gone": "new"}


def test_programs_and_variables_that_lead_into_the_checkout(desk, tmp_path, monkeypatch):
    def says(word):
        return {f"tools/{name}": f"#!/bin/sh\necho {word}" for name in ("listed", "linked")}

    checks = {"listed": "listed", "linked": "other", "variable": "$TOOL"}
    tap = "".join(f'echo "$({program}) - {name}"\n' for name, program in checks.items())
    desk.repo.write(says("ok") | {"t.sh": f"echo 1..3\n{tap}"})
    desk.edit("sh t.sh")
    desk.repo.write(says("not ok"))
    (desk.venv / "bin" / "other").symlink_to(desk.repo.path / "tools" / "linked")
    monkeypatch.setenv("PATH", str(desk.repo.path / "tools"), prepend=os.pathsep)
    monkeypatch.setenv("TOOL", f"sh {desk.repo.path}/tools/listed")
    assert desk.verdicts() == dict.fromkeys(checks, "new")


@pytest.mark.parametrize(
    ("way", "remedy"),
    [
        ("copy", "use `pip install -e`"),
        ("built", "have a step build src/calc/_fast.py"),
        ("isolated", "drop -I from python"),
        ("named", "use $RIGCI_WORKSPACE"),
    ],
)
def test_a_base_that_cannot_have_its_own_code_excuses_nothing_and_says_why(desk, way, remedy):
    commands = {
        "isolated": UNITTEST.replace("-m", "-I -m"),
        "named": f"cd {desk.repo.path} && {UNITTEST}",
    }
    desk.edit(commands.get(way, UNITTEST), "from . import _fast\n" * (way == "built"))
    desk.repo.write({"src/calc/_fast.py": ""})
    if way == "copy":
        desk.pip(desk.repo.path)
    else:
        (desk.site / "calc.pth").write_text(str(desk.repo.path / "src"))
    failure = desk.failures()["test_add"]
    assert (failure["blocking"], remedy in failure["evidence"]) == (True, True), failure
