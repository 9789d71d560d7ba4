"""Expanding a matrix into combinations, as GitHub Actions does."""

import itertools
import math
from typing import NamedTuple

from rigci.flows.expressions import check_distinct
from rigci.flows.schema.job import Matrix
from rigci.flows.wire.status import Event
from rigci.flows.yamlfile import BadValueError, suggest

MAX_COMBINATIONS = 256
_MAX_BEFORE_EXCLUDE = 4096


class Combination(NamedTuple):
    name: str
    """As on GitHub, without the values that `include` added to an existing combination."""
    long_name: str
    values: dict[str, str]


def keys(matrix: Matrix) -> list[str]:
    """In declared order."""
    included = (key for entry in matrix.include for key in entry.values)
    return list(dict.fromkeys([*matrix.axes, *included]))


def check(matrix: Matrix) -> None:
    if not keys(matrix):
        raise BadValueError("the matrix has no values; write it as in {soc: [SM8650, SM8750]}")
    if "only" in matrix.axes:
        raise BadValueError("`only` belongs on the job or in an `include` entry; move it", "only")
    check_distinct("matrix", keys(matrix))
    size = math.prod(len(values) for values in matrix.axes.values())
    if size > (_MAX_BEFORE_EXCLUDE if matrix.exclude else MAX_COMBINATIONS):
        raise _too_many(size)
    for key, entries in (("include", matrix.include), ("exclude", matrix.exclude)):
        if len(entries) > MAX_COMBINATIONS:
            raise BadValueError(f"too many entries; the limit is {MAX_COMBINATIONS}", key)
    for index, entry in enumerate(matrix.include):
        if not entry.values:
            raise BadValueError("this entry has no values; add some", "include", index)
    for index, excluded in enumerate(matrix.exclude):
        for key in excluded:
            if key not in matrix.axes:
                remedy = suggest(key, matrix.axes, "matrix keys")
                raise BadValueError(
                    f"{key!r} is not in the matrix; {remedy}", "exclude", index, key
                )


def expand(job: str, matrix: Matrix, event: Event) -> list[Combination]:
    product = itertools.product(*matrix.axes.values()) if matrix.axes else ()
    originals = [dict(zip(matrix.axes, values, strict=True)) for values in product]
    originals = [
        original
        for original in originals
        if not any(excluded.items() <= original.items() for excluded in matrix.exclude)
    ]
    extended = [dict(original) for original in originals]
    added = []
    for entry in matrix.include:
        if event not in entry.only:
            continue
        on_axes = {key: value for key, value in entry.values.items() if key in matrix.axes}
        fitting = [values for values in extended if on_axes.items() <= values.items()]
        for values in fitting:
            values.update(entry.values)
        if not fitting:
            added.append(entry.values)
    if len(originals) + len(added) > MAX_COMBINATIONS:
        raise _too_many(len(originals) + len(added))

    order = keys(matrix)
    combinations: dict[str, Combination] = {}
    for original, values in zip(originals + added, extended + added, strict=True):
        ordered = {key: values[key] for key in order if key in values}
        name = f"{job} ({', '.join(ordered[key] for key in ordered if key in original)})"
        if name in combinations:
            raise BadValueError(f"two combinations are both named {name!r}; remove or change one")
        combinations[name] = Combination(name, f"{job} ({', '.join(ordered.values())})", ordered)
    return list(combinations.values())


def _too_many(size: int) -> BadValueError:
    shown = f"{size:,}" if size < 10**12 else "far too many"
    return BadValueError(
        f"the matrix has {shown} combinations; the limit is {MAX_COMBINATIONS}, so split or trim it"
    )
