"""Loading flow files. A flow that loads has passed every check of `rigci lint`."""

import functools
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from rigci.flows import yamltree
from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.fill import Mistakes
from rigci.flows.flow import Flow
from rigci.flows.plan import sketch
from rigci.flows.reader import MAX_FILES, SUFFIXES, Reader, used_paths
from rigci.flows.resolve import check_steps
from rigci.flows.text import decode
from rigci.flows.wire.status import Event
from rigci.flows.yamlfile import Document, describe, read_bytes

__all__ = ["FLOW_FOLDER", "SUFFIXES", "Flow", "FlowSet", "load_flow", "load_flows"]

FLOW_FOLDER = ".rigci"

Read = Callable[[str], bytes | None]
"""Gives a file by its path from the repository's root, if there is one."""


def _no_file(path: str) -> None:
    return None


@dataclass(frozen=True)
class FlowSet:
    """The flows of one commit."""

    flows: dict[str, Flow]
    paths: dict[str, str]
    """By flow name."""
    errors: dict[str, str]
    """By path, for the files that did not load."""
    step_lists: list[str] = field(default_factory=list)
    """The paths of the valid files that hold only steps, for flows to use."""

    @property
    def used(self) -> set[str]:
        return {path for flow in self.flows.values() for path in flow.files}

    def find(self, name_or_path: str) -> Flow:
        if name_or_path in self.flows:
            return self.flows[name_or_path]
        wanted = PurePosixPath(name_or_path).as_posix()
        for path, error in self.errors.items():
            if wanted in _spellings(path):
                raise InputError(error)
        for name, path in self.paths.items():
            if wanted in _spellings(path):
                return self.flows[name]
        missing = f"there is no flow {describe(name_or_path)}"
        if self.errors:
            broken = "\n".join(self.errors.values())
            raise InputError(f"{missing}, unless it is in a file that does not load:\n{broken}")
        if self.flows:
            raise NotFoundError(f"{missing}; the flows are {', '.join(self.flows)}")
        raise NotFoundError(
            f"{missing}: {FLOW_FOLDER}/ has no flows; write one, or run `rigci init STACK`"
        )


def load_flows(files: Mapping[str, bytes], read: Read = _no_file) -> FlowSet:
    """`read` gives the files that they use."""
    found, read = FlowSet({}, {}, {}), functools.cache(read)
    for path in sorted(files):
        flow = _load(files[path], path, read)
        if isinstance(flow, str):
            found.errors[path] = flow
        elif flow is None:
            found.step_lists.append(path)
        elif flow.name in found.flows:
            message = f"{found.paths[flow.name]} is also named {flow.name!r}; rename one of them"
            found.errors[path] = str(flow.document.error(("name",), message))
        else:
            found.flows[flow.name] = flow
            found.paths[flow.name] = path
    return found


def load_flow(data: bytes, source: str, read: Read = _no_file) -> Flow:
    flow = _load(data, source, read)
    if not isinstance(flow, Flow):
        raise InputError(flow or f"{source} has `steps` and no `jobs`, so only `uses` can name it")
    return flow


def files_under(root: Path) -> Read:
    return lambda path: read_bytes(root / path) if (root / path).is_file() else None


def _spellings(path: str) -> tuple[str, ...]:
    return path, PurePosixPath(path).name, PurePosixPath(path).stem


def _load(data: bytes, source: str, read: Read) -> Flow | str | None:
    """The flow or its errors; None for a valid list of steps."""
    used: dict[str, bytes | None] = {}
    coming = deque(_used_by(data))
    while coming and len(used) < MAX_FILES:
        if (path := coming.popleft()) not in used:
            used[path] = content = read(path)
            coming += _used_by(content) if content else ()
    return _load_once(data, source, tuple(used.items()))


@functools.lru_cache(maxsize=512)
def _used_by(data: bytes) -> tuple[str, ...]:
    try:
        return tuple(used_paths(yamltree.parse(data, ""))) if "uses" in decode(data) else ()
    except InputError:
        return ()


@functools.lru_cache(maxsize=256)
def _load_once(
    data: bytes, source: str, used: tuple[tuple[str, bytes | None], ...]
) -> Flow | str | None:
    """Most commits change no flow, so most loads are repeats."""
    mistakes = Mistakes()
    try:
        flow = Reader(dict(used), mistakes).read(Document(source, yamltree.parse(data, source)))
        if isinstance(flow, Flow):
            flow.files.update(path for path, _ in used)
            for event in Event:
                if flow.reads_event or not flow.names:
                    mistakes.size = mistakes.jobs = 0
                    jobs = sketch(flow, event, mistakes)
                flow.names[event] = {job.name: job.key.partition(" / ")[0] for job in jobs}
                flow.secrets.update(*(job.secrets for job in jobs))
        elif flow:
            check_steps(flow, mistakes)
    except InputError as error:
        return "\n".join(filter(None, [mistakes.take(), str(error)]))
    return mistakes.take() or (flow if isinstance(flow, Flow) else None)
