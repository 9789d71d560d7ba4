"""`rigci demo`."""

import contextlib
import os
import sys
import threading
from importlib.util import find_spec
from typing import Annotated

import typer

from rigci.flows.errors import RigciError
from rigci.output import JsonFlag, note, print_json, say

app = typer.Typer()


@app.command()
def demo(
    qnn: Annotated[
        bool, typer.Option("--qnn", help="Use Qualcomm's HTP simulator, from the qnn extra.")
    ] = False,
    no_serve: Annotated[
        bool, typer.Option("--no-serve", help="Write an HTML report instead of serving pages.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """See three flows run, a change's failures told apart, and a slowdown traced."""
    _require("demo", "numpy", "onnx", "onnxruntime")
    if qnn:
        _require("qnn", "onnxruntime_qnn")

    from rigci.checkout import LocalCheckout
    from rigci.demo.sample import SampleProject
    from rigci.demo.story import SOCS, Story
    from rigci.home import home
    from rigci.local import local_farm
    from rigci.workers.devices.pool import local_devices

    # Jobs must use the Python whose packages were just checked, whatever else is on PATH.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    serve = sys.stdout.isatty() and not (no_serve or as_json)
    backend = "qnn" if qnn else "cpu"
    sample = SampleProject.create(home() / "demo", backend)
    with local_farm(
        LocalCheckout.find(sample.folder), listen="127.0.0.1:0" if serve else None
    ) as local:
        local.start_worker(devices=local_devices(sorted(SOCS * 2)), slots=4)
        story = Story(local, sample, backend, quiet=as_json)
        story.tell()
        if as_json:
            print_json(story.as_json())
        else:
            say(f"\nReport: {sample.report}")
        if story.problems:
            note("\n  ".join(["The demo did not go as scripted:", *story.problems]))
            raise typer.Exit(1)
        if serve:
            with contextlib.suppress(KeyboardInterrupt):
                say(f"Pages:  {story.runs[-1]['url']}  (Ctrl-C ends the demo)")
                threading.Event().wait()
    if not as_json:
        say("Next:   `rigci serve` shows these runs; `rigci init STACK` starts your own project.")


def _require(extra: str, *modules: str) -> None:
    if absent := [module for module in modules if not find_spec(module)]:
        raise RigciError(
            f"this needs {', '.join(absent)}, from rigci's `{extra}` extra; "
            f"in rigci's checkout, run: pip install '.[{extra}]'"
        )
