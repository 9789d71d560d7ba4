"""Each parser as a function of bytes, what must hold for its answers, and its first inputs."""

import ast
import contextlib
import io
import re
import subprocess
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from benchmarks.results import TALK
from rigci.flows.errors import InputError
from rigci.flows.expressions import syntax
from rigci.flows.expressions.context import Context
from rigci.flows.loader import load_flow
from rigci.flows.plan import plan
from rigci.flows.wire.status import Event
from rigci.workers import results
from rigci.workers.steps import install
from rigci.workers.steps.context import StepError
from rigci.workers.steps.suites import script
from tests import android
from tests.programs import ROOT
from tests.workers.results.samples import FAILING, line_by_line

REPORTS = ROOT.parent / "shared" / "reports"


class Parser(NamedTuple):
    read: Callable[[bytes], object]
    """It may raise nothing but `InputError`."""
    modules: str
    """A pattern for those whose coverage guides the fuzzer."""
    samples: Callable[[Path], Iterator[bytes]]
    check: Callable[[bytes], None] | None = None
    """Reads as well, and asserts something of the answer."""


def texts(*globs: str) -> Iterator[bytes]:
    """Files of the project. Of Python they are the strings, and of the manual its examples."""
    for file in sorted(file for glob in globs for file in ROOT.glob(glob)):
        if file.suffix == ".py":
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    yield node.value.encode(errors="replace")
        elif file.suffix == ".md":
            yield from re.findall(rb"(?s)```yaml\n(.*?)```", file.read_bytes())
        else:
            yield file.read_bytes()


EARLY = {"matrix": {"soc": "A", "n": 2, "on": True}, "inputs": {"a": "", "b": "[1, {}]"}}
LATE = {"env": {"A": "${{ 1 }}"}, "hashFiles": lambda *_: "1f"}


def expression(data: bytes) -> None:
    text = data.decode(errors="replace")
    with contextlib.suppress(InputError):
        Context(EARLY).fill(text)
    Context(EARLY | LATE).reduce(syntax.parse_condition(text))


def check_expression(data: bytes) -> None:
    """What one stage hands to the next has the same value."""
    text = data.decode(errors="replace")
    text = text if "${{" in text else "${{ " + text + " }}"
    with contextlib.suppress(InputError):
        expression(data)
    handed_on, whole = Context(EARLY).fill(text), Context(EARLY | LATE).text(text)
    try:
        assert Context(LATE).text(handed_on) == whole, "two stages give another value than one"
    except InputError as error:
        raise AssertionError("the second stage refuses what the first hands on") from error


def flow(data: bytes) -> None:
    used = b"inputs: {a: {default: b}}\nsteps: [run: make]\n"
    loaded = load_flow(data, "f.yml", lambda path: data if "f.yml" in path else used)
    for event in (Event.PULL_REQUEST, Event.MANUAL):
        for job in plan(loaded, event).jobs:
            assert job.model_validate_json(job.model_dump_json()) == job, "a job changes as JSON"


def flow_samples(_: Path) -> Iterator[bytes]:
    globs = ("tests/flows/test_[lp]*.py", "flows/library/**/*.yml", "docs/**/*.md")
    job = b"jobs:\n  a:\n    steps:\n      - run: make\n"
    for text in texts(*globs):
        if b"jobs:" in text:
            yield text
        elif re.match(rb"[\w-]+: ", text):
            yield from (job + indent + text for indent in (b"", b"    ", b"      - "))


def report(format: str | None, data: bytes, cut: int = 0) -> results.Reading | None:
    """A long report is read in slices, so one may end anywhere in a short one."""
    reader = results.OutputReader(format)._choose(data)
    for piece in filter(None, (data[:cut], data[cut:])):
        reader.feed(piece)
    return reader.finish()


def check_report(format: str | None, data: bytes) -> None:
    with line_by_line():
        whole = report(format, data)
    first = data.find(b"\n") + 1 or len(data)
    cut = first + zlib.crc32(data) % (len(data) - first + 1)
    # Small windows leave more lines to be skimmed.
    with mock.patch.object(results, "_WINDOW", (1, 40, 1000)[cut % 3]):
        other = report(format, data, cut)
    greens = [bool(one and one.green) for one in (whole, other)]
    assert greens[0] == greens[1], "a cut decides whether it is green"
    assert (whole and whole.counts) == (other and other.counts), "a cut changes the counts"
    assert repr(whole) == repr(other), "a cut changes the reading"


def report_samples(format: str | None, reports: Path) -> Iterator[bytes]:
    for name in [format] if format else TALK:
        yield FAILING.get(name, "").encode()
        yield "".join(TALK.get(name, ())).format(n=1, noise="said\n").encode()
        yield from texts(f"tests/workers/results/test_{name}.py")
        ending = {"junit": "xml", "tap": "tap"}.get(name, "log")
        yield from (file.read_bytes() for file in sorted(reports.glob(f"*.{ending}")))
    yield from texts("tests/workers/results/test_lines.py", "tests/workers/results/test_search.py")


def shell(data: bytes) -> str:
    """With a stand-in for the step, which runs nothing."""
    step = SimpleNamespace(command=data.decode(errors="replace"), on_device=False, shell="bash")
    going_on = SimpleNamespace(keep_going=True)
    context = SimpleNamespace(step=step, assignment=going_on, env={}, stop=lambda: True)
    files = SimpleNamespace(write=lambda *_: "progress")
    with mock.patch.dict(vars(script), files_of=lambda _: files):
        read = script.Script(context)
        prepared = read.prepare()
    read.reach()
    return prepared


def check_shell(data: bytes) -> None:
    def is_valid(text: bytes) -> bool:
        return not subprocess.run(["bash", "-n"], input=text, capture_output=True).returncode

    prepared = shell(data).encode()
    if prepared != data and b"\0" not in data:
        assert is_valid(prepared) or not is_valid(data), "bash refuses the script once it is edited"


def apk(data: bytes) -> None:
    """A whole archive, or else the manifest of one."""
    if not data.startswith(b"PK"):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("AndroidManifest.xml", data)
        data = packed.getvalue()
    (file := Path("app.apk")).write_bytes(data)
    with contextlib.suppress(StepError):
        install._identity(file, file.name)


def apk_samples(_: Path) -> Iterator[bytes]:
    android.apk(file := Path("app.apk"), "org.example.app", split="arm64")
    with zipfile.ZipFile(file) as archive:
        yield (manifest := archive.read("AndroidManifest.xml"))
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
            archive.writestr("AndroidManifest.xml", manifest)
        yield packed.getvalue()


PARSERS = {
    "expressions": Parser(
        expression,
        r"rigci\.flows\.expressions",
        lambda _: texts("tests/flows/expressions/*.py"),
        check_expression,
    ),
    "flows": Parser(flow, r"rigci\.flows\.(?!wire|library|expressions\.[sv][ya])", flow_samples),
    **{
        format or "mixed": Parser(
            partial(report, format),
            r"rigci\.workers\.results",
            partial(report_samples, format),
            partial(check_report, format),
        )
        for format in (*results.FORMATS, None)
    },
    "shell": Parser(
        shell,
        r"rigci\.workers\.steps\.suites\.(?:syntax|outline|script)",
        lambda _: texts("tests/workers/steps/suites/test_script.py"),
        check_shell,
    ),
    "apk": Parser(apk, r"rigci\.workers\.steps\.install|zipfile", apk_samples),
}
