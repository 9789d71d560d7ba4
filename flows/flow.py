"""A flow that has been read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from flows.definition import JobDefinition
from flows.matrix import Combination
from flows.schema.events import Triggers
from flows.schema.flow import Input
from flows.status import Event
from flows.yamlfile import Document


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
