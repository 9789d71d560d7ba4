"""Loading flow files. A flow that loads has passed every check of `rigci lint`."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from rigci.flows import expressions, matrix, yamltree
from rigci.flows.errors import InputError, NotFoundError
from rigci.flows.flow import Flow, JobTemplate
from rigci.flows.matrix import Combination
from rigci.flows.plan import link, resolve
from rigci.flows.schema import github
from rigci.flows.schema.flow import FlowFile
from rigci.flows.schema.job import JobHead
from rigci.flows.wire.status import Event
from rigci.flows.yamlfile import BadValueError, Document, FileError, describe

__all__ = ["FLOW_FOLDER", "Flow", "FlowSet", "is_flow_path", "load_flow", "load_flows"]

FLOW_FOLDER = ".rigci"
SUFFIXES = (".yml", ".yaml")
MAX_JOBS = 1000
MAX_PLANNED_SIZE = 8 * 2**20
_UNKNOWN = "<input>"
"""Stands in for an input without a default. An error that quotes it is left for the run to find."""


@dataclass(frozen=True)
class FlowSet:
    """The flows of one commit."""

    flows: dict[str, Flow]
    paths: dict[str, str]
    """By flow name."""
    errors: dict[str, str]
    """By path, for the files that did not load."""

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


def is_flow_path(path: str) -> bool:
    file = PurePosixPath(path)
    return str(file.parent) == FLOW_FOLDER and file.suffix in SUFFIXES


def load_flows(files: Mapping[str, bytes]) -> FlowSet:
    found = FlowSet({}, {}, {})
    for path in sorted(files):
        flow = _load_once(files[path], path)
        if isinstance(flow, str):
            found.errors[path] = flow
        elif flow.name in found.flows:
            message = f"{found.paths[flow.name]} is also named {flow.name!r}; rename one of them"
            found.errors[path] = str(flow.document.error(("name",), message))
        else:
            found.flows[flow.name] = flow
            found.paths[flow.name] = path
    return found


def load_flow(data: bytes, source: str) -> Flow:
    flow = _load_once(data, source)
    if isinstance(flow, str):
        raise InputError(flow)
    return flow


def _spellings(path: str) -> tuple[str, ...]:
    return path, PurePosixPath(path).name, PurePosixPath(path).stem


@functools.lru_cache(maxsize=256)
def _load_once(data: bytes, source: str) -> Flow | str:
    """The flow or its error. Most commits change no flow, so most loads are repeats."""
    try:
        flow = _read(Document(source, yamltree.parse(data, source)))
        _check_jobs(flow)
    except InputError as error:
        return str(error)
    return flow


def _read(document: Document) -> Flow:
    file = document.validate(FlowFile, document.root)
    jobs = {}
    planned_size = 0
    counts = dict.fromkeys(Event, 0)
    for key, head in file.jobs.items():
        jobs[key] = template = _template(document, file, key, head)
        for event, combinations in template.combinations.items():
            counts[event] += len(combinations)
        copies = max(map(len, template.combinations.values()))
        planned_size += copies * len(repr((template.body, file.env)))
        if max(counts.values()) > MAX_JOBS or planned_size > MAX_PLANNED_SIZE:
            raise document.error(
                ("jobs", key),
                f"the run is too large; the limit is {MAX_JOBS} jobs and 8 MiB of definitions, "
                "so split the flow",
            )
    matrices = (head.matrix for head in file.jobs.values() if head.matrix)
    matrix_keys = {key for each in matrices for key in matrix.keys(each)}
    _check_expressions(document, ("env",), file.env, file.inputs, matrix_keys)
    name = file.name or PurePosixPath(document.source.replace("\\", "/")).stem
    return Flow(name, file.on, file.inputs, file.env, jobs, document)


def _template(document: Document, file: FlowFile, key: str, head: JobHead) -> JobTemplate:
    written = document.root["jobs"][key]
    body = dict(written) if isinstance(written, dict) else {}
    for name in JobHead.model_fields:
        body.pop(name, None)
    # Such a job is refused later, with advice that helps more than "matrix.x is not declared".
    if not _has_github_keys(body):
        matrix_keys = matrix.keys(head.matrix) if head.matrix else ()
        _check_expressions(document, ("jobs", key), body, file.inputs, matrix_keys)
    try:
        combinations = _combinations(key, head)
    except BadValueError as error:
        raise document.error(("jobs", key, "matrix", *error.place), str(error)) from None
    inputs = expressions.inputs_in([body, file.env]) & file.inputs.keys() if file.inputs else ()
    return JobTemplate(key, body, frozenset(inputs), combinations)


def _has_github_keys(job: Mapping[str, Any]) -> bool:
    steps = job.get("steps", ())
    step_keys = {key for step in steps if isinstance(step, dict) for key in step}
    return bool(job.keys() & github.JOB.keys() or step_keys & github.STEP.keys())


def _combinations(key: str, head: JobHead) -> dict[Event, list[Combination]]:
    found: dict[Event, list[Combination]] = {event: [] for event in Event}
    if head.matrix is None:
        return found | {event: [Combination(key, key, {})] for event in head.only}
    matrix.check(head.matrix)
    by_entries: dict[tuple[bool, ...], list[Combination]] = {}
    for event in head.only:
        entries = tuple(event in entry.only for entry in head.matrix.include)
        if entries not in by_entries:
            by_entries[entries] = matrix.expand(key, head.matrix, event)
        found[event] = by_entries[entries]
    if not any(found.values()):
        raise BadValueError("no combination is left, so the job never runs; exclude less")
    return found


def _check_expressions(
    document: Document,
    start: tuple[str, ...],
    value: Any,
    inputs: Collection[str],
    matrix_keys: Collection[str],
) -> None:
    for place, text in expressions.find(value):
        try:
            expressions.check(text, place, {"inputs": inputs, "matrix": matrix_keys})
        except BadValueError as error:
            raise document.error((*start, *error.place), str(error)) from None


def _check_jobs(flow: Flow) -> None:
    """Resolve and link every job for every event, as far as that goes without a run's inputs."""
    inputs = {
        name: _UNKNOWN if declared.default is None else declared.default
        for name, declared in flow.inputs.items()
    }
    checked = []
    for event in Event:
        jobs = [(job, each) for job in flow.jobs.values() for each in job.combinations[event]]
        if jobs not in checked:
            checked.append(jobs)
            link(flow, event, {each.name: _needs(flow, job, each, inputs) for job, each in jobs})


def _needs(
    flow: Flow, job: JobTemplate, combination: Combination, inputs: dict[str, str]
) -> list[str]:
    try:
        needs = resolve(flow, job, combination, inputs).needs
    except FileError as error:
        if real := [problem for problem in error.problems if _UNKNOWN not in problem.message]:
            raise flow.document.errors(real) from None
        return []
    return [name for name in needs if _UNKNOWN not in name]
