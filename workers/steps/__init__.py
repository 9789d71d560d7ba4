"""The kinds of step. Each is a module here, named after its key, with a function `run`."""

from collections.abc import Callable
from importlib import import_module

from rigci.flows.wire.steps import StepKind
from rigci.workers.steps.context import StepContext, StepEnd


def runner(kind: StepKind) -> Callable[[StepContext], StepEnd]:
    # Imported on first use, so that a job of `run` steps never loads the report readers.
    run: Callable[[StepContext], StepEnd] = import_module(f"{__name__}.{kind.value}").run
    return run
