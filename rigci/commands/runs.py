"""`rigci runs`, `show`, `wait`, `report`, `cancel`, `rerun` and `approve`."""

from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from rigci.commands import connect, period_of
from rigci.flows.errors import InputError
from rigci.flows.wire.status import Status
from rigci.home import farm_url
from rigci.orchestrator.reports.wording import WORDS, duration, shorten, standing
from rigci.output import JsonFlag, ago, filled, print_json, print_table, say

if TYPE_CHECKING:
    from rigci.client import Client, Json

app = typer.Typer()

RunId = Annotated[
    int, typer.Argument(metavar="RUN", min=1, help="A run's number, as `rigci runs` lists it.")
]


Hold = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        callback=filled,
        help="After a failure, reserve its device for this long, with the job's folder.",
    ),
]


def hold_seconds(hold: str | None) -> float:
    return period_of("--hold", hold) if hold else 0


def say_how_to_wait(run: "Json", hold: str | None) -> None:
    if hold:
        say(f"If it fails, `rigci wait {run['id']}` names the device that is held for you.")


class ReportFormat(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JUNIT = "junit"
    HTML = "html"


@app.command()
def runs(
    repo: Annotated[
        str | None, typer.Option(callback=filled, help="Only this repository's.")
    ] = None,
    flow: Annotated[str | None, typer.Option(callback=filled, help="Only this flow's.")] = None,
    branch: Annotated[str | None, typer.Option(callback=filled, help="Only this branch's.")] = None,
    status: Annotated[Status | None, typer.Option(help="Only those with this status.")] = None,
    pr: Annotated[int | None, typer.Option(min=1, help="Only this pull request's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=200, help="How many to list.")] = 20,
    before: Annotated[int | None, typer.Option(min=1, help="Only those before this run.")] = None,
    json: JsonFlag = False,
) -> None:
    """List runs, newest first."""
    with connect() as client:
        found = client.runs(
            repo=repo, flow=flow, branch=branch, status=status, pr=pr, limit=limit, before=before
        )
    if json:
        print_json(found)
        return
    columns = ["run", "status", "repo", "flow", "ref", "commit", "started", "took", "title"]
    filtered = any((repo, flow, branch, status, pr, before))
    empty = "No run matches." if filtered else "No runs yet. `rigci run` or `trigger` starts one."
    print_table(columns, map(_row, found), empty)


@app.command()
def show(run: RunId, json: JsonFlag = False) -> None:
    """Show a run's jobs, and what failed."""
    with connect() as client:
        print_run(client.run(run), json)


@app.command()
def wait(run: RunId, json: JsonFlag = False) -> None:
    """Follow a run to its end. Exits 1 if something blocks."""
    with connect() as client:
        finish(client, run, json)


@app.command()
def report(
    run: RunId,
    format: Annotated[ReportFormat, typer.Option(help="The report's form.")] = ReportFormat.TEXT,
    json: JsonFlag = False,
) -> None:
    """Print a report to paste or to hand on."""
    with connect() as client:
        if json:
            print_json(client.run(run))
        else:
            print(client.report(run, format), end="")


def print_run(run: "Json", json: bool) -> None:
    if json:
        print_json(run)
    else:
        from rigci import display

        display.show(run, local=not farm_url())


def finish(client: "Client", run_id: int, json: bool) -> None:
    """Follow a run to its end, and exit 1 if it blocks."""
    if json:
        run = client.wait(run_id)
        print_json(run)
    else:
        from rigci import display

        run = display.follow(client, run_id)
    if run["blocking"]:
        raise typer.Exit(1)


def _row(run: "Json") -> list[object]:
    took = ""
    if run["finished"] and (start := run.get("admitted", run["created"])):
        span = datetime.fromisoformat(run["finished"]) - datetime.fromisoformat(start)
        took = duration(span.total_seconds())
    cancelled = bool(run.get("cancelled_by"))
    stands = standing(Status(run["status"]), blocking=run["blocking"], cancelled=cancelled)
    ref = f"#{run['pr']}" if run["pr"] else run["tag"] or run["branch"]
    return [
        run["id"],
        WORDS.get(stands, stands),
        run["repo"],
        run["flow"],
        f"try by {run['tried_by']}" if run.get("tried_by") else ref,
        run["commit"][:10],
        ago(run["created"]),
        took,
        shorten(run["title"], 50),
    ]


@app.command()
def cancel(run: RunId, json: JsonFlag = False) -> None:
    """Cancel a run, and end its processes."""
    with connect() as client:
        report = client.cancel(run)
    if json:
        print_json(report)
    elif Status(report["status"]).finished:
        say(f"Run {run} has ended: {report['status']}.")
    else:
        say(f"Run {run} is being cancelled; `rigci wait {run}` returns when its jobs have stopped.")


@app.command()
def rerun(
    run: RunId,
    failed: Annotated[bool, typer.Option("--failed", help="Only jobs that did not pass.")] = False,
    hold: Hold = None,
    json: JsonFlag = False,
) -> None:
    """Run the same commit again, as a new run."""
    if not farm_url():
        if hold:
            raise InputError("--hold needs a farm; run `rigci login URL` or set RIGCI_URL")
        _rerun_here(run, failed, json)
        return
    with connect() as client:
        report = client.rerun(run, failed=failed, hold=hold_seconds(hold))
    if json:
        print_json(report)
    else:
        say(f"Started run {report['id']}, a rerun of {run}: {report['url']}")
        say_how_to_wait(report, hold)


@app.command()
def approve(run: RunId, json: JsonFlag = False) -> None:
    """Let a fork's commit run. A new push needs a new approval."""
    with connect() as client:
        report = client.approve(run)
    if json:
        print_json(report)
    else:
        say(f"Approved {report['commit'][:10]}; run {run} is {report['status']}: {report['url']}")


def _rerun_here(run: int, failed: bool, json: bool) -> None:
    """No farm would take a local run, so this process does, and waits for it."""
    from rigci.local import local_farm

    with local_farm() as local:
        local.start_worker_for(run)
        again = local.client.rerun(run, failed=failed)["id"]
        with local.cancelling(again), suppress(typer.Exit):
            finish(local.client, again, json)
