"""`rigci results`, also on public reports where they lie beside the checkout."""

import csv
import json

import pytest

from rigci.cli import main
from rigci.flows.wire.cases import CaseStatus
from tests.programs import ROOT
from tests.workers.results.samples import FAILING

PUBLIC = ROOT.parent / "shared" / "reports"
TABLE = PUBLIC / "EXPECTED.tsv"
ROWS = (
    list(csv.DictReader(TABLE.read_text().splitlines(), delimiter="\t")) if TABLE.exists() else []
)
needs_public = pytest.mark.skipif(not ROWS, reason=f"the public reports are not in {PUBLIC}")


@pytest.fixture
def results(tmp_path, capsys):
    def run(*texts, flags=("--json",)):
        paths = [tmp_path / f"report{number}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        status = main(["results", *map(str, paths), *flags])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


@needs_public
@pytest.mark.parametrize("row", ROWS, ids=[row["file"] for row in ROWS])
def test_public_report(row, capsys):
    status = main(["results", str(PUBLIC / row["file"]), "--json"])
    assert str(status) in row["exit"].split("|")
    expected = {key: int(row[key]) for key in CaseStatus if row[key] != "-"}
    counts = json.loads(capsys.readouterr().out)["tests"] if expected else {}
    assert expected.items() <= counts.items()


@needs_public
def test_the_litert_binary_that_executed_nothing_is_named(capsys):
    assert main(["results", str(PUBLIC / "litert__sm8650-gtest-summary.log")]) == 1
    headline, problem = capsys.readouterr().out.splitlines()
    assert "294 passed" in headline
    assert "dsp_backend_test executed no test" in problem


def test_json(results):
    status, printed = results(FAILING["gtest"])
    report = json.loads(printed)
    assert (status, report["format"], report["complete"]) == (1, "gtest", True)
    assert report["tests"] == {"passed": 1, "failed": 1, "skipped": 0, "flaky": 0}
    assert report["cases"][1] == {
        "id": "Relu.Clamps",
        "status": "failed",
        "duration": 0.002,
        "message": "relu.cc:7: Failure\nünequal",
        "file": "relu.cc",
        "line": 7,
        "group": "",
    }


def test_each_report_must_execute_a_test(results):
    assert results("1..1\nok 1\n", "1..1\nok 1\n")[0] == 0
    status, printed = results("1..1\nok 1\n", "1..0 # skip\n", flags=())
    assert status == 1
    assert "no test executed" in printed


def test_an_empty_file_is_incomplete(results):
    status, printed = results("\n")
    assert (status, json.loads(printed)["complete"]) == (1, False)


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("hello\n", (), "found no test results"),
        ('<?xml version="1.0"?><html/>', (), "its root is <html>"),
        (FAILING["tap"], ("--format", "gtest"), "looked for gtest"),
        (FAILING["tap"], ("--format", "junit"), "no <testsuites>"),
        (FAILING["tap"], ("--format", "xml"), "use one of junit"),
        (FAILING["tap"], ("absent.xml",), "absent.xml: No such file"),
        (FAILING["tap"], (".",), "Is a directory"),
    ],
)
def test_bad_input(results, text, flags, cause):
    status, printed = results(text, flags=flags)
    assert status == 2
    assert cause in printed
