"""`rigci logs` and `rigci artifacts`."""

import codecs
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rigci.commands import connect
from rigci.commands.runs import RunId
from rigci.flows.errors import InputError, NotFoundError
from rigci.orchestrator.reports.wording import one_line
from rigci.output import JsonFlag, note, print_json, print_table

if TYPE_CHECKING:
    from rigci.client import Client, Json

app = typer.Typer()

# A job may colour a terminal and clear a line, but not move its cursor or set its clipboard.
_STEERING = re.compile(rb"\x1b(?!\[[0-9;]*[mK])(?:\[[0-?]*[ -/]*[@-~])?")


@app.command()
def logs(
    run: RunId,
    job: Annotated[
        str | None, typer.Argument(help="A job: `test (SM8650)`, or `test` for all of that name.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    json: JsonFlag = False,
) -> None:
    """Print the logs of a run or of one job, attempt by attempt."""
    with connect() as client:
        attempts = _attempts(client, run, job, follow)
        if json:
            print_json([_entry(client, owner, attempt, follow) for owner, attempt in attempts])
            return
        for owner, attempt in attempts:
            # One job's only log is printed bare, so that it can be piped to `rigci results`.
            if job != owner["name"] or owner["shards"] > 1 or len(owner["attempts"]) > 1:
                _write(f"==> {one_line(_title(owner, attempt))} <==\n".encode())
            piece = b"\n"
            for piece in client.log(attempt["id"], follow=follow):
                _write(_STEERING.sub(b"", piece) if sys.stdout.isatty() else piece)
            if not piece.endswith(b"\n"):
                _write(b"\n")


def _attempts(
    client: "Client", run_id: int, name: str | None, follow: bool
) -> Iterator[tuple["Json", "Json"]]:
    """Each started attempt once, with its job."""
    seen = set()
    for run in client.watch(run_id) if follow else [client.run(run_id)]:
        jobs = _chosen(run, name)
        for job in jobs:
            for attempt in job["attempts"]:
                if attempt["started"] and attempt["id"] not in seen:
                    seen.add(attempt["id"])
                    yield job, attempt
        if all(job["finished"] for job in jobs):
            break
    if not seen:
        note(
            f"No log: {name or 'a job'} has not started in run {run_id}, which is {run['status']}."
        )


def _chosen(run: "Json", name: str | None) -> list["Json"]:
    if name is None:
        return list(run["jobs"])
    exact = [job for job in run["jobs"] if job["name"] == name]
    if found := exact or [job for job in run["jobs"] if job["name"].startswith(f"{name} (")]:
        return found
    names = ", ".join(job["name"] for job in run["jobs"]) or "none"
    raise NotFoundError(f"run {run['id']} has no job {name!r}; its jobs are: {names}")


def _title(job: "Json", attempt: "Json") -> str:
    shard = f", shard {attempt['shard']}" if job["shards"] > 1 else ""
    place = attempt["device"] or attempt["worker"]
    virtual = " (virtual)" if attempt["virtual"] else ""
    return f"{job['name']}{shard}, attempt {attempt['id']} on {place}{virtual}"


def _entry(client: "Client", job: "Json", attempt: "Json", follow: bool) -> "Json":
    pieces = codecs.iterdecode(client.log(attempt["id"], follow=follow), "utf-8", "replace")
    return {
        "job": job["name"],
        "attempt": attempt["id"],
        "shard": attempt["shard"],
        "log": "".join(pieces),
    }


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


@app.command()
def artifacts(
    run: RunId,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Download them into this folder.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """List a run's artifacts, or download them."""
    from rich.filesize import decimal

    from rigci.downloads import destinations

    if out and out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file; name a folder")
    with connect() as client:
        found = client.artifacts(run)
        if out:
            for artifact, file in zip(found, destinations(found, out), strict=True):
                client.download(artifact, file)
                artifact["file"] = str(file)
    if json:
        print_json(found)
        return
    column = "file" if out else "path"
    rows = ([item["job"], decimal(item["size"]), item[column]] for item in found)
    empty = f"Run {run} has no artifacts. A job keeps the files that its `artifacts` key names."
    print_table(["job", "size", column], rows, empty)
