"""A flow that has been read and checked, and whether a push or a pull request starts it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rigci.flows.patterns import matches
from rigci.flows.schema.events import Filters, Triggers
from rigci.flows.schema.flow import Input
from rigci.flows.wire.spec import JobDefinition
from rigci.flows.wire.status import Event
from rigci.flows.yamlfile import Document


@dataclass(frozen=True, eq=False)
class JobTemplate:
    """A job before its expressions are filled in."""

    key: str
    body: Mapping[str, Any]
    only: tuple[Event, ...]
    reads: frozenset[str]
    """The contexts and functions that its expressions, or those of the flow's `env`, use."""
    size: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Usable:
    """A file that `uses` can name. One that is no flow has only `steps`."""

    inputs: Mapping[str, Input]
    outputs: Mapping[str, str]
    used: Mapping[str, "Usable"]
    """The files that it uses, as it spells them."""
    conditional: bool
    """Something other than the event decides which of its jobs and steps run."""
    document: Document = field(repr=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class Flow(Usable):
    name: str
    on: Triggers
    env: Mapping[str, str]
    github: bool
    jobs: Mapping[str, JobTemplate]
    producers: frozenset[str]
    """The keys of the jobs whose outputs it reads."""
    reads_event: bool
    """Its jobs may differ from one event to another."""
    names: dict[Event, dict[str, str]] = field(default_factory=dict)
    """Each job's name and key, with the default inputs and whatever its condition."""
    secrets: set[str] = field(default_factory=set)
    """That those jobs name."""
    files: set[str] = field(default_factory=set)
    """The paths of all that it uses, at any depth."""
    resolved: dict[tuple[object, ...], JobDefinition] = field(default_factory=dict, repr=False)

    def has_jobs_for(self, event: Event) -> bool:
        return bool(self.names[event])

    def job_names(self) -> list[str]:
        """Of every combination, for any event."""
        keys = {name: key for names in self.names.values() for name, key in names.items()}
        declared = {key: place for place, key in enumerate(self.jobs)}
        return sorted(keys, key=lambda name: declared[keys[name]])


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
