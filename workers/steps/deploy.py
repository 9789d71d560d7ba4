"""The `deploy` step: copy files and folders, by base name, to the job's device."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rigci.flows.wire.status import Reason, Status
from rigci.workers.devices.health import megabytes
from rigci.workers.devices.transfers import deploy
from rigci.workers.steps.context import StepContext, StepEnd, StepError
from rigci.workers.workspace import globs


def run(context: StepContext) -> StepEnd:
    if context.lease is None:
        raise StepError("`deploy` needs a device; give its job a `device`")
    paths = _by_name(context)
    with tempfile.TemporaryDirectory(dir=context.scratch.parent) as spare:
        if context.assignment.spec.trust.fork:
            paths = {
                name: steady_copy(context, path, Path(spare, name)) for name, path in paths.items()
            }
        done = deploy(context.lease, paths, context.step.to, context.stop)
    if done is None:
        return StepEnd(Status.FAILED, Reason.STEP_FAILED, "the deploy was stopped")
    files = "1 file" if done.files == 1 else f"{done.files} files"
    context.say(
        f"Deployed {files} to {context.lease.serial}:{done.folder} "
        f"({megabytes(done.sent)} sent, {megabytes(done.held)} already there)"
    )
    return StepEnd(Status.PASSED)


def steady_copy(context: StepContext, source: Path, copy: Path) -> Path:
    """A file is read several times, between which a fork could have put a link in its place."""
    (copy if source.is_dir() else copy.parent).mkdir(parents=True, exist_ok=True)
    if not copy.is_dir():
        with context.open(source) as reader, copy.open("wb") as writer:
            shutil.copyfileobj(reader, writer, 1 << 20)
            copy.chmod(os.fstat(reader.fileno()).st_mode & 0o777)
    return copy


def _by_name(context: StepContext) -> dict[str, Path]:
    """What to copy, by its path on the device."""
    search = globs.Search(context.stop)
    wanted = [pattern for pattern in context.step.globs if not pattern.startswith("!")]
    for pattern in wanted:
        if not search.expand(context.cwd, [pattern]):
            raise StepError(
                f"nothing in the workspace matches {pattern!r}; build it in an earlier step, "
                "or list it in the `artifacts` of a job that this one needs"
            )
    kept = set(map(Path, search.files(search.expand(context.cwd, context.step.globs))))
    context.check_links(sorted(kept))
    for link, why in search.left_out.items():
        context.say(f"rigci: {os.path.relpath(link, context.cwd)} is not deployed: it {why}")
    if not kept:
        raise StepError(f"no file to deploy: {', '.join(context.step.globs)} matches none")
    named: dict[str, Path] = {}
    for match in map(Path, search.expand(context.cwd, wanted)):
        for path in filter(kept.__contains__, map(Path, search.files([str(match)]))):
            name = path.relative_to(match.parent).as_posix()
            if not named.setdefault(name, path).samefile(path):
                first, second = (os.path.relpath(each, context.cwd) for each in (named[name], path))
                raise StepError(
                    f"{first} and {second} would both become {name} on the device; "
                    "deploy one of them in a step of its own, with `to:`"
                )
        for folder in _empty_folders(match):
            named.setdefault(folder.relative_to(match.parent).as_posix(), folder)
    return named


def _empty_folders(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        if not folders and not files:
            yield Path(folder)
        folders[:] = [name for name in folders if name != ".git"]
