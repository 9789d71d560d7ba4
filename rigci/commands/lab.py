"""`rigci workers`, `queue` and `schedules`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rigci.commands import connect
from rigci.orchestrator.reports.wording import plural
from rigci.output import JsonFlag, ago, handed_on, print_json, print_table, say

if TYPE_CHECKING:
    from rigci.client import Json

app = typer.Typer()

workers = typer.Typer()

app.add_typer(workers, name="workers")

Name = Annotated[str, typer.Argument(help="A worker, as `rigci workers` lists it.")]


@workers.callback(invoke_without_command=True)
def list_workers(context: typer.Context, json: JsonFlag = False) -> None:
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
    print_table(columns, map(_worker_row, found), empty)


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


def _worker_row(worker: "Json") -> list[object]:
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


schedules = typer.Typer()

app.add_typer(schedules, name="schedules")

Repo = Annotated[str, typer.Argument(help="A repository of the server's config.")]

Flow = Annotated[str, typer.Argument(help="A flow that has a schedule.")]


@schedules.callback(invoke_without_command=True)
def list_schedules(context: typer.Context, json: JsonFlag = False) -> None:
    """List schedules with their last and next run; pause or resume one."""
    if not handed_on(context, json):
        with connect() as client:
            _show(client.request("GET", "/schedules"), json)


@schedules.command()
def pause(repo: Repo, flow: Flow, json: JsonFlag = False) -> None:
    """Start no scheduled runs of a flow."""
    with connect() as client:
        _show(client.request("POST", "/schedules/pause", body={"repo": repo, "flow": flow}), json)


@schedules.command("resume")
def resume_schedule(repo: Repo, flow: Flow, json: JsonFlag = False) -> None:
    """Run a paused flow again, from its next tick."""
    with connect() as client:
        _show(client.request("POST", "/schedules/resume", body={"repo": repo, "flow": flow}), json)


def _show(found: "list[Json]", json: bool) -> None:
    if json:
        print_json(found)
        return
    columns = ["repo", "flow", "cron", "zone", "last", "run", "status", "next", "detail"]
    empty = "No schedules. A farm runs those in the `on: schedule` of its default branches' flows."
    print_table(columns, map(_schedule_row, found), empty)


def _schedule_row(one: "Json") -> list[object]:
    return [
        *(one[key] for key in ("repo", "flow", "cron", "timezone")),
        ago(one["last"]) or "never",
        one["last_run"],
        one["last_status"],
        f"paused by {one['paused_by']}" if one["paused"] else ago(one["next"]),
        one["trouble"],
    ]
