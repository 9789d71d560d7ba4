"""`rigci schedules`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rigci.connect import connect
from rigci.output import JsonFlag, ago, handed_on, print_json, print_table

if TYPE_CHECKING:
    from rigci.client import Json

app = typer.Typer()
schedules = typer.Typer()
app.add_typer(schedules, name="schedules")

Repo = Annotated[str, typer.Argument(help="A repository of the server's config.")]
Flow = Annotated[str, typer.Argument(help="A flow that has a schedule.")]


@schedules.callback(invoke_without_command=True)
def listing(context: typer.Context, json: JsonFlag = False) -> None:
    """List schedules with their last and next run; pause or resume one."""
    if not handed_on(context, json):
        with connect() as client:
            _show(client.request("GET", "/schedules"), json)


@schedules.command()
def pause(repo: Repo, flow: Flow, json: JsonFlag = False) -> None:
    """Start no scheduled runs of a flow."""
    with connect() as client:
        _show(client.request("POST", "/schedules/pause", body={"repo": repo, "flow": flow}), json)


@schedules.command()
def resume(repo: Repo, flow: Flow, json: JsonFlag = False) -> None:
    """Run a paused flow again, from its next tick."""
    with connect() as client:
        _show(client.request("POST", "/schedules/resume", body={"repo": repo, "flow": flow}), json)


def _show(found: "list[Json]", json: bool) -> None:
    if json:
        print_json(found)
        return
    columns = ["repo", "flow", "cron", "zone", "last", "run", "status", "next", "detail"]
    empty = "No schedules. A farm runs those in the `on: schedule` of its default branches' flows."
    print_table(columns, map(_row, found), empty)


def _row(one: "Json") -> list[object]:
    return [
        *(one[key] for key in ("repo", "flow", "cron", "timezone")),
        ago(one["last"]) or "never",
        one["last_run"],
        one["last_status"],
        f"paused by {one['paused_by']}" if one["paused"] else ago(one["next"]),
        one["trouble"],
    ]
