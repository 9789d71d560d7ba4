"""What converting a job brings to light: what it needs, and what is left for a person."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rigci.flows.yamltree import Map
from rigci.importer.writing import Remarked, render


class Finding(NamedTuple):
    file: str
    line: int
    why: str


@dataclass
class Findings:
    left: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    """What is converted, and differs from GitHub all the same."""
    secrets: set[str] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)
    caches: list[dict[str, Any]] = field(default_factory=list)
    downloads: set[str] = field(default_factory=set)
    """The names of artifacts. An empty one stands for all."""
    uploads: bool = False
    checkout: bool = False
    submodules: str = ""

    def add(self, other: "Findings") -> None:
        """Caches are the caller's to add, since their keys may read inputs."""
        self.left += other.left
        self.notes += other.notes
        self.secrets |= other.secrets
        self.labels |= other.labels
        self.downloads |= other.downloads
        self.uploads |= other.uploads
        self.checkout |= other.checkout
        self.submodules = self.submodules or other.submodules

    def failing(self, finding: Finding, original: Mapping[str, Any] = {}, **more: str) -> Map:
        """Note what is left, and make the step that stands in for it."""
        self.left.append(finding)
        step = Remarked(
            name=f"Not converted: line {finding.line} of {finding.file.rpartition('/')[2]}",
            **more,
            run='echo "$TO_DO"; exit 1',
            shell="sh",
            env={"TO_DO": f"{finding.file}:{finding.line}: {finding.why}".replace("${{", "{{")},
        )
        step.lines = {"name": finding.line} if original else {}
        step.remark = render(original) if original else ""
        return step
