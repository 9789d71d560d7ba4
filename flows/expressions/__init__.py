"""`${{ }}`: where it stands in a file, and the variables that carry the same values."""

from collections.abc import Iterable, Iterator
from typing import Any

from rigci.flows.yamlfile import BadValueError, Place

OPENING = "${{"
_PREFIXES = {"inputs": "INPUT", "matrix": "MATRIX"}


def variable_name(context: str, name: str) -> str:
    """`INPUT_BUILD_FOLDER` for `inputs` and `build-folder`."""
    return f"{_PREFIXES[context]}_{name.upper().replace('-', '_')}"


def check_distinct(context: str, names: Iterable[str], *place: str) -> None:
    owners: dict[str, str] = {}
    for name in names:
        variable = variable_name(context, name)
        if owners.setdefault(variable, name) != name:
            raise BadValueError(
                f"{owners[variable]!r} and {name!r} would both be ${variable}; rename one",
                *place,
                name,
            )


def find(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Every text under `value` that holds an expression."""
    if isinstance(value, str):
        if OPENING in value:
            yield place, value
    else:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from find(item, (*place, key))
