"""Which workers a server accepts, and which of them can read an assignment.

Records drop the keys that they do not know. So every key of an assignment is a capability, named
by its path, as `job.steps.exhaustive` is, and so is each value of a choice, as in
`job.steps.kind=gtest`. A worker announces all that its records have, and a job demands all that it
sets to something other than the default. Adding a field therefore needs no edit here.
"""

import re
from collections.abc import Iterator
from enum import Enum
from functools import cache
from typing import Any, Literal, get_args, get_origin

from rigci import VERSION
from rigci.flows.schema.step import Format
from rigci.flows.wire.record import Record
from rigci.flows.wire.spec import JobSpec
from rigci.flows.wire.worker import DEFAULT_CACHE, Assignment

PROTOCOL = 2
"""Each release that changes what workers are told counts it up. 0.1.0 sends none, and has 1."""
OLDEST_PROTOCOL = PROTOCOL - 1
HEADER = "X-Rigci-Protocol"
NEXT_NONCE = "X-Rigci-Next-Nonce"
"""With an outcome: the worker claims its next attempt under this nonce, if one is due now."""

_OLDEST_KEYS = {
    "": "attempt run spec commit event branch base_branch tag shard shards device folder origin "
    "secrets withheld_secrets durations artifacts_url limits "
    "repo flow tree job inputs artifacts selection trust",
    "event=": "pull_request push schedule manual",
    "limits.": "log artifact",
    "artifacts.": "path sha256 size mode",
    "selection.": "tests repeat retries",
    "trust.": "pull fork",
    "job.": "name key steps matrix runs_on needs device shards timeout queue_timeout flaky "
    "flaky=allow flaky=block checkout submodules env secrets artifacts reuse unless_changed "
    "unstable metrics",
    "job.device.": "soc serial labels allow_virtual",
    "job.steps.": "kind name command globs env timeout always on_device shell working_directory "
    "report format args retries test_timeout allow_empty to variable fallback",
    "job.steps.kind=": "run test gtest pytest deploy pull locate",
    "job.steps.format=": "junit gtest bazel unittest pytest tap",
}
COMMON = frozenset(path + key for path, keys in _OLDEST_KEYS.items() for key in keys.split())
"""What every accepted worker knows, and so no job demands."""

_HARMLESS = {
    "overruled",
    "formerly",
    "job.despite",
    "job.callers",
    "job.metrics",
    "job.takes",
    "job.groups",
    "known_secrets",
    "warm",
    "direct",
}
"""Only the server reads these, or a worker that drops them still gives the same result."""

_VARIABLES = "variables"
_LATER_VARIABLE = re.compile(r"\b(?:RIGCI_(?:TESTED_COMMIT|OUTPUT)\b|GITHUB_|RUNNER_)")


def refusal(protocol: int, version: str) -> str:
    """Why this server turns such a worker away; empty if it does not."""
    if OLDEST_PROTOCOL <= protocol <= PROTOCOL:
        return ""
    remedy = "upgrade the server first" if protocol > PROTOCOL else f"install {VERSION} on it"
    return (
        f"the worker is too {'new' if protocol > PROTOCOL else 'old'}: it is rigci {version} with "
        f"protocol {protocol}, and the server, {VERSION}, takes {OLDEST_PROTOCOL} and {PROTOCOL}; "
        f"{remedy}"
    )


def standing(protocol: int, version: str) -> str:
    """What an operator should know of such a worker, if anything."""
    behind = "it is one release behind the server, and takes only the jobs whose keys it knows"
    return refusal(protocol, version) or (behind if protocol < PROTOCOL else "")


def known_keys() -> tuple[str, ...]:
    """What a worker of this release announces, beside what its host can do."""
    return tuple(sorted({*_declared(Assignment, ""), _VARIABLES} - COMMON))


def spec_demands(spec: JobSpec) -> tuple[str, ...]:
    demands = {*_used(spec, ""), *spec.demands} - COMMON
    if any(_LATER_VARIABLE.search(step.command) for step in spec.job.steps):
        demands.add(_VARIABLES)
    return tuple(sorted(demands))


def demands(assignment: Assignment) -> tuple[str, ...]:
    """All the capabilities that its worker must have."""
    own = set(_used(assignment, "")) - COMMON
    if assignment.cache == DEFAULT_CACHE:  # The one that a worker has if it is told of none.
        own.remove("cache")
    return tuple(sorted(own.union(spec_demands(assignment.spec))))


def _declared(record: type[Record], prefix: str) -> Iterator[str]:
    for name, (_, choices, parts) in _fields(record).items():
        if (path := prefix + name) not in _HARMLESS:
            yield path
            yield from (f"{path}={choice}" for choice in choices)
            for part in parts:
                yield from _declared(part, "" if part is JobSpec else f"{path}.")


def _used(record: Record, prefix: str) -> Iterator[str]:
    for name, (default, choices, parts) in _fields(type(record)).items():
        if (value := getattr(record, name)) == default or (path := prefix + name) in _HARMLESS:
            continue
        yield path
        if (choices or parts) and not isinstance(value, JobSpec):
            for one in _leaves(value):
                if isinstance(one, Record):
                    yield from _used(one, f"{path}.")
                elif one in choices:
                    yield f"{path}={one}"


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | tuple | list):
        for one in value.values() if isinstance(value, dict) else value:
            yield from _leaves(one)
    else:
        yield value


@cache
def _fields(record: type[Record]) -> dict[str, tuple[Any, list[Any], list[type[Record]]]]:
    """For each, its default, the values that it chooses from, and the records that it may hold."""
    found = {}
    for name, field in record.model_fields.items():
        kinds = list(_kinds(Format if name == "format" else field.annotation))
        choices = [one for kind in kinds if get_origin(kind) is Literal for one in get_args(kind)]
        classes = [kind for kind in kinds if isinstance(kind, type)]
        choices += [one for kind in classes if issubclass(kind, Enum) for one in kind]
        found[name] = field.default, choices, [one for one in classes if issubclass(one, Record)]
    return found


def _kinds(annotation: Any) -> Iterator[Any]:
    yield annotation
    for inner in get_args(annotation):
        yield from _kinds(inner)
