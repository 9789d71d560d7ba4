"""What an expression may read at each place in a file, and the check that it reads no more."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from rigci.flows import patterns
from rigci.flows.expressions import find, variable_name
from rigci.flows.expressions.syntax import (
    STATUS_FUNCTIONS,
    Use,
    parse_condition,
    parse_template,
    uses,
)
from rigci.flows.schema import github
from rigci.flows.schema.step import COMMAND_KEYS
from rigci.flows.yamlfile import BadValueError, Mistake, Place, suggest

RUN_KEYS = (
    *("event", "branch", "base-branch", "tag", "pr", "fork", "labels", "commit"),
    *("flow", "ref", "base", "before"),
)
FIXED = frozenset({"inputs", "matrix"})
PLANNED = FIXED | {"run", "needs", "changed"}
LATE = frozenset({"steps", "env", "job", "runner", "hashFiles", *STATUS_FUNCTIONS})
"""What only the worker knows, between a job's steps."""
_VALUES = PLANNED | LATE.difference(STATUS_FUNCTIONS)
_NOTHING = frozenset[str]()

Readable = Mapping[str, frozenset[str]]
"""What the expressions under each key may read. Under any other key that is `PLANNED`."""

FLOW: Readable = {
    "concurrency": frozenset({"inputs", "run"}),
    "env": (PLANNED | {"env", "runner"}) - {"needs"},
    "outputs": frozenset({"inputs", "run", "jobs"}),
}
JOB: Readable = {
    **dict.fromkeys(("name", "needs", "secrets"), FIXED),
    **dict.fromkeys(("uses", "only"), _NOTHING),
    "if": PLANNED.union(STATUS_FUNCTIONS),
    "matrix": PLANNED - {"matrix"},
    "outputs": _VALUES,
    "env": PLANNED | {"env", "runner"},
    "cache": PLANNED | {"env", "runner", "hashFiles"},
}
STEP: Readable = {
    **dict.fromkeys(("env", "with", "working-directory", "name"), _VALUES),
    **dict.fromkeys(("uses", "id"), _NOTHING),
    "if": PLANNED | LATE,
}

Names = Collection[str] | None
"""None where they are not known before the run."""


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The names that exist around a value."""

    inputs: Collection[str]
    matrix: Names = ()
    spelled: Collection[str] = ()
    """The matrix keys whose values the file itself spells out."""
    needs: Mapping[str, Names] | None = field(default_factory=dict)
    """The outputs of each job."""
    steps: Mapping[str, Names] = field(default_factory=dict)
    seen: set[Use]
    """Collects what is read. Where all of a job's facts are, its outputs count as read."""

    def check(self, section: Mapping[str, Any], rules: Readable, at: Place) -> Iterator[Mistake]:
        for key, value in section.items():
            is_condition = key == "if" and isinstance(value, str) and bool(value)
            for place, text in [((*at, key), value)] if is_condition else find(value, (*at, key)):
                words = text.lower()
                reads_outputs = "outputs" in words or "tojson" in words
                try:
                    for use in uses((parse_condition if is_condition else parse_template)(text)):
                        self._note(use, reads_outputs=reads_outputs)
                        typed = key == "console" and place[-1] == "send"
                        if rules is STEP and (typed or key in COMMAND_KEYS):
                            self._check_in_command(use, typed=typed)
                        self._check(use, rules.get(key, PLANNED), key)
                except BadValueError as error:
                    yield Mistake(place, str(error))

    def _note(self, use: Use, *, reads_outputs: bool) -> None:
        self.seen.add(Use(use.name))
        if use.name == "needs" and use.keys:
            self.seen.add(Use("needs", (use.keys[0].lower(),)))
        if use.name in ("needs", "jobs") and reads_outputs:
            job, part, *_ = (*map(str.lower, use.keys), "", "")
            if part != "result":
                self.seen.add(Use("outputs", (job,)))

    def _check_in_command(self, use: Use, *, typed: bool) -> None:
        name = use.keys[0] if use.keys else ""
        if use.name == "matrix" and name.lower() in map(str.lower, self.spelled):
            return
        self._check(use, PLANNED | LATE, "")
        remedy = "set a variable to it in the step's `env`, and use that"
        if typed:
            remedy = "set a variable to the line in the step's `env`, and name that in `send-env`"
        elif use.name in FIXED and len(use.keys) == 1:
            remedy = f'write "${variable_name(use.name, name)}" instead'
        raise BadValueError(f"{_shown(use)} would run as code in this command; {remedy}")

    def _check(self, use: Use, readable: Collection[str], key: str) -> None:
        name, keys = use
        if name not in PLANNED | LATE | {"jobs"}:
            remedy = github.CONTEXTS.get(name) or suggest(name, sorted(_CONTEXTS), "contexts")
            raise BadValueError(f"there is no context {name!r}; {remedy}")
        if name not in readable:
            able = ", ".join(sorted(_CONTEXTS.intersection(readable)))
            rule = f"which can read {able}" if able else "which holds no expressions"
            raise BadValueError(f"{_shown(use)} cannot stand in `{key}`, {rule}")
        if name == "changed":
            for pattern in keys:
                patterns.check(pattern)
                if pattern.removeprefix("!").startswith(("/", "./")):
                    raise BadValueError(f"write {pattern!r} from the root, without the / or ./")
        elif name in ("needs", "jobs"):
            what = "jobs under its `needs`" if name == "needs" else "jobs"
            _check_results(use, self.needs, what, ("outputs", "result"))
        elif name == "steps":
            parts = ("outputs", "outcome", "conclusion")
            _check_results(use, self.steps, "ids of earlier steps", parts)
        elif name == "matrix":
            _require(use, 0, self.matrix, "matrix keys")
        elif name == "inputs":
            _require(use, 0, self.inputs, "inputs")
        else:
            _require(use, 0, _KEYS.get(name), f"keys of `{name}`")


_CONTEXTS = frozenset({*FIXED, "run", "needs", "steps", "env", "job", "jobs", "runner"})
_KEYS = {"run": RUN_KEYS, "job": ("status",), "runner": ("os", "arch", "temp")}


def _shown(use: Use) -> str:
    return ".".join((use.name, *use.keys))[:200] if use.name in _CONTEXTS else f"{use.name}()"


def _check_results(
    use: Use, outputs: Mapping[str, Names] | None, what: str, parts: Collection[str]
) -> None:
    owner = _require(use, 0, outputs, what)
    if _require(use, 1, parts, "keys there") == "outputs" and outputs and owner:
        hint = "; one that a script writes must be listed under the job's `outputs`"
        _require(use, 2, outputs[owner], "outputs", hint * (use.name != "steps"))


def _require(use: Use, at: int, names: Names, what: str, hint: str = "") -> str | None:
    """The key at that position, as it was declared."""
    if names is None or at >= len(use.keys):
        return None
    for name in names:
        if name.lower() == use.keys[at].lower():
            return name
    shown, remedy = _shown(Use(use.name, use.keys[: at + 1])), suggest(use.keys[at], names, what)
    raise BadValueError(f"{shown} is not declared; {remedy}{hint * (remedy[-1] != '?')}")
