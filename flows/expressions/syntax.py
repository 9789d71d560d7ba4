"""GitHub's grammar of expressions: from text to a tree, and back."""

import functools
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rigci.flows.expressions import OPENING, values
from rigci.flows.expressions.values import Value
from rigci.flows.yamlfile import BadValueError, describe, suggest

MAX_DEPTH = 50
STATUS_FUNCTIONS = ("always", "cancelled", "failure", "success")
_MANY = 100_000
_ARGUMENTS = {
    **dict.fromkeys(STATUS_FUNCTIONS, range(1)),
    **dict.fromkeys(("contains", "endsWith", "startsWith"), range(2, 3)),
    **dict.fromkeys(("changed", "format", "hashFiles"), range(1, _MANY)),
    **dict.fromkeys(("fromJSON", "toJSON"), range(1, 2)),
    "case": range(3, _MANY, 2),
    "join": range(1, 3),
}
_SPELLINGS = {name.lower(): name for name in _ARGUMENTS}
_WORDS = {"true": True, "false": False, "null": None, "NaN": math.nan, "Infinity": math.inf}
_LEVELS = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="))
_STRING = r"'(?:[^']|'')*+'"
_NAME = re.compile(r"[A-Za-z_][\w-]*")
_TOKEN = re.compile(
    rf"{_STRING}|{_NAME.pattern}|(?<![\w)\]*])(?:[-+]|\.?\d)[\w.+-]*|[=!<>]=|&&|\|\||\S"
)
INSIDE = re.compile(r"\$\{\{((?:[^'}]|'[^']*+'|\}(?!\}))*+)(\}\})?")


@dataclass(frozen=True, slots=True)
class Node:
    kind: str
    """`value`, `context`, `call`, `[]`, `.*` or an operator."""
    value: Value = None
    """A literal, or the name of a context or function."""
    parts: tuple["Node", ...] = ()

    @property
    def known(self) -> bool:
        return self.kind == "value"


def literal(value: Value) -> Node:
    return value if isinstance(value, Node) else Node("value", value)


def lookup(context: str, *keys: str) -> Node:
    node = Node("context", context)
    for key in keys:
        node = Node("[]", parts=(node, literal(key)))
    return node


def call(function: str, *arguments: Node) -> Node:
    return Node("call", function, arguments)


@functools.lru_cache(maxsize=4096)
def parse(source: str) -> Node:
    """An expression without `${{ }}` around it."""
    return _Parser(source).whole()


def parse_template(text: str) -> Node:
    """Text with any number of `${{ }}`. One that is nothing else keeps the type of its value."""
    pieces, parts, end = list[str](), list[Node](), 0
    for found in INSIDE.finditer(text):
        if not found[2]:
            raise BadValueError(f"{describe(text[found.start() :])} has no closing }}}}")
        pieces.append(f"{_doubled(text[end : found.start()])}{{{len(parts)}}}")
        parts.append(parse(found[1]))
        end = found.end()
    if not parts:
        return literal(text)
    if pieces == ["{0}"] and not text[end:]:
        return parts[0]
    return call("format", literal("".join(pieces) + _doubled(text[end:])), *parts)


def _doubled(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def parse_condition(text: str) -> Node:
    """The value of an `if`, where `${{ }}` is optional."""
    found = INSIDE.fullmatch(text.strip())
    if found and found[2]:
        return parse(found[1])
    if OPENING in re.sub(_STRING, "", text):
        raise BadValueError(
            "text beside ${{ }} would make this always true; write one expression, without ${{ }}"
        )
    return parse(text.lower() if text.lower() in ("true", "false") else text)


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source.strip()
        self._tokens = ["", *reversed(_TOKEN.findall(source))]

    def whole(self) -> Node:
        node = self._binary(0, 0)
        self._expect("")
        return node

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.pop() if self._tokens[-1] in wanted else None

    def _expect(self, wanted: str) -> None:
        if self._take(wanted) is None:
            raise self._error(wanted or "an operator")

    def _error(self, wanted: str) -> BadValueError:
        found = self._tokens[-1]
        hint = {'"': "; text goes in single quotes", "=": "; compare with =="}.get(found, "")
        shown = describe(found) if found else "its end"
        return BadValueError(f"in {describe(self._source)}, expected {wanted}, found {shown}{hint}")

    def _deeper(self, depth: int) -> int:
        if depth >= MAX_DEPTH:
            raise BadValueError(f"the expression is nested too deeply; the limit is {MAX_DEPTH}")
        return depth + 1

    def _binary(self, level: int, depth: int) -> Node:
        if level == len(_LEVELS):
            return self._unary(depth)
        parts = [self._binary(level + 1, depth)]
        while operator := self._take(*_LEVELS[level]):
            parts.append(self._binary(level + 1, depth))
            if operator not in ("&&", "||"):
                parts, depth = [Node(operator, parts=tuple(parts))], self._deeper(depth)
        return Node(_LEVELS[level][0], parts=tuple(parts)) if parts[1:] else parts[0]

    def _unary(self, depth: int) -> Node:
        if self._take("!"):
            return Node("!", parts=(self._unary(self._deeper(depth)),))
        node = self._atom(depth)
        while opening := self._take(".", "["):
            depth = self._deeper(depth)
            if self._take("*"):
                node = Node(".*", parts=(node,))
            elif opening == "[":
                node = Node("[]", parts=(node, self._binary(0, depth)))
            elif _NAME.fullmatch(self._tokens[-1]):
                node = Node("[]", parts=(node, literal(self._tokens.pop())))
            else:
                raise self._error("a name")
            if opening == "[":
                self._expect("]")
        return node

    def _atom(self, depth: int) -> Node:
        token = self._tokens[-1]
        if self._take("("):
            node = self._binary(0, self._deeper(depth))
            self._expect(")")
            return node
        if token in _WORDS:
            return literal(_WORDS[self._tokens.pop()])
        if token[1:] and token[0] == "'":
            return literal(self._tokens.pop()[1:-1].replace("''", "'"))
        if _NAME.fullmatch(token):
            self._tokens.pop()
            return self._call(token, depth) if self._take("(") else lookup(token.lower())
        if not token or math.isnan(number := values.number(token)):
            raise self._error("a value")
        self._tokens.pop()
        return literal(int(number) if number.is_integer() and abs(number) < 1e15 else number)

    def _call(self, written: str, depth: int) -> Node:
        if not (name := _SPELLINGS.get(written.lower())):
            remedy = suggest(written, _ARGUMENTS, "functions")
            raise BadValueError(f"there is no function {describe(written)}; {remedy}")
        arguments: list[Node] = []
        while not self._take(")"):
            if arguments and not self._take(","):
                raise self._error(", or )")
            arguments.append(self._binary(0, self._deeper(depth)))
        if len(arguments) not in (counts := _ARGUMENTS[name]):
            takes = " or ".join(map(str, counts[:2])) + " or more" * (len(counts) > 2)
            raise BadValueError(f"{name}() takes {takes} values, and is given {len(arguments)}")
        return call(name, *arguments)


def spell(node: Node) -> str:
    """Text that `parse` reads as the same expression."""
    if node.known:
        return _spell_value(node.value)
    if node.kind == "context":
        return str(node.value)
    if node.kind == "call":
        return f"{node.value}({', '.join(map(spell, node.parts))})"
    if node.kind == "[]":
        holder, key = _operand(node.parts[0], node), node.parts[1]
        is_name = key.known and isinstance(key.value, str) and _NAME.fullmatch(key.value)
        return f"{holder}.{key.value}" if is_name else f"{holder}[{spell(key)}]"
    parts = [_operand(part, node) for part in node.parts]
    return {"!": f"!{parts[0]}", ".*": f"{parts[0]}.*"}.get(node.kind, f" {node.kind} ".join(parts))


def _operand(node: Node, parent: Node) -> str:
    def binding(one: Node) -> int:
        return next((at for at, own in enumerate((*_LEVELS, ("!",))) if one.kind in own), 9)

    is_indexed = parent.kind in ("[]", ".*") and node.known
    loose = binding(node) < 9 and binding(node) <= binding(parent)
    return f"({spell(node)})" if loose or is_indexed else spell(node)


def _spell_value(value: Value) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if values.is_plain(value):
        return json.dumps(value)
    spelled = f"fromJSON({_spell_value(json.dumps(value))})"
    return f"{spelled}.*" if isinstance(value, values.Filtered) else spelled


class Use(NamedTuple):
    """A context with the keys that follow it, as far as they are spelled out, or a function."""

    name: str
    keys: tuple[str, ...] = ()


def uses(node: Node, keys: tuple[str, ...] = ()) -> Iterator[Use]:
    """All that an expression takes from outside itself."""
    if node.kind == "context":
        yield Use(node.value, keys)
    elif node.kind == "[]" and node.parts[1].known:
        yield from uses(node.parts[0], (values.text(node.parts[1].value), *keys))
    else:
        if node.kind == "call" and node.value not in values.FUNCTIONS:
            yield Use(node.value, tuple(values.text(p.value) for p in node.parts if p.known))
        for part in node.parts:
            yield from uses(part)


def asks_status(node: Node) -> bool:
    """A condition that does not is held back by an earlier failure."""
    return any(use.name in STATUS_FUNCTIONS for use in uses(node))
