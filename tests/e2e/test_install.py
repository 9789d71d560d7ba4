"""Every way of installing gives the one package `rigci`, whatever a user's project holds."""

import json
import shutil
import site
import subprocess
import sys
import tarfile
import venv
import zipfile

import pytest

from rigci import VERSION
from tests.programs import ROOT
from tests.repos import Repo

PARTS = ("flows", "orchestrator", "workers")

IN_A_PROJECT = """
import importlib.metadata, importlib.util, json
import flows.mine, workers.mine
from rigci import Client
from rigci.flows.library import stack_files
import rigci.orchestrator.reports.wording, rigci.workers.process.system
assert stack_files("onnx-qnn")
strays = [name for name in ("orchestrator", "scripts", "docs") if importlib.util.find_spec(name)]
print(json.dumps([Client.__name__, importlib.metadata.version("rigci"), strays]))
"""


def build(kind, source, out):
    """As pip calls the build back end."""
    out.mkdir()
    code = f"import sys, hatchling.build; hatchling.build.build_{kind}(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, out], cwd=source, check=True)
    (built,) = out.iterdir()
    return built


@pytest.fixture(scope="module")
def clones(tmp_path_factory):
    """The working tree as git hands it out, with links, and without them as on Windows."""
    folder = tmp_path_factory.mktemp("clones")
    repo = Repo(folder / "links")
    for name in ("rigci", "scripts", *PARTS):
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, repo.path / name, symlinks=True, ignore=caches)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repo.path)
    repo.commit()
    repo.git("clone", "-q", "-c", "core.symlinks=false", ".", str(folder / "plain"))
    assert (folder / "plain/rigci/flows").is_file()
    return folder


@pytest.fixture(scope="module")
def wheel(clones):
    return build("wheel", clones / "links", clones / "wheel")


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {entry.filename: entry.CRC for entry in archive.infolist()}


def test_a_wheel_holds_the_whole_source_under_one_name(clones, wheel):
    source = clones / "links"
    files = [file for name in ("rigci", *PARTS) for file in (source / name).glob("**/*")]
    names = {file.relative_to(source).as_posix() for file in files if file.is_file()}
    held = {name for name in contents(wheel) if not name.startswith(f"rigci-{VERSION}.dist-info/")}
    assert held == {f"rigci/{name.removeprefix('rigci/')}" for name in names}


def test_an_sdist_and_a_clone_without_links_give_the_same_wheel(clones, wheel, tmp_path):
    with tarfile.open(build("sdist", clones / "links", tmp_path / "sdist")) as archive:
        assert all(member.isfile() for member in archive)
        archive.extractall(tmp_path)
    for source in (tmp_path / f"rigci-{VERSION}", clones / "plain"):
        assert contents(build("wheel", source, tmp_path / f"of-{source.name}")) == contents(wheel)


@pytest.mark.parametrize("editable", [None, "links", "plain"])
def test_it_works_in_a_project_with_flows_of_its_own(clones, wheel, tmp_path, editable):
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    # Python reads no .pth file in a folder added this way, so this environment's rigci stays out.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    built = build("editable", clones / editable, tmp_path / "dist") if editable else wheel
    shutil.unpack_archive(built, packages, "zip")
    project = Repo(tmp_path / "project")
    # A folder without __init__.py loses to an installed package of its name.
    project.write({"flows/__init__.py": "", "flows/mine.py": "", "workers/mine.py": ""})
    project.write({".rigci/ci.yml": "jobs: {a: {steps: [{run: make}]}}"})

    def python(*args):
        return subprocess.check_output([tmp_path / "env/bin/python", *args], cwd=project.path)

    assert json.loads(python("-c", IN_A_PROJECT)) == ["Client", VERSION, []]
    assert b"ci" in python("-m", "rigci", "lint")
