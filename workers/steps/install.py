"""The `install` step: put APKs on the job's phone. Its cleaning takes them off again."""

import os
import re
import shlex
import struct
import tempfile
import zipfile
import zlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from rigci.flows.wire.status import Reason, Status
from rigci.workers.devices.device import DeviceLostError, one_line
from rigci.workers.devices.lease import Lease
from rigci.workers.devices.transfers import deploy
from rigci.workers.steps.context import StepContext, StepEnd, StepError
from rigci.workers.steps.deploy import steady_copy

_PHONES_FAULT = re.compile(
    r"INSTALL_FAILED_(?:INSUFFICIENT_STORAGE|USER_RESTRICTED|VERIFICATION_|INTERNAL_ERROR"
    r"|MEDIA_UNAVAILABLE|UPDATE_INCOMPATIBLE|VERSION_DOWNGRADE)"
    r"|not enough space|Can't find service|Failure calling service|does not answer"
)
_STOPPED = StepEnd(Status.FAILED, Reason.STEP_FAILED, "the install was stopped")


def run(context: StepContext) -> StepEnd:
    lease = phone_of(context)
    apps: dict[str, dict[str, Path]] = defaultdict(dict)
    with tempfile.TemporaryDirectory(dir=context.scratch.parent) as spare:
        names: dict[tuple[str, str], str] = {}
        for number, path in enumerate(_find(context)):
            name = os.path.relpath(path, context.cwd)
            if context.assignment.spec.trust.fork:
                path = steady_copy(context, path, Path(spare, str(number)))
            part = package, _ = _identity(path, name)
            if (first := names.setdefault(part, name)) != name:
                raise StepError(f"{first} and {name} are both {package}; install one of them")
            apps[package][f"{number}.apk"] = path
        for package, files in apps.items():
            if not _install(context, lease, package, files):
                return _STOPPED
            context.say(f"Installed {package} on {lease.serial}")
    return StepEnd(Status.PASSED)


def phone_of(context: StepContext) -> Lease:
    lease = context.lease
    if lease is None or lease.config.kind != "adb":
        actual = f"{lease.serial} is none" if lease else "its job has no `device`"
        raise StepError(f"`{context.step.kind}` needs an Android phone, and {actual}")
    return lease


def _find(context: StepContext) -> list[Path]:
    def files(*patterns: str) -> list[Path]:
        return [path for path in context.glob(patterns) if path.is_file()]

    for pattern in context.step.globs:
        if not pattern.startswith("!") and not files(pattern):
            raise StepError(
                f"no file in the workspace matches {pattern!r}; build it in an earlier step, "
                "or list it in the `artifacts` of a job that this one needs"
            )
    if found := files(*context.step.globs):
        return found
    raise StepError("the globs that start with `!` leave no APK to install")


def _install(context: StepContext, lease: Lease, package: str, files: dict[str, Path]) -> bool:
    sent = deploy(lease, files, f"../apks/{context.index}/{package}", context.stop)
    if sent is None:
        return False
    line = shlex.join(["install_app", package, sent.folder, *context.step.args])
    status, output = lease.chore([line], context.stop)
    if status:
        context.write(output)
        said = re.sub(r"/data/app/vmdl\d+\.tmp/?", "", one_line(output))
        if _PHONES_FAULT.search(said):
            raise DeviceLostError(f"device {lease.serial} would not take {package}: {said}")
        raise StepError(f"cannot install {package}: {said}")
    return status is not None


_MOST_ATTRIBUTES = 200
_LARGEST_MANIFEST = 16 << 20
_DAMAGE = zipfile.BadZipFile, zlib.error, struct.error, KeyError, EOFError, RuntimeError, ValueError
_STRINGS, _ELEMENT, _UTF8, _TEXT = 0x0001, 0x0102, 0x100, 3


def _identity(apk: Path, name: str) -> tuple[str, str]:
    """Its package, and which split of that it is, if any."""
    attributes = {}
    with suppress(*_DAMAGE), zipfile.ZipFile(apk) as archive:
        entry = archive.getinfo("AndroidManifest.xml")
        # Other damage would come as an OSError, and so count as the worker's fault.
        inside = 0 <= entry.header_offset < apk.stat().st_size
        if inside and entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with archive.open(entry) as manifest:
                attributes = _root_attributes(manifest.read(_LARGEST_MANIFEST))
    if not re.fullmatch(r"[A-Za-z]\w*(?:\.\w+)+", attributes.get("package", ""), re.ASCII):
        raise StepError(f"{name} is not an APK: it has no manifest that names a package")
    return attributes["package"], attributes.get("split", "")


def _root_attributes(xml: bytes) -> dict[str, str]:
    """The text attributes of the first element in Android's binary XML."""
    pool = at = 8
    while (chunk := struct.unpack_from("<HHI", xml, at))[0] != _ELEMENT:
        pool = at if chunk[0] == _STRINGS else pool
        at += max(chunk[2], 8)
    flags, texts = struct.unpack_from("<II", xml, pool + 16)

    def text(index: int) -> str:
        start = pool + texts + struct.unpack_from("<I", xml, pool + 28 + 4 * index)[0]
        if not flags & _UTF8:
            size = min(struct.unpack_from("<H", xml, start)[0], 255)
            return xml[start + 2 : start + 2 + 2 * size].decode("utf-16-le", errors="replace")
        # Two lengths come first, each of one byte or two, and a NUL ends it.
        for _ in range(2):
            start += 1 + (struct.unpack_from("B", xml, start)[0] >> 7)
        return xml[start : start + 255].partition(b"\0")[0].decode(errors="replace")

    at += chunk[1]
    first, size, count = struct.unpack_from("<HHH", xml, at + 8)
    count = min(count, _MOST_ATTRIBUTES)
    found = (struct.unpack_from("<4xI7xBI", xml, at + first + n * size) for n in range(count))
    return {text(name): text(value) for name, kind, value in found if kind == _TEXT}
