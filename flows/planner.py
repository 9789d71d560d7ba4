"""Which jobs a flow has on one occasion: its conditions, outputs and used flows.

A job that reads the results of others is `pending` until they are known. The same flow is then
planned again, with those results.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

from rigci.flows import matrix, patterns
from rigci.flows.conditions import Ending, Made, Needs, Occasion, as_context
from rigci.flows.expressions import values
from rigci.flows.expressions.context import Context, truth
from rigci.flows.expressions.scope import RUN_KEYS
from rigci.flows.expressions.syntax import Node, lookup, spell
from rigci.flows.expressions.values import Value
from rigci.flows.fill import Filler, Mistakes
from rigci.flows.flow import Flow, JobTemplate
from rigci.flows.layout import Layout
from rigci.flows.matrix import Combination
from rigci.flows.resolve import (
    groups_of,
    input_variables,
    inputs_of,
    is_explicit,
    read_job,
    resolve,
)
from rigci.flows.schema.sharing import Grouped
from rigci.flows.wire.spec import Group, JobDefinition, Skip, Take
from rigci.flows.wire.status import Event, Reason
from rigci.flows.wire.steps import NEVER

_MAX_CONDITION = 21_000
_MAX_REPEATS = 8
_SIZE_OF_A_USE = 1000


class _Verdict(NamedTuple):
    needs: tuple[str, ...] = ()
    despite: tuple[str, ...] = ()
    takes: tuple[Take, ...] = ()
    skip: Skip | None = None
    pending: str = ""
    unexpanded: bool = False


@dataclass(frozen=True)
class _Caller:
    """What the jobs of a used flow take from the job that uses it."""

    name: str = ""
    key: str = ""
    verdict: _Verdict = _Verdict()  # noqa: RUF009 - a tuple
    secrets: Collection[str] | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    callers: Mapping[str, dict[str, str]] = field(default_factory=dict)
    groups: tuple[Group, ...] = ()


class Planner:
    def __init__(self, event: Event, occasion: Occasion, mistakes: Mistakes) -> None:
        self.event, self.occasion, self.mistakes = event, occasion, mistakes
        self.meanings: dict[str, list[str]] = defaultdict(list)
        """The jobs that each name stands for."""
        self.taken: set[str] = set()
        run = {key: lookup("run", key) for key in RUN_KEYS} | {"event": event.value, **occasion.run}
        changed = {"changed": cache(self._changed)} if occasion.changed else {}
        self.context = Context({"run": run, **changed})

    def jobs(self, flow: Flow, inputs: Mapping[str, Value]) -> list[JobDefinition]:
        """Each after the ones that it needs, and otherwise as declared."""
        self.context = self.context.knowing(run={**self.context.known["run"], "flow": flow.name})
        made = _Flow(self, flow, inputs, _Caller()).make()
        return [job for one in made for job in one.jobs]

    def _changed(self, *globs: Value) -> bool:
        files = self.occasion.changed and self.occasion.changed()
        wanted = [patterns.check(values.text(glob)) for glob in globs]
        return files is None or any(patterns.matches(wanted, file) for file in files)


class _Flow:
    """The run's own flow, or one use of another."""

    def __init__(
        self, planner: Planner, flow: Flow, inputs: Mapping[str, Value], caller: _Caller
    ) -> None:
        self._planner, self._flow, self._caller = planner, flow, caller
        self._mistakes, self._occasion = planner.mistakes, planner.occasion
        self._context = planner.context.knowing(inputs=inputs)
        skipped = caller.verdict.skip is not None
        self._layout = Layout(flow, planner.event, self._context, self._mistakes, lenient=skipped)
        self._made: dict[str, list[Made]] = defaultdict(list)
        """By each name that `needs` may use."""
        self._faulty: Counter[str] = Counter()
        """How many combinations of each job had errors. The rest would mostly repeat them."""
        self._known_needs: dict[tuple[object, ...], Needs] = {}
        self._groups = caller.groups
        if written := flow.document.root.get("concurrency"):
            filler = self._filler(self._context)
            own = filler.check(Grouped, filler.section({"concurrency": written}, ()), ())
            self._groups += groups_of(own.concurrency if own else None, caller.name)

    def _filler(self, context: Context, *, lenient: bool = False) -> Filler:
        lenient = lenient or self._caller.verdict.skip is not None
        return Filler(self._flow.document, context, self._mistakes, lenient=lenient)

    def make(self) -> list[Made]:
        slots = self._layout.slots(self._planner.event)
        made = []
        for name in self._layout.order(slots):
            template, combination = slots[name]
            if combination:
                made.append(self._make(template, combination))
            else:
                made += self._make_open(template)
        return made

    def outputs(self, made: list[Made]) -> dict[str, Any]:
        filler = self._filler(self._context.knowing(jobs=as_context(self._occasion.endings(made))))
        nodes = {k: filler.reduce(text, ("outputs", k)) for k, text in self._flow.outputs.items()}
        return {k: values.text(n.value) if n.known else lookup("needs") for k, n in nodes.items()}

    def _takes(self, template: JobTemplate, combination: Combination | None) -> list[Take]:
        takes = [
            Take(
                jobs=tuple(job.name for one in self._made.get(entry.job, ()) for job in one.jobs),
                **entry.model_dump(exclude={"job"}),
            )
            for entry in self._layout.entries(template, combination)
        ]
        return takes if any(take != Take(jobs=take.jobs) for take in takes) else []

    def _make_open(self, template: JobTemplate) -> list[Made]:
        key, before = template.key, len(self._mistakes.found)
        name = self._caller.name + key
        forced = self._occasion.forced
        ran = [
            matrix.from_variables(other.removeprefix(self._caller.name), forced[other])
            for other in forced
            if other.startswith(f"{name} (") and " / " not in other.removeprefix(name)
        ]
        verdict, context = self._decide(template, None, forced=bool(ran))
        filler = self._filler(context, lenient=verdict.skip is not None)
        found = self._layout.combinations(template, filler, self._planner.event)
        written, fork = template.body.get("matrix"), bool(self._occasion.run.get("fork"))
        ran = [one for one in ran if matrix.may_borrow(written, one, from_a_fork=fork)]
        if ran and not (found or verdict.skip or (filler.unknown and not self._mistakes.found)):
            # A script that reads the diff finds nothing to do on the base.
            found, self._mistakes.found[before:] = ran, []
        if found and not verdict.skip:
            self._layout.limit(template, len(found), len(found) * template.size)
            return [self._make(template, combination) for combination in found]
        if found == [] and not verdict.skip:
            verdict = verdict._replace(skip=Skip(message="its matrix is empty"))
        verdict = verdict._replace(pending=verdict.pending or "true", unexpanded=True)
        context = context.knowing(matrix=lookup("needs" if "needs" in filler.unknown else "run"))
        return [self._finish(template, Combination(key, key, {}), verdict, context, before)]

    def _make(self, template: JobTemplate, combination: Combination) -> Made:
        before, name = len(self._mistakes.found), self._name(template, combination)
        verdict, context = self._decide(template, combination, forced=name in self._occasion.forced)
        return self._finish(template, combination, verdict, context, before)

    def _name(self, template: JobTemplate, combination: Combination) -> str:
        """As on GitHub, a `name` that does not show the matrix gets the values added."""
        written, name = template.body.get("name"), combination.name
        if isinstance(written, str) and written:
            context = self._context.knowing(matrix=combination.values or lookup("run"))
            node = Filler(self._flow.document, context, Mistakes()).reduce(written, ())
            if node.known and (own := values.text(node.value)):
                name = own + ("" if "matrix." in written else name.removeprefix(template.key))
        return self._caller.name + name

    def _decide(
        self, template: JobTemplate, combination: Combination | None, *, forced: bool
    ) -> tuple[_Verdict, Context]:
        outer, written = self._caller.verdict, template.body.get("if")
        needs = self._needs(template, combination)
        context = self._context.knowing(**({"matrix": combination.values} if combination else {}))
        context = needs.added_to(context)
        at, explicit = ("jobs", template.key, "if"), is_explicit(written)

        def ask(context: Context, lenient: bool) -> Node:
            return self._filler(context, lenient=lenient).condition(written, at)

        condition, skip = needs.decide(written, context, ask, forced=forced)
        undecided = truth(condition) is None
        pending = (
            spell(condition)[:_MAX_CONDITION] if needs.pending or undecided or outer.pending else ""
        )
        return _Verdict(
            needs=outer.needs + needs.names,
            despite=outer.despite + (needs.names if explicit else needs.skipped),
            takes=(*outer.takes, *self._takes(template, combination)),
            skip=outer.skip or skip,
            pending=pending,
            unexpanded=outer.unexpanded,
        ), context

    def _needs(self, template: JobTemplate, combination: Combination | None) -> Needs:
        """The combinations of a matrix mostly share theirs."""
        key = (template.key, *self._layout.wanted(template, combination))
        if key not in self._known_needs:
            needed = self._needed(template, combination)
            self._known_needs[key] = Needs.of(self._occasion, needed, any_wanted=bool(key[1:]))
        return self._known_needs[key]

    def _needed(self, template: JobTemplate, combination: Combination | None) -> list[Made]:
        found: dict[int, Made] = {}
        for name in self._layout.wanted(template, combination):
            whole = self._made.get(name.partition(" (")[0], [])
            unexpanded = [one for one in whole if any(job.unexpanded for job in one.jobs)]
            if not (named := self._made.get(name) or unexpanded) and whole:
                at = ("jobs", template.key, "needs")
                self._filler(self._context).report(at, self._layout.why_not(name, self._made))
            found |= {id(one): one for one in named}
        return list(found.values())

    def _finish(
        self,
        template: JobTemplate,
        combination: Combination,
        verdict: _Verdict,
        context: Context,
        before: int,
    ) -> Made:
        planner, name = self._planner, self._name(template, combination)
        filler = self._filler(context, lenient=verdict.skip is not None)
        if name in planner.taken:
            filler.report(("jobs", template.key, "name"), f"two jobs are named {name!r}")
        planner.taken.add(name)
        if isinstance(used := self._flow.used.get(str(template.body.get("uses"))), Flow):
            made = self._use(used, template, combination, name, verdict, filler, before)
        else:
            job = self._job(template, combination, name, verdict, filler, before)
            made = Made(
                template.key, [job], lambda: (self._occasion.ending(job) or Ending("")).outputs
            )
        for alias in {template.key, combination.name, combination.long_name}:
            self._made[alias].append(made)
        own = {self._caller.name + one for one in (combination.name, combination.long_name)}
        for alias in {
            *own,
            name,
            self._caller.key + template.key,
            self._caller.name + template.key,
        }:
            planner.meanings[alias] += [job.name for job in made.jobs]
        return made

    def _late_skip(self, verdict: _Verdict, before: int) -> _Verdict:
        """Once a run is under way, an error ends only the jobs that have it."""
        if self._occasion.ended and (message := self._mistakes.take(before)):
            skip = verdict.skip or Skip(reason=Reason.INVALID_FLOW, message=message)
            return verdict._replace(skip=skip)
        return verdict

    def _use(
        self,
        used: Flow,
        template: JobTemplate,
        combination: Combination,
        name: str,
        verdict: _Verdict,
        filler: Filler,
        before: int,
    ) -> Made:
        job, caller = read_job(template, filler), self._caller
        given = job.given if job else {}
        inputs = inputs_of(used, given, filler, ("jobs", template.key, "with"))
        if filler.unknown:
            verdict = verdict._replace(pending=verdict.pending or "true")
        inner = replace(
            caller,
            name=f"{name} / ",
            key=f"{caller.key}{template.key} / ",
            verdict=self._late_skip(verdict, before),
            secrets=self._passed(job.secrets if job else ()),
            env=input_variables(used, given),
            callers={**caller.callers, name: combination.variables},
            groups=self._groups + groups_of(job.concurrency if job else None, f"{name} / "),
        )
        self._layout.limit(template, 1, _SIZE_OF_A_USE)
        flow = _Flow(self._planner, used, inputs, inner)
        made = flow.make()
        jobs = [job for one in made for job in one.jobs]
        return Made(template.key, jobs, cache(partial(flow.outputs, made)))

    def _passed(self, secrets: Sequence[str]) -> tuple[str, ...]:
        passed = self._caller.secrets
        return tuple(name for name in secrets if passed is None or name in passed)

    def _job(
        self,
        template: JobTemplate,
        combination: Combination,
        name: str,
        verdict: _Verdict,
        filler: Filler,
        before: int,
    ) -> JobDefinition:
        self._mistakes.jobs += 1
        self._layout.limit(template, 0, 0)
        key, every = self._caller.key + template.key, self._occasion.every
        job = bare = JobDefinition(name=name, key=key, steps=())
        if (every and self._faulty[key] < _MAX_REPEATS) or not (every or verdict.skip):
            job = resolve(self._flow, template, filler)
            self._faulty[key] += len(self._mistakes.found) > before and not self._occasion.ended
        verdict = self._late_skip(verdict, before)
        if job.steps and all(step.condition == NEVER for step in job.steps) and not verdict.skip:
            verdict = verdict._replace(skip=Skip(message="the condition of every step is false"))
        skip = None if every else verdict.skip
        job = bare if skip else job
        own = [group.model_copy(update={"span": name}) for group in job.groups]
        pending = "" if skip else verdict.pending or "true" * bool(filler.unknown)
        return job.model_copy(
            update={
                "name": name,
                "key": key,
                "matrix": combination.variables,
                "callers": dict(self._caller.callers),
                **verdict._asdict(),
                "skip": skip,
                "groups": (*self._groups, *own),
                "pending": pending,
                "reuse": job.reuse and not pending,
                "secrets": self._passed(job.secrets),
                "env": {**self._caller.env, **job.env},
            }
        )
