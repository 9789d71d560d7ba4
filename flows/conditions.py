"""Whether a job runs: what is known of its run, how its needs ended, and what its `if` says."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rigci.flows.expressions.context import Context, truth
from rigci.flows.expressions.syntax import Node, literal, lookup
from rigci.flows.expressions.values import Value
from rigci.flows.resolve import is_explicit
from rigci.flows.wire.spec import JobDefinition, Skip
from rigci.flows.wire.status import Reason


class Made(NamedTuple):
    """What one combination became: a job, or the jobs of a used flow."""

    key: str
    jobs: list[JobDefinition]
    outputs: Callable[[], Mapping[str, Any] | None]


class Ending(NamedTuple):
    result: str
    """`success`, `failure`, `cancelled` or `skipped`."""
    outputs: Mapping[str, str] | None = {}
    """None where they are not known."""
    hindered: bool = False
    """It did not succeed, and no condition is the cause."""

    @property
    def needless(self) -> bool:
        return self.result == "skipped" and not self.hindered


@dataclass(frozen=True, kw_only=True)
class Occasion:
    """What is known of a run. A job that depends on anything else stays pending."""

    run: Mapping[str, Value] = field(default_factory=dict)
    changed: Callable[[], Sequence[str] | None] | None = None
    """It gives None where there is nothing to compare with."""
    ended: Mapping[str, Ending] = field(default_factory=dict)
    forced: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Jobs that run whatever their condition, with their matrix values."""
    every: bool = False
    """No job is skipped, so that all can be checked and their rules read."""

    def ending(self, job: JobDefinition) -> Ending | None:
        if job.name in self.ended or not job.skip:
            return self.ended.get(job.name)
        result = "failure" if job.skip.reason is Reason.INVALID_FLOW else "skipped"
        return Ending(result, hindered=job.skip.reason is not Reason.CONDITION)

    def endings(self, made: Iterable[Made]) -> dict[str, Ending | None]:
        """By key, all its combinations together."""
        groups = defaultdict(list)
        for one in made:
            groups[one.key].append(one)
        return {key: self._together(group) for key, group in groups.items()}

    def _together(self, group: list[Made]) -> Ending | None:
        each = [self.ending(job) for one in group for job in one.jobs]
        if len(ends := [end for end in each if end]) < len(each):
            return None
        hindered, results = any(end.hindered for end in ends), {end.result for end in ends}
        order = ("failure", "cancelled", "skipped" if hindered else "success", "skipped")
        result = next((word for word in order if word in results), "skipped")
        outputs: dict[str, Any] = {}
        for own in (one.outputs() for one in group):
            if own is None:
                return Ending(result, None, hindered)
            outputs |= {name: value for name, value in own.items() if value or name not in outputs}
        return Ending(result, outputs, hindered)


def as_context(endings: Mapping[str, Ending | None]) -> Value:
    unknown = lookup("needs")
    return {
        key: {"result": end.result, "outputs": unknown if end.outputs is None else end.outputs}
        if end
        else unknown
        for key, end in endings.items()
    }


class Needs(NamedTuple):
    names: tuple[str, ...]
    groups: dict[str, Ending | None]
    """By key."""
    hindered: list[str]
    skipped: tuple[str, ...]
    absent: list[str]
    """The keys of which a condition skipped every job."""
    ended: bool
    pending: bool

    @classmethod
    def of(cls, occasion: Occasion, needed: Sequence[Made], *, any_wanted: bool) -> "Needs":
        jobs = {job.name: job for one in needed for job in one.jobs}
        ends = {name: end for name, job in jobs.items() if (end := occasion.ending(job))}
        groups = occasion.endings(needed)
        return cls(
            names=tuple(jobs),
            groups=groups,
            hindered=[name for name, end in ends.items() if end.hindered],
            skipped=tuple(name for name, end in ends.items() if end.needless),
            absent=[name for name, end in groups.items() if end and end.needless],
            ended=len(ends) == len(jobs) and bool(jobs or not any_wanted),
            pending=any(job.pending and name not in ends for name, job in jobs.items()),
        )

    def added_to(self, context: Context) -> Context:
        return context.knowing(needs=as_context(self.groups)) if self.ended else context

    def decide(
        self, written: Any, context: Context, ask: Callable[[Context, bool], Node], *, forced: bool
    ) -> tuple[Node, Skip | None]:
        """What is left of the `if`, and any skip. `ask` evaluates it, leniently if told to."""
        hindered, absent, explicit = self.hindered, self.absent, is_explicit(written)
        status = {"always": lambda: True, "cancelled": lambda: False}
        if self.ended:
            status["success"] = lambda: not (hindered or absent)
            status["failure"] = lambda: bool(hindered)
        if explicit or not (hindered or absent or forced):
            condition = ask(context.knowing(**status), False)
        else:
            condition = literal(forced and not hindered)
        if truth(condition) is not False:
            return condition, None
        if hindered:
            # Unless it would not have run anyway, it is work that a failure kept from running.
            passed = Ending("success", None)
            hoped = {
                key: passed if end and end.hindered else end for key, end in self.groups.items()
            }
            status |= {"success": lambda: not absent, "failure": lambda: False}
            hope = ask(context.knowing(needs=as_context(hoped), **status), True)
            if forced or truth(hope) is not False:
                message = f"it needs {', '.join(hindered)}, which did not pass"
                return condition, Skip(reason=Reason.NEEDS_FAILED, message=message)
        why = _why_skipped(written, [] if explicit else absent)
        return condition, None if forced else Skip(message=why)


def _why_skipped(condition: Any, absent: Sequence[str]) -> str:
    if absent:
        return f"it needs {', '.join(absent)}, which a condition skipped"
    words = " ".join(str(condition).split()).removeprefix("${{").removesuffix("}}").strip()
    return f"its condition is false: {words[:200]}{'…' * (len(words) > 200)}"
