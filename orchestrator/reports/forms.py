"""The forms in which a run's report can be printed."""

from rigci.orchestrator.farm import Farm
from rigci.orchestrator.reports import junit, markdown, text
from rigci.orchestrator.reports.run import case_reports, run_report
from rigci.orchestrator.store import jobs
from rigci.orchestrator.store.database import Db

FORMS = {
    "text": "text/plain",
    "markdown": "text/markdown",
    "junit": "application/xml",
    "html": "text/html",
}


def render(farm: Farm, db: Db, run_id: int, form: str) -> str:
    if form == "html":
        # Imported here, so that a local run does not wait for Jinja.
        from rigci.orchestrator.reports import html

        return html.render(farm, db, run_id)
    report = run_report(farm, db, run_id)
    if form == "junit":
        return junit.render(
            report, {job.id: case_reports(db, job) for job in jobs.of_run(db, run_id)}
        )
    return {"text": text.render, "markdown": markdown.render}[form](report)
