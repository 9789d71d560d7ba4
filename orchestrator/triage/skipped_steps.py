"""Whether the target's flow would skip the steps that a pull request's job skipped.

Mostly that can be read off the two flows. Where the change may have reached what a condition reads,
the target's job is run as far as that condition.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from rigci.flows.expressions.context import Context, as_template, truth
from rigci.flows.expressions.syntax import Use, lookup, parse, parse_template, uses
from rigci.flows.strictness import work_of
from rigci.flows.wire.spec import JobDefinition
from rigci.flows.wire.steps import StepDefinition, StepKind
from rigci.orchestrator.files.mirrors import Mirror
from rigci.orchestrator.triage.results import step_names

_ALL_IS_WELL = Context(
    {
        **dict.fromkeys(("success", "always"), lambda: True),
        **dict.fromkeys(("failure", "cancelled"), lambda: False),
        "job": {"status": "success"},
    }
)
_SCRIPTS = ("", ".sh", ".bash", ".py", ".ps1", ".mk")
_MOST_SCRIPTS = 30


class Doubt(NamedTuple):
    """A step of the target's job, which the pull request's job skipped."""

    name: str
    at: int
    after: int | None
    """How many steps must run before its condition can be asked. None if it plainly holds."""


class Scripts:
    """The scripts of one commit."""

    def __init__(self, mirror: Mirror, commit: str) -> None:
        self._mirror, self._commit = mirror, commit
        self._words_in = cache(self._read)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._mirror.files(self._commit):
            if PurePosixPath(path).suffix in _SCRIPTS:
                found[_called(path)].append(path)
        return found

    def _read(self, path: str) -> set[str]:
        return _words((self._mirror.read(self._commit, path) or b"").decode(errors="replace"))

    def words(self, step: StepDefinition) -> set[str]:
        """Its own, and those of the nearest scripts that it names or that they name."""
        own = (step.command, step.variable, step.working_directory or "", *step.env.values())
        found = _words(" ".join(own))
        paths = self._named(found)
        for path in (path for at, path in enumerate(paths) if at < _MOST_SCRIPTS):
            paths += self._named(self._words_in(path) - found)
            found |= self._words_in(path)
        return found

    def _named(self, words: set[str]) -> list[str]:
        return [path for word in sorted(words) for path in self._by_name.get(word, ())]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w-]+", text.lower()))


def _called(path: str) -> str:
    """As a command or an import names it: `plan` for tools/plan.py, and `make` for a Makefile."""
    return PurePosixPath(path).name.lower().lstrip(".").partition(".")[0].removesuffix("file")


class Change:
    def __init__(self, mirror: Mirror, target: str, tested: str, paths: Sequence[str]) -> None:
        self._theirs, self._ours = Scripts(mirror, target), Scripts(mirror, tested)
        self._words = _words(" ".join(paths))
        self._names = _words(" ".join(str(PurePosixPath(path).with_suffix("")) for path in paths))
        self._names.update(map(_called, paths))

    def doubts(
        self, own: JobDefinition, passed_over: Collection[str], theirs: JobDefinition
    ) -> Iterator[Doubt]:
        """The target's own condition may skip a step, if the change leaves its grounds alone."""
        ours = dict(zip(step_names(own), own.steps, strict=True))
        unfailed = [_having(theirs, outcome) for outcome in ("success", "skipped")]
        for at, (name, step) in enumerate(zip(step_names(theirs), theirs.steps, strict=True)):
            same_work = (n for n in ours if work_of(ours[n]) == work_of(step))
            like = [name] if name in ours else list(same_work)
            if not like or not set(like) <= set(passed_over):
                continue
            conditions = list(map(parse, _conditions(step)))
            if any(all(truth(c.reduce(one)) is False for c in unfailed) for one in conditions):
                continue  # It is for failures alone, or it never runs.
            if all(truth(_ALL_IS_WELL.reduce(one)) for one in conditions):
                yield Doubt(name, at, None)
                continue
            values, sources = _grounds(theirs, step, self._theirs)
            our_values, our_sources = _grounds(own, ours[like[0]], self._ours)
            globs = [k for one in conditions for n, k in uses(one) if n == "hashFiles"]
            if (
                (values, _plain(sources)) != (our_values, _plain(our_sources))
                or any(self._names & self._theirs.words(one) for one in sources)
                or any(self._words & _words(" ".join(keys)) for keys in globs)
            ):
                last = max(map(theirs.steps.index, sources), default=-1)
                yield Doubt(name, at, at if globs else last + 1)


def trial(job: JobDefinition, doubts: Sequence[Doubt]) -> JobDefinition:
    """A job whose outputs say, by each step's position, whether that step is `skipped`."""
    asked, after = {doubt.at for doubt in doubts}, max(doubt.after or 0 for doubt in doubts)
    name, steps, outputs = f"{job.name} (conditions)", [], {}
    for at, step in enumerate(job.steps):
        if at in asked:
            kept = {key: getattr(step, key) for key in ("condition", "gates", "env", "late_env")}
            own = step.id or f"step {at}"
            steps.append(
                StepDefinition(kind=StepKind.RUN, name=step.name, command="exit 0", id=own, **kept)
            )
            outputs[str(at)] = as_template(lookup("steps", own, "outcome"))
        elif at < after:
            steps.append(step)
    groups = tuple(
        one.model_copy(update={"span": name}) for one in job.groups if one.span == job.name
    )
    nothing_kept = {"artifacts": (), "metrics": {}, "reuse": False, "shards": 1, "groups": groups}
    return job.model_copy(
        update={"name": name, "steps": tuple(steps), "outputs": outputs, **nothing_kept}
    )


def _having(job: JobDefinition, outcome: str) -> Context:
    """In which each step that may not fail has ended so."""
    unknown = lookup("steps")
    ended = {"outcome": outcome, "conclusion": outcome, "outputs": unknown}
    gates = {gate.id: ended for step in job.steps for gate in step.gates}
    steps = {step.id: unknown if step.continue_on_error else ended for step in job.steps}
    return _ALL_IS_WELL.knowing(steps=gates | steps)


def _conditions(step: StepDefinition) -> list[str]:
    return [one for one in (step.condition, *(gate.condition for gate in step.gates)) if one]


def _plain(steps: Sequence[StepDefinition]) -> list[StepDefinition]:
    return [one.model_copy(update={"name": "", "timeout": None}) for one in steps]


def _grounds(
    job: JobDefinition, step: StepDefinition, scripts: Scripts
) -> tuple[object, list[StepDefinition]]:
    """All in the job that decides whether the step runs: values, and earlier steps."""
    earlier, steps, read = list(job.steps[: job.steps.index(step)]), [step], list[Use]()
    for one in steps:
        read += [use for text in _conditions(one) for use in uses(parse(text))]
        read += [use for text in one.late_env.values() for use in uses(parse_template(text))]
        steps += [other for other in earlier if other not in steps and _feeds(other, read, scripts)]
    names = {use.keys[0].lower() for use in read if use.name == "env" and use.keys}
    names.update(*map(scripts.words, steps[1:]))
    values = [
        {name: value for name, value in env.items() if name.lower() in names}
        for env in (job.env, job.late_env, step.env, step.late_env)
    ]
    asks_the_host = steps[1:] or any(use.name == "runner" for use in read)
    place = (job.runs_on, job.container) if asks_the_host else ()
    return (_conditions(step), values, place), steps[1:]


def _feeds(step: StepDefinition, read: Sequence[Use], scripts: Scripts) -> bool:
    ids = {"", step.id, *(gate.id for gate in step.gates)} if step.id or step.gates else ()
    for name, keys in read:
        key = keys[0].lower() if keys else ""
        if name == "steps" and key in map(str.lower, ids):
            return True
        if name == "env" and not key.startswith("rigci_") and key in {"", *scripts.words(step)}:
            return True
    return False
