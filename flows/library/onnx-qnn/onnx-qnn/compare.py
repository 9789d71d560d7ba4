"""Compares the runner's outputs with the reference, and writes a JUnit report.

A badly compiled model gives wrong answers and exit status 0, so only this comparison proves a run.
"""

import argparse
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np


def problem(name: str, reference: Path, outputs: Path, tolerance: float) -> str | None:
    if (refusal := outputs / f"{name}.error").exists():
        reason = "".join(each if each.isprintable() else " " for each in refusal.read_text())
        return f"did not run: {reason}"
    if not (outputs / f"{name}.npz").exists():
        return "the runner wrote no output"
    actual = np.load(outputs / f"{name}.npz")
    for output, expected in np.load(reference / f"{name}.npz").items():
        if output not in actual:
            return f"output {output} is missing"
        if actual[output].shape != expected.shape:
            return f"output {output} has shape {actual[output].shape}, not {expected.shape}"
        expected = expected.astype(np.float64)
        error = np.abs(actual[output] - expected).max(initial=0)
        allowed = tolerance * np.abs(expected).max(initial=0)
        if np.isnan(error) or error > allowed:
            return f"output {output} is off by up to {error:.3g}; {allowed:.3g} is allowed"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("reference", "outputs", "report"):
        parser.add_argument(argument, type=Path)
    args = parser.parse_args()

    tolerances = json.loads((args.reference / "tolerances.json").read_text())
    suite = ElementTree.Element("testsuite", name="models", tests=str(len(tolerances)))
    failures = 0
    for name, tolerance in tolerances.items():
        case = ElementTree.SubElement(suite, "testcase", classname="models", name=name)
        message = problem(name, args.reference, args.outputs, tolerance)
        print(f"{name}: {message or 'matches the reference'}")
        if message:
            ElementTree.SubElement(case, "failure", message=message)
            failures += 1
    suite.set("failures", str(failures))
    ElementTree.ElementTree(suite).write(args.report, encoding="utf-8", xml_declaration=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
