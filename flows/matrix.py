"""Expanding a matrix into combinations, as GitHub Actions does."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from rigci.flows.expressions import check_distinct, find
from rigci.flows.expressions.values import FUNCTIONS, Value, is_plain, items, text
from rigci.flows.schema.job import Matrix
from rigci.flows.wire.status import Event
from rigci.flows.yamlfile import BadValueError, suggest
from rigci.flows.yamltree import Bare

MAX_COMBINATIONS = 256
_MAX_BEFORE_EXCLUDE = 4096
_WORD = re.compile(r"(\w[\w.+-]*)?")


class Combination(NamedTuple):
    name: str
    """As on GitHub, without the values that `include` added to an existing combination."""
    long_name: str
    values: dict[str, Value]

    @property
    def variables(self) -> dict[str, str]:
        return {k: text(v) if is_plain(v) else json.dumps(v) for k, v in self.values.items()}


def from_variables(name: str, variables: Mapping[str, str]) -> Combination:
    values: dict[str, Value] = dict(variables)
    for key, word in variables.items():
        if word in ("true", "false") or word.startswith(("{", "[")):
            with suppress(BadValueError):
                values[key] = FUNCTIONS["fromJSON"](word)
    return Combination(name, name, values)


def written_keys(written: Any) -> tuple[list[str] | None, list[str]]:
    """The keys of a matrix as the file has it, if it shows all; and those that it spells out."""
    entries = written.get("include") or [] if isinstance(written, dict) else [written]
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        return (None if any(find(written)) else [], [])
    if not isinstance(written, dict):
        return [], []
    axes = {key: value for key, value in written.items() if key not in ("include", "exclude")}
    pairs = [pair for entry in (axes, *entries) for pair in entry.items() if pair[0] != "only"]
    names = list(dict.fromkeys(key for key, _ in pairs))
    computed = {key for key, value in pairs if any(find(value))}
    return names, [name for name in names if name not in computed]


def may_borrow(written: Any, combination: Combination, *, from_a_fork: bool) -> bool:
    """Whether another commit's combination can run under this matrix, with this commit's trust.

    A key that the file spells out may stand in a command, so it must have one of the file's values.
    A fork's other values must be mere words, since one might name an image or a program.
    """
    if from_a_fork and not all(map(_WORD.fullmatch, combination.variables.values())):
        return False
    for key in written_keys(written)[1]:
        axis = written.get(key) or []
        included = (entry[key] for entry in written.get("include") or [] if key in entry)
        own = (*(axis if isinstance(axis, list) else [axis]), *included)
        texts = {Combination("", "", {key: _typed(one)}).variables[key] for one in own}
        given = (
            word for name, word in combination.variables.items() if name.lower() == key.lower()
        )
        if not texts.issuperset(given):
            return False
    return True


def without_empty_axes(filled: Any) -> Any:
    """A matrix that expressions made may have an axis with no values. Only `include` is left."""
    if isinstance(filled, dict) and any(filled[k] == [] for k in filled.keys() - _LISTS):
        return {"include": filled.get("include", [])}
    return filled


_LISTS = {"include", "exclude"}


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
        if not any(_is_within(excluded, original) for excluded in matrix.exclude)
    ]
    extended = [dict(original) for original in originals]
    added = []
    for entry in matrix.include:
        if event not in entry.only:
            continue
        on_axes = {key: value for key, value in entry.values.items() if key in matrix.axes}
        others = {key: value for key, value in entry.values.items() if key not in on_axes}
        fitting = [values for values in extended if _is_within(on_axes, values)]
        for values in fitting:
            values.update(others)
        if not fitting:
            added.append(entry.values)
    if len(originals) + len(added) > MAX_COMBINATIONS:
        raise _too_many(len(originals) + len(added))

    order = keys(matrix)
    combinations: dict[str, Combination] = {}
    for original, values in zip(originals + added, extended + added, strict=True):
        ordered = {key: _typed(values[key]) for key in order if key in values}
        name = f"{job} ({', '.join(_words([ordered[key] for key in ordered if key in original]))})"
        if name in combinations:
            raise BadValueError(f"two combinations are both named {name!r}; remove or change one")
        combinations[name] = Combination(name, f"{job} ({', '.join(_words(ordered))})", ordered)
    return list(combinations.values())


def _is_within(part: Value, whole: Value) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _is_within(item, whole[key]) for key, item in part.items())
    return text(part) == text(whole) if is_plain(part) else bool(part == whole)


def _typed(value: Value) -> Value:
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if isinstance(value, str):
        return json.loads(value) if isinstance(value, Bare) else str(value)
    return value


def _words(value: Value) -> Iterator[str]:
    if is_plain(value):
        yield text(value)
    for item in items(value):
        yield from _words(item)


def _too_many(size: int) -> BadValueError:
    shown = f"{size:,}" if size < 10**12 else "far too many"
    return BadValueError(
        f"the matrix has {shown} combinations; the limit is {MAX_COMBINATIONS}, so split or trim it"
    )
