"""Writes FOLDER/bundle, which is all that a device needs, and FOLDER/reference."""

import argparse
import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import backends
import models
import numpy as np
import onnx

RUNNER_FILES = ("qnn_executor_runner", "python.sh", "runner.py", "backends.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--online", action="store_true", help="leave preparing to the runner")
    parser.add_argument("backend", choices=backends.DESCRIPTIONS)
    parser.add_argument("soc")
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()

    bundle, reference = args.folder / "bundle", args.folder / "reference"
    for folder in (bundle, reference):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    print(f"Building for {args.soc}, on {backends.DESCRIPTIONS[args.backend]}", flush=True)

    cases = models.cases()
    digests = {}
    for name, case in cases.items():
        target = bundle / f"{name}.onnx"
        if args.online:
            onnx.save(case.model, target)
        else:
            with tempfile.TemporaryDirectory() as scratch:
                source = Path(scratch, "model.onnx")
                onnx.save(case.model, source)
                backends.open_model(source, args.backend, args.soc, compile_to=target)
        digests[name] = hashlib.sha256(target.read_bytes()).hexdigest()
        np.savez(bundle / f"{name}.npz", **case.inputs)
        np.savez(reference / f"{name}.npz", **case.expected)
        state = "unprepared" if args.online else "compiled"
        print(f"{name}: {state}, {target.stat().st_size:,} bytes", flush=True)

    manifest = {"backend": args.backend, "soc": args.soc, "models": digests}
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    tolerances = {name: case.tolerance for name, case in cases.items()}
    (reference / "tolerances.json").write_text(json.dumps(tolerances))
    for name in RUNNER_FILES:
        shutil.copyfile(Path(__file__).with_name(name), bundle / name)
    (bundle / "qnn_executor_runner").chmod(0o755)


if __name__ == "__main__":
    main()
