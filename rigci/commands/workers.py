"""`rigci workers` and `rigci queue`."""

from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.reports.wording import plural
from rigci.connect import connect
from rigci.output import JsonFlag, ago, handed_on, print_json, print_table, say

if TYPE_CHECKING:
    from rigci.client import Json

app = typer.Typer()
workers = typer.Typer()
app.add_typer(workers, name="workers")

Name = Annotated[str, typer.Argument(help="A worker, as `rigci workers` lists it.")]


@workers.callback(invoke_without_command=True)
def listing(context: typer.Context, json: JsonFlag = False) -> None:
    """List workers; drain or resume one."""
    if handed_on(context, json):
        return
    with connect() as client:
        found = client.workers()
    if json:
        print_json(found)
        return
    columns = ["name", "state", "busy", "labels", "version", "seen", "detail"]
    empty = "No workers. Set RIGCI_URL to a farm, and start one with `rigci worker --config FILE`."
    print_table(columns, map(_row, found), empty)


@workers.command()
def drain(name: Name, json: JsonFlag = False) -> None:
    """Give a worker no more jobs. Those that it has will finish."""
    with connect() as client:
        worker = client.drain(name)
    if json:
        print_json(worker)
    else:
        say(f"{name} takes no more jobs, and has {plural(worker['busy'], 'job')} to finish.")


@workers.command()
def resume(name: Name, json: JsonFlag = False) -> None:
    """Let a drained worker take jobs again."""
    with connect() as client:
        worker = client.resume(name)
    if json:
        print_json(worker)
    else:
        say(f"Resumed {name}; it is {worker['state']}.")


@app.command()
def queue(json: JsonFlag = False) -> None:
    """List the jobs that wait, and what each waits for."""
    with connect() as client:
        found = client.queue()
    if json:
        print_json(found)
        return
    rows = (
        [job["run"], job["repo"], job["job"], job["shard"], ago(job["since"]), job["waiting_for"]]
        for job in found
    )
    print_table(["run", "repo", "job", "shard", "queued", "waiting for"], rows, "No job waits.")


def _row(worker: "Json") -> list[object]:
    jobs = [f"{holder['job']} of run {holder['run']}" for holder in worker["holders"]]
    return [
        worker["name"],
        worker["state"],
        f"{worker['busy']}/{worker['slots']}",
        ", ".join(worker["labels"]),
        worker["version"],
        ago(worker["seen"]),
        "; ".join(filter(None, [worker["detail"], *jobs])),
    ]
