"""The values of expressions, with GitHub's coercions and its functions that need no context."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any

from rigci.flows.yamlfile import BadValueError, describe
from rigci.flows.yamltree import MAX_DEPTH

Value = Any
"""What JSON can hold."""

MAX_TEXT = 2**20
_DECIMAL = re.compile(r"(?a)[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?|Infinity)")
_BASED = re.compile(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}")
_PLACEHOLDER = re.compile(r"(?a)(\{\{|\}\}|\{\d{1,9}\}|[{}])")
_NO_TEXT = re.compile("[\0\ud800-\udfff]")


class Filtered(list[Value]):
    """What `.*` gives. A further index applies to each of its items."""


def is_plain(value: Value) -> bool:
    return not isinstance(value, list | dict)


def truthy(value: Value) -> bool:
    return not is_plain(value) or (bool(value) and value == value)


def number(value: Value) -> float:
    if not isinstance(value, str):
        return float(value or 0) if is_plain(value) else math.nan
    word = value.strip() or "0"
    if _BASED.fullmatch(word):
        return float(int(word, 0))
    return float(word) if _DECIMAL.fullmatch(word) else math.nan


def text(value: Value) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if not is_plain(value):
        return "Array" if isinstance(value, list) else "Object"
    if isinstance(value, bool) or not math.isfinite(value):
        return json.dumps(value)
    digits = f"{value or 0:.15g}"
    return f"{Decimal(digits):f}" if 1e-7 <= abs(value) < 1e21 else digits


def _folded(value: Value) -> str:
    """The dotless i has a capital of its own on GitHub."""
    return "\u0131".join(part.upper() for part in text(value).split("\u0131"))


def compare(operator: str, left: Value, right: Value) -> bool:
    """Texts are compared without case, lists and objects by identity, and the rest as numbers."""
    if isinstance(left, str) and isinstance(right, str):
        left, right = _folded(left), _folded(right)
    elif left is right and not is_plain(left):
        left = right = 0
    else:
        left, right = number(left), number(right)
    if operator == "!=":
        return bool(left != right)
    signs = {"<": left < right, ">": left > right, "=": left == right}
    return any(signs[sign] for sign in operator)


def index(value: Value, key: Value) -> Value:
    if isinstance(value, Filtered):
        return Filtered(found for item in value for found in _at(item, key))
    return next(_at(value, key), None)


def _at(value: Value, key: Value) -> Iterator[Value]:
    if isinstance(value, list) and 0 <= number(key) < len(value):
        yield value[int(number(key))]
    elif isinstance(value, dict) and is_plain(key):
        name = text(key)
        alike = (other for other in value if other.lower() == name.lower())
        if (found := name if name in value else next(alike, None)) is not None:
            yield value[found]


def star(value: Value) -> Filtered:
    holders = value if isinstance(value, Filtered) else [value]
    return Filtered(item for holder in holders for item in items(holder))


def items(value: Value) -> Iterable[Value]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _contains(whole: Value, part: Value) -> bool:
    if isinstance(whole, list):
        return any(compare("==", item, part) for item in whole)
    return is_plain(whole) and is_plain(part) and _folded(part) in _folded(whole)


def _starts_with(whole: Value, part: Value) -> bool:
    return is_plain(whole) and is_plain(part) and _folded(whole).startswith(_folded(part))


def _ends_with(whole: Value, part: Value) -> bool:
    return is_plain(whole) and is_plain(part) and _folded(whole).endswith(_folded(part))


def _format(pattern: Value, *values: Value) -> str:
    pieces = _PLACEHOLDER.split(text(pattern))
    for at, piece in enumerate(pieces):
        if at % 2 and piece in ("{{", "}}"):
            pieces[at] = piece[0]
        elif at % 2 and len(piece) > 1 and int(piece[1:-1]) < len(values):
            pieces[at] = text(values[int(piece[1:-1])])
        elif at % 2:
            raise BadValueError(
                f"format() has no value for {piece} in {describe(pattern)}; "
                "number the values from {0}, and double a brace that is text"
            )
    return _joined(pieces, "")


def _join(values: Value, separator: Value = ",") -> str:
    if isinstance(values, list):
        return _joined(list(map(text, values)), text(separator) if is_plain(separator) else ",")
    return text(values) if is_plain(values) else ""


def _joined(pieces: list[str], separator: str) -> str:
    if sum(map(len, pieces)) + len(separator) * (len(pieces) - 1) > MAX_TEXT:
        raise BadValueError(f"the result is too long; the limit is {MAX_TEXT:,} characters")
    return separator.join(pieces)


def _to_json(value: Value) -> str:
    return _joined([json.dumps(value, indent=2, ensure_ascii=False)], "")


def _json_number(digits: str) -> float:
    value = float(digits)
    if not math.isfinite(value):
        raise ValueError(f"{digits[:20]} is no number")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def _from_json(source: Value) -> Value:
    try:
        numbers: dict[str, Any] = dict.fromkeys(
            ("parse_int", "parse_float", "parse_constant"), _json_number
        )
        value = json.loads(text(source), **numbers)
        level = [value]
        for _ in range(MAX_DEPTH):
            keys = (key for one in level if isinstance(one, dict) for key in one)
            if any(isinstance(one, str) and _NO_TEXT.search(one) for one in (*level, *keys)):
                raise ValueError("it holds a NUL or half a character")
            level = [item for one in level for item in items(one)]
        if not level:
            return value
        why = "it is nested too deeply"
    except (ValueError, RecursionError) as error:
        why = str(error)
    raise BadValueError(f"fromJSON() was given {describe(text(source))}, which is not JSON: {why}")


def _case(*values: Value) -> Value:
    for test, value in zip(values[:-1:2], values[1::2], strict=True):
        if not isinstance(test, bool):
            raise BadValueError(f"case() needs true or false, and was given {describe(test)}")
        if test:
            return value
    return values[-1]


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "case": _case,
    "contains": _contains,
    "endsWith": _ends_with,
    "format": _format,
    "fromJSON": _from_json,
    "join": _join,
    "startsWith": _starts_with,
    "toJSON": _to_json,
}
