"""`locate`: set a variable to an executable's absolute path."""

import os
import shutil

from rigci.flows.wire.status import Status
from rigci.workers.steps.context import StepContext, StepEnd, StepError

_IN_THE_IMAGE = r"""
case $1 in
"~/"*) path=$HOME/${1#*/} ;;
*/*) path=$1 ;;
*) { [ ! -f "$1" ] && path=$(command -v -- "$1"); } || path=$1 ;;
esac
printf '%s\0' "$path"
if [ ! -e "$path" ]; then printf 'does not exist'
elif [ ! -f "$path" ]; then printf 'is not a file'
elif [ ! -x "$path" ]; then printf 'is not executable'
fi
"""


def run(context: StepContext) -> StepEnd:
    variable, fallback = context.step.variable, context.step.fallback
    value = context.env.get(variable, "").strip()
    if value:
        path, problem = _find(context, value)
        if problem:
            raise StepError(f"{variable} is set to {value}, which {problem}; correct or unset it")
    elif fallback:
        path, problem = _find(context, fallback)
        if problem:
            raise StepError(
                f"{variable} is not set, and its fallback {fallback} {problem}; "
                f"build it first, or set {variable}"
            )
    else:
        raise StepError(f"{variable} is not set and the step has no `fallback`; set one of them")
    context.export(variable, path)
    context.say(f"{variable}={path}" + ("" if value else " (the fallback)"))
    return StepEnd(Status.PASSED)


def _find(context: StepContext, value: str) -> tuple[str, str | None]:
    if not context.assignment.spec.job.container:
        return (path := _absolute(context, value)), _problem(path)
    answer = bytearray()
    context.execute(["sh", "-c", _IN_THE_IMAGE, "sh", value], output=answer.extend)
    path, _, problem = os.fsdecode(bytes(answer)).partition("\0")
    return str(context.cwd / path), problem or (None if path else "could not be looked for")


def _absolute(context: StepContext, value: str) -> str:
    # Links stay unresolved: some programs act on the name that they were called by.
    path = str(context.cwd / os.path.expanduser(value))
    if os.path.dirname(value) or os.path.isfile(path):
        return path
    on_path = shutil.which(value, path=context.env.get("PATH", ""))
    return str(context.cwd / on_path) if on_path else path


def _problem(path: str) -> str | None:
    if not os.path.exists(path):
        return "does not exist"
    if not os.path.isfile(path):
        return "is not a file"
    return None if os.access(path, os.X_OK) else "is not executable"
