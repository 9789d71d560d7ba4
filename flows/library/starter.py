"""A first flow for a project that builds with CMake or Bazel, or is tested with pytest."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from textwrap import indent
from typing import Any

from rigci.flows.errors import InputError
from rigci.flows.git import GitError, run_git

_NOT_ITS_OWN = re.compile(r"(?i)[._].*|third.?party|3rd.?party|extern(al)?|vendor|node_modules")
_TEST_GROUPS = ("test", "tests", "testing")
_REQUIREMENTS = re.compile(
    r"(tests?/)?((test|dev)s?[-_])?requirements([-_./](tests?|testing|dev))?\.txt"
)
_BAZEL_ROOTS = ("MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel")


class Project:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.files: list[str] = []
        """Without what it has taken in from others, environments and build folders."""
        for folder, inner, names in os.walk(root):
            made = folder != str(root) and {"pyvenv.cfg", "CMakeCache.txt"}.intersection(names)
            inner[:] = [] if made else sorted(n for n in inner if not _NOT_ITS_OWN.fullmatch(n))
            place = Path(folder).relative_to(root)
            self.files += [] if made else [(place / name).as_posix() for name in sorted(names)]

    def named(self, *globs: str) -> list[str]:
        return [f for f in self.files if any(fnmatchcase(f.rpartition("/")[2], g) for g in globs)]

    def text(self, path: str) -> str:
        """Without comments, and empty if it cannot be read."""
        return re.sub(r"(?m)^\s*#.*", "", self._read(path))

    def toml(self, path: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self._read(path))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"nothing was written, since {path} is not TOML: {error}") from None

    def _read(self, path: str) -> str:
        try:
            return (self._root / path).read_text("utf-8-sig", errors="replace")
        except OSError:
            return ""

    def default_branch(self) -> str:
        for ref in ("refs/remotes/origin/HEAD", "HEAD"):
            with suppress(GitError):
                name = run_git("-C", str(self._root), "symbolic-ref", ref).decode().strip()
                return re.sub(r"^refs/(heads|remotes/origin)/", "", name)
        return "main"


def starter_flow(root: Path) -> tuple[list[str], bytes] | None:
    """The kinds of project that it recognises, and a flow with a job for each."""
    project, jobs = Project(root), {}
    has_cmake = "CMakeLists.txt" in project.files
    has_bazel = any(name in project.files for name in _BAZEL_ROOTS)
    # Where there are both they build the same code, so one that can run here is enough.
    if has_bazel and not (has_cmake and (shutil.which("cmake") or not shutil.which("bazel"))):
        jobs["bazel"] = _bazel(project)
    elif has_cmake:
        jobs["cmake"] = _cmake(project)
    settings = {"pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "conftest.py"}
    if project.named("test_*.py", "*_test.py") and (settings & {*project.files} or not jobs):
        if "scikit" in project.text("pyproject.toml") and "ctest:" not in jobs.get("cmake", ""):
            jobs.pop("cmake", None)  # Installing the package builds it.
        jobs["pytest"] = _pytest(project)
    if not jobs:
        return None
    branch = json.dumps(re.sub(r"[+!]", r"\\\g<0>", project.default_branch()), ensure_ascii=False)
    checkout = "    checkout: {submodules: true}\n" * (".gitmodules" in project.files)
    text = f"on:\n  pull_request:\n  push: {{branches: [{branch}]}}\n\njobs:\n" + "\n".join(
        f"  {name}:\n{checkout}    steps:\n{indent(steps, ' ' * 6)}" for name, steps in jobs.items()
    )
    return list(jobs), text.encode()


def _bazel(project: Project) -> str:
    bazel = "bazelisk" if shutil.which("bazelisk") and not shutil.which("bazel") else "bazel"
    if any(re.search(r"test\w*\(", project.text(f)) for f in project.named("BUILD", "BUILD.bazel")):
        return f"- test: {bazel} test //... --test_output=errors\n"
    return (
        f"# Once there are tests, write `test: {bazel} test //...`.\n- run: {bazel} build //...\n"
    )


def _cmake(project: Project) -> str:
    build = "build" if not any(f.startswith("build/") for f in project.files) else "build-ci"
    switches = "".join(f" -D{name}=ON" for name in _test_options(project.text("CMakeLists.txt")))
    steps = (
        f"- name: Configure\n  run: cmake -S . -B {build}{switches}\n"
        f'- name: Build\n  run: cmake --build {build} --parallel "$(getconf _NPROCESSORS_ONLN)"\n'
    )
    # CTest finds tests only from the folder down that turns testing on.
    turns_on = re.compile(r"(?i)\benable_testing\s*\(|\binclude\s*\(\s*CTest\b")
    folders = [
        Path(build) if file.endswith(".cmake") else Path(build, file).parent
        for file in project.named("CMakeLists.txt", "*.cmake")
        if turns_on.search(project.text(file))
    ]
    if not folders:
        return f"{steps}# Once CMakeLists.txt calls enable_testing(), add `- ctest: {build}`.\n"
    folder = min(folders, key=lambda one: len(one.parts)).as_posix()
    return f"{steps}- ctest: {folder if folder == build else json.dumps(folder)}\n"


def _test_options(lists: str) -> list[str]:
    """Those such as FOO_BUILD_TESTS, but not FOO_CUDA_TESTS or FOO_DISABLE_TESTS."""

    def words(name: str) -> list[str]:
        return re.split(r"[^a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())

    names = re.findall(r"(?i)option\s*\(\s*(\w+)", lists)
    firsts = [words(name)[0] for name in names]
    plain = {"build", "enable", "with", "unit", *(one for one in firsts if firsts.count(one) > 1)}
    plain.update(*map(words, re.findall(r"(?i)\bproject\s*\(\s*([\w-]+)", lists)))
    plain -= {"no", "disable", "skip", "without"}
    return [
        name
        for name in dict.fromkeys(names)
        if words(name)[-1] in (*_TEST_GROUPS, "unittests") and plain.issuperset(words(name)[:-1])
    ]


def _pytest(project: Project) -> str:
    wanted = _requirements(project)
    if not wanted and _has_pytest():
        return "- pytest: python3 -m pytest\n"
    newer_pip = "    pip install --quiet --upgrade pip\n" * ("--group" in wanted)
    return (
        "- name: Install\n  run: |\n"
        '    python3 -m venv "$TMPDIR/venv"\n'
        '    . "$TMPDIR/venv/bin/activate"\n'
        '    echo "PATH=$PATH" >> "$RIGCI_ENV"\n'
        f"{newer_pip}    pip install --quiet {shlex.join([*wanted, 'pytest'])}\n"
        "- pytest: python -m pytest\n"
    )


def _has_pytest() -> bool:
    asked = ["python3", "-I", "-c", "import pytest"]
    return bool(shutil.which("python3")) and not subprocess.call(asked, stderr=subprocess.DEVNULL)


def _requirements(project: Project) -> list[str]:
    """pip's arguments for the project, and for what it says that its tests need."""
    toml = project.toml("pyproject.toml")
    poetry = toml.get("tool", {}).get("poetry", {})
    setup = (project.text("setup.py") + project.text("setup.cfg")).partition("extras_require")[2]
    extras = [*toml.get("project", {}).get("optional-dependencies", ())]
    extras += re.findall(r"""(\w+)["']?\s*[:=]""", setup)
    sources = {"extra": extras, "group": toml.get("dependency-groups", ())}
    sources["poetry"] = poetry.get("group", ())
    files = [file for file in project.files if _REQUIREMENTS.fullmatch(file)]
    # What developers need is more than the tests do, so it is only the second choice.
    chosen = {kind: [n for n in _TEST_GROUPS if n in names] for kind, names in sources.items()}
    if any(chosen.values()) or any("test" in file for file in files):
        files = [file for file in files if "dev" not in file]
    else:
        chosen = {kind: ["dev"] * ("dev" in names) for kind, names in sources.items()}
    wanted = [word for file in files for word in ("-r", file)]
    wanted += [word for name in chosen["group"] for word in ("--group", name)]
    wanted += [
        n for group in chosen["poetry"] for n in poetry["group"][group].get("dependencies", ())
    ]
    if {"project", "build-system"} & toml.keys() or "setup.py" in project.files:
        wanted += ["-e", f".[{','.join(chosen['extra'])}]" if chosen["extra"] else "."]
    return wanted
