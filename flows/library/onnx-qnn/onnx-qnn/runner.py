"""Runs each model of a bundle. Writes NAME.npz with its outputs, or NAME.error with the reason."""

import argparse
import hashlib
import json
import os
import sys
import timeit
from functools import partial
from pathlib import Path

import backends
import numpy as np

TIMINGS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("outputs", type=Path)
    args = parser.parse_args()

    manifest = json.loads((args.bundle / "manifest.json").read_text())
    backend, soc = manifest["backend"], manifest["soc"]
    # A context that was compiled for another SoC loads without complaint.
    if (leased := os.environ.get("RIGCI_SOC", soc)).upper() != soc.upper():
        sys.exit(f"error: the bundle is for {soc}, but this device is a {leased}")
    description = f"Ran for {soc} on {backends.DESCRIPTIONS[backend]}."
    print(description, flush=True)
    append("RIGCI_SUMMARY", description)

    args.outputs.mkdir(parents=True, exist_ok=True)
    latencies = []
    for name, digest in manifest["models"].items():
        model = args.bundle / f"{name}.onnx"
        try:
            # QNN loads a damaged context without complaint, and not all damage shows in one input.
            if hashlib.sha256(model.read_bytes()).hexdigest() != digest:
                raise ValueError(f"{model.name} is damaged: it is not the file that was built")
            session = backends.open_model(model, backend, soc)
            inputs = dict(np.load(args.bundle / f"{name}.npz"))
            outputs = session.run(None, inputs)
            seconds = timeit.repeat(partial(session.run, None, inputs), number=1, repeat=TIMINGS)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            (args.outputs / f"{name}.error").write_text(str(error))
            print(f"{name}: {error}", flush=True)
            continue
        names = [output.name for output in session.get_outputs()]
        np.savez(args.outputs / f"{name}.npz", **dict(zip(names, outputs, strict=True)))
        latencies.append(min(seconds) * 1000)
        print(f"{name}: {latencies[-1]:.2f} ms", flush=True)
    if len(latencies) == len(manifest["models"]):
        append("RIGCI_METRICS", f"latency_ms {sum(latencies):.3f}")


def append(variable: str, line: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a") as file:
            print(line, file=file)


if __name__ == "__main__":
    main()
