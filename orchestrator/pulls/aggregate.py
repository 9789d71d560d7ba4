"""The one answer to "may this be merged?"."""

from collections.abc import Iterator
from dataclasses import dataclass

from flows.wire.status import Status
from orchestrator.forges.protocol import State
from orchestrator.pulls.view import PullView
from orchestrator.reports.digest import headline
from orchestrator.reports.wording import one_line, plural


@dataclass(frozen=True)
class Aggregate:
    state: State
    description: str
    """Plain text. It holds no count that changes with each job, since each change is a write."""


def aggregate(view: PullView) -> Aggregate:
    obstacles = list(_obstacles(view))
    if obstacles:
        return worst(obstacles)
    return Aggregate(State.SUCCESS, headline(view.runs) if view.runs else "No flow applies")


def worst(answers: list[Aggregate]) -> Aggregate:
    return max(answers, key=lambda answer: list(State).index(answer.state))


def _obstacles(view: PullView) -> Iterator[Aggregate]:
    for problem in view.state.problems:
        yield Aggregate(State.FAILURE, one_line(problem))
    if blocking := [run for run in view.runs if run.status.finished and run.blocking]:
        yield Aggregate(State.FAILURE, headline(blocking))
    if left_out := sum(len(omission.jobs) for omission in view.omissions):
        yield Aggregate(State.FAILURE, f"Leaves out {plural(left_out, 'job')} of the target branch")
    if any(run.status is Status.AWAITING_APPROVAL for run in view.runs):
        yield Aggregate(State.PENDING, "Awaiting a maintainer's approval")
    if not all(run.status.finished for run in view.runs):
        yield Aggregate(State.PENDING, "In progress")
    for flow in view.unstarted:
        yield Aggregate(State.PENDING, f"{flow} has no run")
    for check in view.state.checks:
        if check.state is not State.SUCCESS:
            yield Aggregate(check.state, f"{check.name}: {check.text}")
    for incident in view.incidents:
        if incident.blocking:
            yield Aggregate(State.PENDING, f"Merging is paused: {incident.title}")
