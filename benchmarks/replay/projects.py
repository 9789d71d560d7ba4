"""The projects, and the ways of running their tests. Their code is downloaded, never kept here."""

import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Way:
    """One job of the flow."""

    name: str
    runner: str
    steps: list[dict[str, Any]]
    keys: dict[str, Any] = field(default_factory=dict)
    apart: bool = False
    """Each part of the suite has a process of its own."""

    @property
    def resumes(self) -> bool:
        """The tests after a crash still run."""
        return any(self.runner in step for step in self.steps)


@dataclass(frozen=True, kw_only=True)
class Project:
    name: str
    version: str
    sources: tuple[str, ...]
    """The files that get bugs."""
    parts: tuple[tuple[str, ...], ...]
    """The suite, as pytest's ids or as googletest binaries, in the parts that a loop goes over."""
    runner: str
    ways: tuple[str, ...] = ()
    """All that its runner has, unless some are named."""
    at_once: int = 10
    """How many of the ways one main branch uses. A start of pytest costs most."""
    unused: tuple[str, ...] = ()
    held_out: bool = False

    @property
    def in_python(self) -> bool:
        return self.runner != "gtest"

    @property
    def suite(self) -> list[str]:
        return [name for part in self.parts for name in part]

    @property
    def test_files(self) -> list[str]:
        files = (n.partition("::")[0] if self.in_python else f"src/{n}.cpp" for n in self.suite)
        return list(dict.fromkeys(files))


def _classes(names: str) -> tuple[str, ...]:
    return tuple(f"tests/test_recipes.py::{name}Tests" for name in names.split())


PROJECTS = {
    project.name: project
    for project in (
        Project(
            name="opencc",
            version="1.1.9",
            runner="gtest",
            sources=tuple(
                f"src/{name}.cpp"
                for name in ("BinaryDict", "Dict", "DictGroup", "Lexicon", "TextDict")
            ),
            parts=(("BinaryDictTest",), ("DictGroupTest",), ("TextDictTest",)),
            unused=("deps/google-benchmark", "deps/googletest-1.15.0", "deps/pybind11-2.13.1"),
        ),
        Project(
            name="pathspec",
            version="0.12.1",
            runner="unittest",
            sources=tuple(
                f"pathspec/{name}.py"
                for name in ("gitignore", "pathspec", "util", "patterns/gitwildmatch")
            ),
            parts=(("tests/test_02_gitwildmatch.py",), ("tests/test_04_gitignore.py",)),
            ways=("unittest", "loop", "second-command", "make", "fail-fast", "run", "device"),
        ),
        Project(
            name="sqlparse",
            version="0.5.3",
            runner="pytest",
            sources=tuple(
                f"sqlparse/{name}.py" for name in ("lexer", "sql", "engine/statement_splitter")
            ),
            parts=(("tests/test_split.py",), ("tests/test_tokenize.py",)),
            ways=("pytest", "shards", "console", "junit", "pytest-x"),
            at_once=2,
        ),
        Project(
            name="more-itertools",
            version="10.5.0",
            runner="unittest",
            sources=("more_itertools/recipes.py",),
            parts=(
                _classes("Tail Consume AllEqual Grouper Roundrobin UniqueEverseen UniqueJustseen"),
                _classes("NthCombination SlidingWindow PolynomialEval IterIndex Batched Totient"),
            ),
            ways=("pytest", "junit", "unittest", "loop", "make", "fail-fast"),
            at_once=4,
            held_out=True,
        ),
    )
}

CONFIGURE = (
    "cmake -S . -B build -G Ninja -DENABLE_GTEST=ON -DUSE_SYSTEM_GTEST=ON"
    " -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"
    " -DCMAKE_LINK_DEPENDS_NO_SHARED=ON"
)
_LIBRARY = "build/src/libopencc.so.1.1"


def build_command(project: Project) -> str:
    return f'CCACHE_BASEDIR="$PWD" ninja -j1 -C build libopencc {" ".join(project.suite)}'


def download(project: Project, work: Path) -> Path:
    """The project's source release, unpacked."""
    folder = work / "releases" / f"{project.name}-{project.version}"
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary"]
        wanted = f"{project.name}=={project.version}"
        if not (archive := Path(f"{folder}.tar.gz")).exists():
            subprocess.run([*pip, project.name, "--dest", folder.parent, wanted], check=True)
        with tarfile.open(archive) as files:
            files.extractall(folder.parent, filter="data")
        for unused in project.unused:
            shutil.rmtree(folder / unused)
    return folder


def dotted(name: str) -> str:
    return name.replace(".py", "").replace("::", ".").replace("/", ".")


def commands(project: Project) -> list[str]:
    """One for each part."""
    if project.in_python:
        return [f"python -m unittest -v {' '.join(map(dotted, part))}" for part in project.parts]
    return [f"build/src/{binary}" for binary in project.suite]


def ways_of(project: Project) -> list[Way]:
    ways = _python_ways(project) if project.in_python else _gtest_ways(project)
    runner = "unittest" if project.in_python else "gtest"
    ways += [
        Way("second-command", runner, [{"test": "\n".join(commands(project))}], apart=True),
        Way("make", runner, [{"test": "make -f checks.mk check"}], apart=True),
        Way("run", runner, [{"run": "\n".join(commands(project))}], apart=True),
    ]
    return [way for way in ways if way.name in project.ways or not project.ways]


def _python_ways(project: Project) -> list[Way]:
    pytest = f"python -m pytest {' '.join(project.suite)}"
    names = " ".join(map(dotted, project.suite))
    parts = " ".join(f"'{' '.join(map(dotted, part))}'" for part in project.parts)
    loop = f"for part in {parts}; do python -m unittest -v $part; done"
    junit = {"test": f"{pytest} --junitxml=report.xml", "report": "report.xml"}
    on_device = [
        {"deploy": [project.sources[0].partition("/")[0], "tests"]},
        {"test": f'"$RIGCI_PYTHON" -m unittest -v {names}', "on-device": True},
    ]
    return [
        Way("pytest", "pytest", [{"pytest": pytest}]),
        Way("shards", "pytest", [{"pytest": pytest}], {"shards": 2}),
        Way("console", "pytest", [{"test": pytest}]),
        Way("junit", "pytest", [junit]),
        Way("pytest-x", "pytest", [{"test": f"{pytest} -v -x"}]),
        Way("unittest", "unittest", [{"test": f"python -m unittest {names}"}]),
        Way("fail-fast", "unittest", [{"test": f"python -m unittest -v -f {names}"}]),
        Way("loop", "unittest", [{"test": loop}], apart=True),
        Way("device", "unittest", on_device, {"device": {"soc": "SM8650"}}),
    ]


def _gtest_ways(project: Project) -> list[Way]:
    loop = 'for t in build/src/*Test; do "$t"{}; done'.format
    junit = {"test": loop(" --gtest_output=xml:reports/"), "report": "reports/*.xml"}
    ctest = [
        # CTest's files hold the path at which another job built the tests.
        {"run": 'sed -i "s|$(cat build/root)|$PWD|g" build/src/CTestTestfile.cmake'},
        {
            "test": "ctest --test-dir build/src --output-on-failure --output-junit ctest.xml"
            f" -R '^({'|'.join(project.suite)})$'",
            "report": "build/src/ctest.xml",
        },
    ]
    on_device = [{"deploy": ["build/src/*Test", _LIBRARY]}, {"gtest": "*Test", "on-device": True}]
    return [
        Way("gtest", "gtest", [{"gtest": "build/src/*Test"}]),
        Way("shards", "gtest", [{"gtest": "build/src/*Test"}], {"shards": 2}),
        Way("loop", "gtest", [{"test": loop("")}]),
        Way("junit", "gtest", [junit]),
        Way("fail-fast", "gtest", [{"test": loop(" --gtest_fail_fast")}]),
        Way("ctest", "gtest", ctest),
        Way("device", "gtest", on_device, {"device": {"soc": "SM8650"}}),
    ]


def flow(project: Project, ways: list[Way], env: dict[str, str]) -> dict[str, Any]:
    jobs: dict[str, Any] = {}
    shared: dict[str, Any] = {"env": env, "timeout": "15m"}
    if not project.in_python:
        shared["needs"] = "build"
        jobs["build"] = {
            "steps": [{"run": f"{CONFIGURE}\n{build_command(project)}\npwd > build/root"}],
            "artifacts": ["build/src/*Test", _LIBRARY, "build/root", "build/src/CTest*.cmake"],
        }
    for way in ways:
        jobs[way.name] = shared | way.keys | {"steps": way.steps}
    return {"jobs": jobs}
