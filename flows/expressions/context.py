"""Evaluating expressions, as far as what is known allows.

A flow's values become known in stages: when a run is planned, when a job's needs have ended, and
between its steps. Each stage puts in what it knows, and hands the rest on as a smaller expression.

    Context({"matrix": {"soc": "A"}}).fill("cc-${{ matrix.soc }}-${{ hashFiles('*.txt') }}")
    Context({"hashFiles": lambda *globs: "1f"}).text(what_that_gave)        # cc-A-1f
"""

from collections.abc import Mapping

from rigci.flows.expressions import OPENING, values
from rigci.flows.expressions.syntax import Node, literal, parse_template, spell, uses
from rigci.flows.expressions.values import Value
from rigci.flows.yamlfile import BadValueError

_MAX_WORK = 64 * 2**20


class TooMuchWorkError(BadValueError):
    """Every later expression would fail too."""


class Context:
    def __init__(self, known: Mapping[str, Value]) -> None:
        """`known` has contexts and functions by name. In a context, a `Node` stands for a value."""
        self.known = known
        self._work = [0]

    def knowing(self, **more: Value) -> "Context":
        other = Context({**self.known, **more})
        other._work = self._work
        return other

    def reduce(self, node: Node) -> Node:
        """A value, or else an expression of only what is not known."""
        reduced = self._reduce(node)
        return reduced if self._is_whole(reduced.value) else node

    def value(self, node: Node) -> Value:
        if not (reduced := self.reduce(node)).known:
            raise BadValueError(f"`{next(uses(reduced)).name}` is not known here")
        return reduced.value

    def text(self, template: str) -> str:
        """Text with every `${{ }}` replaced. What replaces one is never read again."""
        return values.text(self.value(parse_template(template)))

    def fill(self, template: str) -> str:
        """The same, but as a template again, for a later stage to finish."""
        return as_template(self.reduce(parse_template(template)))

    def _reduce(self, node: Node) -> Node:
        self._spend(32)
        if node.kind == "context":
            return literal(self.known.get(node.value, node))
        if node.kind in ("&&", "||"):
            return self._logical(node)
        if node.known:
            return node
        parts = tuple(map(self._reduce, node.parts))
        given = [part.value for part in parts]
        function = values.FUNCTIONS.get(node.value) or self.known.get(node.value)
        # One known part of a context can be picked while others are not known.
        picks = node.kind in ("[]", ".*") and not (
            isinstance(given[0], values.Filtered) and any(isinstance(x, Node) for x in given[0])
        )
        whole = [(picks and not at) or self._is_whole(one) for at, one in enumerate(given)]
        if not all(whole) or not all(p.known for p in parts) or (node.value and not function):
            pairs = zip(parts, node.parts, strict=True)
            rest = tuple(part if self._is_whole(part.value) else own for part, own in pairs)
            return Node(node.kind, node.value, rest)
        if node.kind == "[]":
            return literal(values.index(*given))
        if function:
            result = function(*given)
            self._spend(sum(len(one) for one in (*given, result) if isinstance(one, str)))
            return literal(result)
        if node.kind == ".*":
            return literal(values.star(*given))
        if node.kind == "!":
            return literal(not values.truthy(*given))
        return literal(values.compare(node.kind, *given))

    def _logical(self, node: Node) -> Node:
        kept = []
        for at, part in enumerate(node.parts, 1):
            part = self.reduce(part)
            decides = part.known and values.truthy(part.value) == (node.kind == "||")
            if decides or not part.known or at == len(node.parts):
                kept.append(part)
            if decides:
                break
        return Node(node.kind, parts=tuple(kept)) if kept[1:] else kept[0]

    def _is_whole(self, value: Value) -> bool:
        self._spend(16)
        return not isinstance(value, Node) and all(map(self._is_whole, values.items(value)))

    def _spend(self, amount: int) -> None:
        self._work[0] += amount
        if self._work[0] > _MAX_WORK:
            raise TooMuchWorkError(
                "the flow's expressions are too much work; use fewer or smaller ones"
            )


def as_template(node: Node) -> str:
    if node.known and OPENING not in (text := values.text(node.value)):
        return text
    return f"{OPENING} {spell(node)} }}}}"


def truth(node: Node) -> bool | None:
    """Of a reduced expression; None if that depends on what is not known."""
    if node.known:
        return values.truthy(node.value)
    found = {truth(part) for part in node.parts} if node.kind in ("&&", "||", "!") else {None}
    if (deciding := node.kind == "||") in found and node.kind != "!":
        return deciding
    return None if None in found else found.pop() != (node.kind == "!")
