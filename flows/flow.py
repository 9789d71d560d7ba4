"""A flow that has been read and checked, and whether a push or a pull request starts it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rigci.flows.expressions import fill
from rigci.flows.fields import one_or_more
from rigci.flows.matrix import Combination
from rigci.flows.patterns import matches
from rigci.flows.schema.events import Filters, Triggers
from rigci.flows.schema.flow import Input
from rigci.flows.wire.spec import JobDefinition
from rigci.flows.wire.status import Event
from rigci.flows.yamlfile import Document


@dataclass(frozen=True)
class JobTemplate:
    """A job before its expressions are filled in."""

    key: str
    body: Mapping[str, Any]
    inputs: frozenset[str]
    """The inputs that its expressions, or those of the flow's `env`, use."""
    combinations: Mapping[Event, list[Combination]]


@dataclass(frozen=True, eq=False)
class Flow:
    name: str
    on: Triggers
    inputs: Mapping[str, Input]
    env: Mapping[str, str]
    jobs: Mapping[str, JobTemplate]
    document: Document = field(repr=False)
    resolved: dict[tuple[object, ...], JobDefinition] = field(default_factory=dict, repr=False)
    """Combinations already resolved with the default inputs."""

    def has_jobs_for(self, event: Event) -> bool:
        return any(job.combinations[event] for job in self.jobs.values())

    def job_names(self) -> list[str]:
        """Of every combination, for any event."""
        groups = (group for job in self.jobs.values() for group in job.combinations.values())
        return list(dict.fromkeys(each.name for group in groups for each in group))

    def secret_names(self, given: Mapping[str, str]) -> set[str]:
        """Of every combination, for any event, with these inputs and with the defaults."""
        defaults = {name: declared.default or "" for name, declared in self.inputs.items()}
        return {
            fill(name, {"matrix": each.values, "inputs": inputs})
            for job in self.jobs.values()
            for name in one_or_more(job.body.get("secrets") or ())
            for group in job.combinations.values()
            for each in group
            for inputs in (defaults, given)
        }


@dataclass(frozen=True)
class Match:
    files: tuple[str, ...] = ()
    """The changed files that passed the path filter; none where there is no such filter."""
    label: str | None = None


def match_push(
    flow: Flow, *, branch: str | None, tag: str | None, changed: Sequence[str] | None
) -> Match | None:
    """`changed` is None where it is not known, as for a new branch; path filters then pass."""
    push = flow.on.push
    if push is None or not flow.has_jobs_for(Event.PUSH):
        return None
    for_branches = bool(push.branches or push.branches_ignore)
    for_tags = bool(push.tags or push.tags_ignore)
    if tag:
        wanted = (for_tags or not for_branches) and _passes(push.tags, push.tags_ignore, tag)
        return Match() if wanted else None
    if for_tags and not for_branches:
        return None
    if not _passes(push.branches, push.branches_ignore, branch or ""):
        return None
    return _match_paths(push, changed)


def match_pull(
    flow: Flow, *, base_branch: str, labels: Iterable[str], changed: Sequence[str] | None
) -> Match | None:
    pull = flow.on.pull_request
    if pull is None or not flow.has_jobs_for(Event.PULL_REQUEST):
        return None
    if not _passes(pull.branches, pull.branches_ignore, base_branch):
        return None
    only_by_label = pull.labels and not (pull.paths or pull.paths_ignore)
    if not only_by_label and (match := _match_paths(pull, changed)):
        return match
    # Forges treat labels that differ only in case as one.
    present = {label.casefold() for label in labels}
    return next((Match(label=each) for each in pull.labels if each.casefold() in present), None)


def _passes(wanted: Sequence[str], ignored: Sequence[str], text: str) -> bool:
    return matches(wanted, text) if wanted else not matches(ignored, text)


def _match_paths(filters: Filters, changed: Sequence[str] | None) -> Match | None:
    if changed is None or not (filters.paths or filters.paths_ignore):
        return Match()
    files = tuple(path for path in changed if _passes(filters.paths, filters.paths_ignore, path))
    return Match(files) if files else None
