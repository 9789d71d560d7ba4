"""`rigci bisect` and `rigci green`."""

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from rigci.connect import connect, farm_url
from rigci.output import JsonFlag, note, print_json, say

if TYPE_CHECKING:
    from rigci.client import Client, Json

app = typer.Typer()

_OUTAGE_SECONDS = 120
_LONGEST_PAUSE = 2


@app.command()
def bisect(
    run: Annotated[int, typer.Argument(metavar="RUN", min=1, help="A run that failed.")],
    json: JsonFlag = False,
) -> None:
    """Find the first bad commit, running only the failing tests."""
    with ExitStack() as stack:
        if farm_url():
            client = stack.enter_context(connect())
        else:
            from rigci.local import local_farm

            local = stack.enter_context(local_farm())
            local.start_worker_for(run)
            client = local.client
        found = _wait(client, run)
    if json:
        print_json(found)
    elif found["culprit"]:
        say(f"{found['culprit']} is the first bad commit: {found['title']}")
    else:
        say(f"No single commit could be named: {found['message']}")


def _wait(client: "Client", run: int) -> "Json":
    from rigci.transport import patiently

    path = f"/runs/{run}/bisection"
    found: Json = client.request("POST", path)
    tests = found["tests"]
    what = f"{len(tests)} tests" if len(tests) > 1 else next(iter(tests), "the failed step")
    note(f"Bisecting {what} in {found['job']}.")
    told, pause = 0, 0.05
    while True:
        for commit, mark in list(found["marks"].items())[told:]:
            note(f"  {commit[:7]} {mark}")
        told = len(found["marks"])
        if found["finished"]:
            return found
        time.sleep(pause)
        pause = min(pause * 1.1, _LONGEST_PAUSE)
        found = patiently(lambda: client.request("GET", path), _OUTAGE_SECONDS)


@app.command()
def green(
    repo: Annotated[str, typer.Argument(metavar="REPO", help="A repository of the server.")],
    json: JsonFlag = False,
) -> None:
    """Print the newest commit of the default branch on which every needed flow passed."""
    with connect() as client:
        found = client.request("GET", f"/repos/{quote(repo, safe='')}/green")
    if json:
        print_json(found)
    elif found["commit"]:
        say(found["commit"])
    else:
        needed = "every flow in `green.flows` or, by default, every one with `on: push`"
        note(f"No commit of {found['branch']} has passed {needed}.")
