"""A farm that has only what a plain `pip install` brings, and none of the tests' libraries."""

import os
import subprocess
import tomllib
import venv
from importlib.metadata import distribution

import requests
from packaging.requirements import Requirement

from tests.e2e.farm import Farm
from tests.programs import ROOT

IMPORT_ALL = """
import importlib, pkgutil
import rigci
for module in pkgutil.walk_packages(rigci.__path__, "rigci."):
    if not module.name.endswith(("__main__", "migrations.env", "rigci_pytest_plugin")):
        importlib.import_module(module.name)
"""


def brought_by(requirements, extras=()):
    for wanted in map(Requirement, requirements):
        if not wanted.marker or any(wanted.marker.evaluate({"extra": x}) for x in ("", *extras)):
            yield (found := distribution(wanted.name))
            yield from brought_by(found.requires or (), wanted.extras)


def bare_python(folder):
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for found in {one.name: one for one in brought_by(project["dependencies"])}.values():
        for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            (packages / name).symlink_to(found.locate_file(name))
    (packages / "rigci.pth").write_text(str(ROOT))
    return folder / "bin/python"


def test_the_declared_dependencies_are_enough_for_a_farm(tmp_path, repo, monkeypatch):
    python = bare_python(tmp_path / "env")
    monkeypatch.setattr("tests.e2e.farm.RIGCI", (python, "-m", "rigci"))
    assert subprocess.run([python, "-c", "import pytest"], capture_output=True).returncode
    subprocess.run([python, "-c", IMPORT_ALL], check=True)
    repo.commit({".rigci/ci.yml": "jobs: {a: {queue-timeout: 60s, steps: [{run: 'true'}]}}"})
    with Farm(tmp_path / "farm", {"project": {"clone": str(repo.path), "public": True}}) as farm:
        farm.add_worker("one")
        trigger = [python, "-m", "rigci", "trigger", "project", "ci", "--wait"]
        subprocess.run(trigger, env=os.environ | farm.client_env(), check=True)
        assert "passed" in requests.get(f"{farm.url}/runs/1").text.lower()
