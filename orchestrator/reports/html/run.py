"""Everything that the page of a run shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from flows.wire.report import RunReport
from orchestrator.farm import Farm
from orchestrator.model.records import Run
from orchestrator.reports.building import run_reports
from orchestrator.reports.html.failures import Cards, cards
from orchestrator.reports.html.graph import Graph, graph
from orchestrator.reports.html.summaries import Summary, summaries
from orchestrator.reports.html.timeline import Timeline, timeline
from orchestrator.reports.reproduce import run_command
from orchestrator.store import listings
from orchestrator.store.database import Db
from orchestrator.store.listings import Files

_MOST_FILES = 8


@dataclass(frozen=True, kw_only=True)
class RunView:
    run: RunReport
    cards: Cards
    graph: Graph | None
    timeline: Timeline | None
    summaries: Sequence[Summary]
    files: Files
    command: str


def run_view(farm: Farm, db: Db, run: Run, most_failures: int) -> RunView:
    (report,) = run_reports(farm, db, [run])
    return RunView(
        run=report,
        cards=cards([report], most_failures),
        graph=graph(report.jobs),
        timeline=timeline(report, farm.now()),
        summaries=summaries(
            (job, attempt)
            for job in report.jobs
            for attempt in {one.shard: one for one in job.attempts}.values()
        ),
        files=listings.files(db, run.id, limit=_MOST_FILES),
        command=run_command(run, virtual=any(job.virtual for job in report.jobs)),
    )
