"""A status for each flow, and the aggregate one that branch protection requires."""

import re
from collections.abc import Callable, Iterator, Sequence

from rigci.flows.wire.report import Failure, RunReport
from rigci.flows.wire.status import Event, Status
from rigci.orchestrator.forges.protocol import ANNOTATIONS, COMMENT_BYTES, Annotation, Check, State
from rigci.orchestrator.pulls.view import PullView, aggregate, worst
from rigci.orchestrator.reports import digest, markdown
from rigci.orchestrator.reports.markdown import link, text
from rigci.orchestrator.reports.wording import printable, shorten

AGGREGATE = "rigci"
_COMPILER_PLACE = re.compile(r"\s*(\S+?):([1-9]\d{0,8}):")


def aggregate_check(views: Sequence[PullView]) -> Check:
    """A status belongs to a commit, so of pull requests that share one, the worst decides.

    Otherwise a second pull request, aimed at a branch without flows, would turn the first green.
    """
    answers = [aggregate(view) for view in views]
    answer = worst(answers)
    view = views[answers.index(answer)]
    return Check(
        commit=view.state.pull.head,
        name=AGGREGATE,
        state=answer.state,
        description=answer.description,
        url=view.url,
        summary=f"{text(shorten(answer.description, 2000))}\n\n{link('Full report', view.url)}",
    )


def flow_check(run: RunReport) -> Check:
    """A push has a name of its own, so that it never stands in for a pull request's run."""
    name = f"{AGGREGATE}/{run.flow}"
    if run.event is Event.PUSH:
        name += " (tag)" if run.tag else " (push)"
    report = link("Full report", run.url)
    if not run.status.finished:
        waiting = run.status is Status.AWAITING_APPROVAL
        return Check(
            commit=run.commit,
            name=name,
            state=State.PENDING,
            description="Awaiting a maintainer's approval" if waiting else "In progress",
            url=run.url,
            summary=report,
        )
    summary = markdown.render(run)
    if len(summary.encode()) > COMMENT_BYTES:
        summary = f"{digest.headline([run])}. There is too much to show here. {report}"
    return Check(
        commit=run.commit,
        name=name,
        state=_state(run),
        description="Cancelled" if run.status is Status.CANCELLED else digest.headline([run]),
        url=run.url,
        summary=summary,
    )


def _state(run: RunReport) -> State:
    if not run.blocking:
        return State.SUCCESS
    return State.FAILURE if run.status is Status.FAILED else State.ERROR


def annotations(
    run: RunReport, tracked: Sequence[str], on_head: Callable[[str, int], int | None]
) -> tuple[Annotation, ...]:
    """Failures at lines of the tested files, those that block first, as the head numbers them."""
    paths = set(tracked)
    found: dict[Annotation, None] = {}
    for _, job, failure in digest.failures([run]):
        for file, line in _places(failure):
            path = next((end for end in _endings(file) if end in paths), None)
            if path and (own_line := on_head(path, line)):
                message = f"{digest.explanation(failure)}\n\n{failure.evidence}".strip()
                note = Annotation(
                    path=path,
                    line=own_line,
                    title=f"{failure.verdict}: {digest.subject(failure)} in {job.name}",
                    message=printable(shorten(message, 2000)) or "failed",
                    blocking=failure.blocking,
                )
                found[note] = None
                break
        if len(found) == ANNOTATIONS:
            break
    return tuple(found)


def _places(failure: Failure) -> Iterator[tuple[str, int]]:
    if failure.file and failure.line and failure.line > 0:
        yield failure.file, failure.line
    for error in failure.errors:
        if place := _COMPILER_PLACE.match(error.text):
            yield place[1], int(place[2])


def _endings(file: str) -> Iterator[str]:
    """Reports give paths on the machine that built the test, or relative to a build folder."""
    parts = file.replace("\\", "/").split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))
