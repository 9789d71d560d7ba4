"""The forms in which a run's report can be printed."""

from orchestrator.farm import Farm
from orchestrator.reports import junit, markdown, text
from orchestrator.reports.run import case_reports, run_report
from orchestrator.store import jobs
from orchestrator.store.database import Db

FORMS = {
    "text": "text/plain",
    "markdown": "text/markdown",
    "junit": "application/xml",
    "html": "text/html",
}


def render(farm: Farm, db: Db, run_id: int, form: str) -> str:
    if form == "html":
        # Imported here, so that a local run does not wait for Jinja.
        from orchestrator.reports import html

        return html.render(farm, db, run_id)
    report = run_report(farm, db, run_id)
    if form == "junit":
        return junit.render(
            report, {job.id: case_reports(db, job) for job in jobs.of_run(db, run_id)}
        )
    return {"text": text.render, "markdown": markdown.render}[form](report)
