"""`rigci cancel`, `rerun` and `approve`."""

from contextlib import suppress
from typing import Annotated

import typer

from flows.wire.status import Status
from rigci.commands.look import RunId, finish
from rigci.connect import connect, farm_url
from rigci.output import JsonFlag, print_json, say

app = typer.Typer()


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
    json: JsonFlag = False,
) -> None:
    """Run the same commit again, as a new run."""
    if not farm_url():
        _rerun_here(run, failed, json)
        return
    with connect() as client:
        report = client.rerun(run, failed=failed)
    if json:
        print_json(report)
    else:
        say(f"Started run {report['id']}, a rerun of {run}: {report['url']}")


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
