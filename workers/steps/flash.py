"""`flash`: write an image with the device's own command, and boot it."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from rigci.flows.wire.status import Status
from rigci.workers.agent.masking import Masker, Secrets
from rigci.workers.agent.pieces import SHORTEST_BARE
from rigci.workers.devices.board import FlashError
from rigci.workers.devices.health import megabytes
from rigci.workers.steps.booting import await_boot, lease_with, refuse_a_fork
from rigci.workers.steps.context import StepContext, StepEnd, StepError

_SECRET_NAME = re.compile(r"(?i)pass|secret|token|key|credential|auth")


def run(context: StepContext) -> StepEnd:
    lease = lease_with(context, "flash")
    assert lease.board
    refuse_a_fork(context, lease.board)
    image, masker = _image(context), Masker(_secrets(lease.board.config.flash or ""))

    def show(data: bytes, *, last: bool = False) -> None:
        if not context.assignment.spec.trust.fork:
            context.write(masker.feed(data, last=last))

    # The command runs outside the sandbox, so it gets a copy that the job cannot swap for a link.
    with tempfile.TemporaryDirectory(dir=context.scratch.parent) as spare:
        copy = Path(spare, re.sub(r"[^A-Za-z0-9._-]", "_", image.name))
        with context.open(image) as reader, copy.open("wb") as writer:
            shutil.copyfileobj(reader, writer, 1 << 20)
        context.say(f"Flashing {image.name} ({megabytes(copy.stat().st_size)}) to {lease.serial}")
        try:
            lease.tether.flash(copy, context.stop, show)
        except FlashError as error:
            raise StepError(f"the device did not take the image: {error}") from None
        finally:
            show(b"", last=True)
    if lease.board.disregarded:
        context.say(f"rigci: {lease.board.disregarded}")
    await_boot(context, lease)
    return StepEnd(Status.PASSED)


def _image(context: StepContext) -> Path:
    files = [path for path in context.glob(context.step.globs) if path.is_file()]
    glob = context.step.globs[0]
    if not files:
        raise StepError(
            f"no file in the workspace matches {glob!r}; build it in an earlier step, "
            "or list it in the `artifacts` of a job that this one needs"
        )
    if files[1:]:
        raise StepError(f"{glob!r} matches {len(files)} files, and `flash` takes one")
    return files[0]


def _secrets(command: str) -> Secrets:
    """The worker's variables that the command names, or that are named like a secret."""
    named = set(re.findall(r"\$\{?(\w+)", command)) - {"HOME", "PATH"}
    values = (os.environ[name] for name in os.environ if name in named or _SECRET_NAME.search(name))
    return Secrets(value for value in values if len(value) >= SHORTEST_BARE)
