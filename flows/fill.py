"""Filling in the expressions of a file's section and checking the result, with every error."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from rigci.flows.errors import InputError
from rigci.flows.expressions import OPENING, values
from rigci.flows.expressions.context import Context, TooMuchWorkError
from rigci.flows.expressions.scope import LATE
from rigci.flows.expressions.syntax import (
    Node,
    literal,
    lookup,
    parse_condition,
    parse_template,
    uses,
)
from rigci.flows.yamlfile import BadValueError, Document, FileError, M, Mistake, Place
from rigci.flows.yamltree import Blank

UNKNOWN = "…"
"""Stands in for a value that is not known yet. No job that holds one is run."""

_MAX_ROUNDS = 50
_MAX_KEPT = 2000
_RULES = {"unstable", "flaky", "metrics", "allow-empty", "exhaustive", "continue-on-error"}
_NOT_FROM_OUTPUTS = _RULES | {"secrets"}


@dataclass
class Mistakes:
    """Those of a flow and of the files that it uses."""

    found: list[tuple[Document, Mistake]] = field(default_factory=list)
    size: int = 0
    jobs: int = 0
    """How much has been planned, which has limits."""

    def add(self, document: Document, mistakes: Iterable[Mistake]) -> None:
        self.found += [(document, mistake) for mistake in mistakes]
        if len(self.found) > _MAX_KEPT:
            # Each combination of a matrix repeats those of its job.
            self.found[:] = {
                (one.source, m.place): (one, m) for one, m in self.found[::-1]
            }.values()
            self.found.reverse()
            if len(self.found) > _MAX_KEPT // 2:
                raise InputError(self.take())

    def take(self, since: int = 0) -> str:
        """Remove the later ones, and put them in words."""
        taken, self.found[since:] = self.found[since:], []
        documents = {document.source: document for document, _ in taken}
        return "\n".join(
            str(document.errors(dict.fromkeys(m for d, m in taken if d.source == source)))
            for source, document in documents.items()
        )

    def check(self) -> None:
        if self.found:
            raise InputError(self.take())


def salvage(
    document: Document, model: type[M], data: Any, at: Place = ()
) -> tuple[M | None, list[Mistake]]:
    """One error hides others, so the faulty keys are left out and the rest is checked again."""
    mistakes: list[Mistake] = []
    around: set[Place] = set()
    for _ in range(_MAX_ROUNDS):
        try:
            return document.validate(model, data, at), mistakes
        except FileError as error:
            found = error.problems[:_MAX_ROUNDS]
        # What is missing now, or faulty as a whole, may be so only for what was left out.
        mistakes += [one for one in found if one.place not in around]
        before = data
        for place, _ in found:
            data, gone = _without(data, place[len(at) :])
            around |= {(*at, *gone[:length]) for length in range(len(gone) + 1)}
        if data == before:
            break
    return None, mistakes


def _without(data: Any, place: Place) -> tuple[Any, Place]:
    """A copy that lacks the last key on the way to `place`, and the place of that key."""
    if place and isinstance(data, dict) and place[0] in data:
        inner, gone = _without(data[place[0]], place[1:])
        others = {key: value for key, value in data.items() if key != place[0]}
        return {**data, place[0]: inner} if gone else others, (place[0], *gone)
    if place and isinstance(data, list) and place[0] in range(len(data)):
        inner, gone = _without(data[at := int(place[0])], place[1:])
        return [*data[:at], inner, *data[at + 1 :]], gone and (at, *gone)
    return data, ()


class Filler:
    def __init__(
        self, document: Document, context: Context, mistakes: Mistakes, *, lenient: bool = False
    ) -> None:
        """`lenient` is for what will not run: there an expression may give anything."""
        self.document, self.context, self.mistakes = document, context, mistakes
        self.lenient = lenient
        self.unknown: set[str] = set()
        """What its expressions read that must be known before the job can run."""
        self.late: dict[Place, Node] = {}
        """What is left of those that could not be finished."""
        self._doubtful: list[Place] = []

    def report(self, place: Place, message: str) -> None:
        self.mistakes.add(self.document, [Mistake(place, message)])

    def reduce(
        self, text: str, place: Place, parse: Callable[[str], Node] = parse_template
    ) -> Node:
        try:
            node = self.context.reduce(parse(text))
        except TooMuchWorkError as error:
            raise self.document.error(place, str(error)) from None
        except BadValueError as error:
            if not self.lenient:
                self.report(place, str(error))
            node = lookup("run")
        self.unknown |= {use.name for use in uses(node)} - LATE
        return node

    def condition(self, text: Any, place: Place) -> Node:
        is_given = isinstance(text, str) and not isinstance(text, Blank)
        return self.reduce(text, place, parse_condition) if is_given else literal(True)

    def section(self, body: dict[str, Any], at: Place, late: Iterable[str] = ()) -> dict[str, Any]:
        """A copy with the expressions replaced. The worker may finish those under `late` keys."""
        return {key: self.fill(item, (*at, key), key, key in late) for key, item in body.items()}

    def fill(self, value: Any, place: Place, key: str = "", late: bool = False) -> Any:
        if isinstance(value, dict):
            return {name: self.fill(one, (*place, name), key, late) for name, one in value.items()}
        if isinstance(value, list):
            return [self.fill(one, (*place, at), key, late) for at, one in enumerate(value)]
        if OPENING not in value:
            return value
        node = self.reduce(value, place)
        if self.lenient or not node.known:
            self._doubtful.append(place)
        if node.known:
            return self._as_written(node.value, place, key)
        self.late[place] = node
        names = {use.name for use in uses(node)}
        if not late and names & LATE:
            self.report(
                place,
                "this value is known only while the job runs, "
                "so it can stand only in a step's `if`, `env` or `working-directory`",
            )
        elif key in _NOT_FROM_OUTPUTS and "needs" in names:
            self.report(place, f"`{key}` cannot come from a job's result, which a change decides")
        return UNKNOWN

    def _as_written(self, value: Any, place: Place, key: str) -> Any:
        self.mistakes.size += len(str(value))
        if key == "matrix":
            return value
        if values.is_plain(value):
            return values.text(value) or Blank()
        if isinstance(value, list) and all(map(values.is_plain, value)):
            return list(map(values.text, value))
        self.report(place, "this gives keys and values; name one of them, or use toJSON()")
        return UNKNOWN

    def check(self, model: type[M], data: Any, at: Place) -> M | None:
        """As much of the filled section as is valid."""
        checked, mistakes = salvage(self.document, model, data, at)
        for place, message in mistakes:
            of_a_value = "unknown key" not in message
            if of_a_value and any(place[: len(one)] == one for one in self._doubtful):
                continue
            written = self.document.find(place)[2]
            if of_a_value and isinstance(written, str) and OPENING in written:
                message += f" (the value comes from {written[:100]!r})"
            self.report(place, message)
        return checked
