"""`rigci incidents`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rigci.connect import connect
from rigci.output import JsonFlag, ago, filled, handed_on, print_json, print_table, say

if TYPE_CHECKING:
    from rigci.client import Json

app = typer.Typer()
incidents = typer.Typer()
app.add_typer(incidents, name="incidents")


@incidents.callback(invoke_without_command=True)
def listing(
    context: typer.Context,
    closed: Annotated[bool, typer.Option("--all", help="Include closed incidents.")] = False,
    json: JsonFlag = False,
) -> None:
    """List incidents, which every open pull request shows; open or close one."""
    if handed_on(context, json):
        return
    with connect() as client:
        found = client.request("GET", "/incidents", params={"closed": closed})
    if json:
        print_json(found)
        return
    empty = 'No incident is open. `rigci incidents open "TITLE"` opens one.'
    print_table(["id", "state", "repo", "opened", "by", "title"], map(_row, found), empty)


@incidents.command("open")
def open_(
    title: Annotated[str, typer.Argument(help="What authors should know, in one line.")],
    repo: Annotated[
        str | None, typer.Option(callback=filled, help="The one repository it concerns.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="Where to read more.")] = None,
    block: Annotated[bool, typer.Option("--block", help="Pause merging until closed.")] = False,
    json: JsonFlag = False,
) -> None:
    """Tell every open pull request that something is wrong."""
    body = {"title": title, "repo": repo, "url": url, "blocking": block}
    with connect() as client:
        incident = client.request("POST", "/incidents", body=body)
    if json:
        print_json(incident)
    else:
        effect = ", which pauses merging" if block else ""
        say(f"Opened incident {incident['id']}{effect}.")


@incidents.command()
def close(
    incident_id: Annotated[
        int, typer.Argument(metavar="ID", help="As `rigci incidents` lists it.")
    ],
    json: JsonFlag = False,
) -> None:
    """End an incident."""
    with connect() as client:
        incident = client.request("POST", f"/incidents/{incident_id}/close")
    if json:
        print_json(incident)
    else:
        say(f"Closed incident {incident_id}.")


def _row(incident: "Json") -> list[object]:
    state = "blocking" if incident["blocking"] else "open"
    return [
        incident["id"],
        "closed" if incident["closed"] else state,
        incident["repo"] or "all",
        ago(incident["opened"]),
        incident["opened_by"],
        incident["title"],
    ]
