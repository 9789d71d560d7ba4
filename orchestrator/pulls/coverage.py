"""Which flows a change starts, and which of the target branch's jobs it leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass

from flows.errors import InputError
from flows.flow import match_pull
from flows.loader import Flow, FlowSet
from flows.plan import plan
from flows.wire.status import Event
from orchestrator.pulls.state import Omission, Start

FILES_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class Change:
    base_branch: str
    labels: tuple[str, ...]
    files: Sequence[str]


def starts(flows: FlowSet, change: Change) -> tuple[Start, ...]:
    return tuple(start for flow in flows.flows.values() if (start := _start(flow, change)))


def omissions(
    change: Change, *, head: FlowSet, base: FlowSet, target: FlowSet
) -> tuple[Omission, ...]:
    """Compares with the target's tip, or branching from an old commit would shed a flow."""
    # A flow that is broken on the target cannot say what it wants, so its last version speaks.
    fallbacks = {name: base.flows[name] for name in base.flows if base.paths[name] in target.errors}
    paths = base.paths | target.paths
    found = []
    for name, flow in (fallbacks | target.flows).items():
        if paths[name] in head.errors:
            continue  # It blocks already, and no waiver lifts that.
        planned = set(_jobs(head.flows.get(name), change))
        if missing := tuple(job for job in _jobs(flow, change) if job not in planned):
            behind = set(missing).isdisjoint(_jobs(base.flows.get(name), change))
            found.append(Omission(flow=name, jobs=missing, behind=behind))
    return tuple(found)


def _start(flow: Flow, change: Change) -> Start | None:
    match = match_pull(
        flow, base_branch=change.base_branch, labels=change.labels, changed=change.files
    )
    if match is None:
        return None
    files = match.files[:FILES_SHOWN]
    return Start(flow=flow.name, files=files, file_count=len(match.files), label=match.label)


def _jobs(flow: Flow | None, change: Change) -> list[str]:
    if flow is None or _start(flow, change) is None:
        return []
    try:
        return [job.name for job in plan(flow, Event.PULL_REQUEST).jobs]
    except InputError:
        return list(flow.jobs)
