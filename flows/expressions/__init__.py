"""`${{ matrix.NAME }}` and `${{ inputs.NAME }}`, and the variables that carry the same values."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from rigci.flows.schema import github
from rigci.flows.schema.step import COMMAND_KEYS
from rigci.flows.yamlfile import BadValueError, Place, describe, suggest
from rigci.flows.yamltree import Blank

_OPENING = "${{"
_EXPRESSION = re.compile(r"\$\{\{\s*(matrix|inputs)\.([\w-]+)\s*\}\}")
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
        if _OPENING in value:
            yield place, value
    else:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from find(item, (*place, key))


def inputs_in(value: Any) -> set[str]:
    used = (found for _, text in find(value) for found in _EXPRESSION.findall(text))
    return {name for context, name in used if context == "inputs"}


def check(text: str, place: Place, names: Mapping[str, Collection[str]]) -> None:
    """`place` starts at the job, and `names` has what each context offers."""
    is_command = len(place) == 3 and place[0] == "steps" and place[2] in COMMAND_KEYS
    for context, name in _EXPRESSION.findall(text):
        if name not in names[context]:
            what = "inputs" if context == "inputs" else "matrix keys"
            remedy = suggest(name, names[context], what)
            raise BadValueError(f"{context}.{name} is not declared; {remedy}", *place)
        if context == "inputs" and is_command:
            raise BadValueError(
                f"${{{{ inputs.{name} }}}} would let an input run as code in this command; "
                f'write "${variable_name(context, name)}" instead',
                *place,
            )
    _, opening, rest = _EXPRESSION.sub(" ", text).partition(_OPENING)
    if opening:
        inside, closing, _ = rest.partition("}}")
        remedy = github.CONTEXTS.get(
            inside.strip().partition(".")[0],
            "only ${{ matrix.NAME }} and ${{ inputs.NAME }} exist, without operators or functions",
        )
        shown = describe(opening + inside + closing)
        raise BadValueError(f"{shown} is not an expression that rigci has; {remedy}", *place)


def fill(value: Any, values: Mapping[str, Mapping[str, str]]) -> Any:
    """A copy with the expressions replaced. What replaces them is never read again."""
    if isinstance(value, dict):
        return {key: fill(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, values) for item in value]
    if _OPENING not in value:
        return value
    # As on GitHub, a matrix key that only other combinations have is empty.
    return _EXPRESSION.sub(lambda found: values[found[1]].get(found[2], ""), value) or Blank()
