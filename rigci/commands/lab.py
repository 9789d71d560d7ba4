"""`rigci devices`, `workers`, `queue` and `schedules`."""

import time
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from rigci.commands import connect, period_of
from rigci.flows.errors import InputError, RigciError
from rigci.orchestrator.reports.wording import plural
from rigci.output import JsonFlag, ago, filled, handed_on, note, print_json, print_table, say

if TYPE_CHECKING:
    from rigci.client import Client, Json

app = typer.Typer()

devices = typer.Typer()

app.add_typer(devices, name="devices")

Serial = Annotated[str, typer.Argument(help="A serial, as `rigci devices` lists it.")]


@devices.callback(invoke_without_command=True)
def listing(context: typer.Context, json: JsonFlag = False) -> None:
    """List the lab's devices; reserve or quarantine one."""
    if handed_on(context, json):
        return
    with connect() as client:
        found = client.devices()
    if json:
        print_json(found)
        return
    columns = ["serial", "soc", "kind", "worker", "state", "labels", "health", "detail"]
    empty = "No devices. Set RIGCI_URL to a farm whose workers list some under `devices`."
    print_table(columns, map(_row, found), empty)


@devices.command()
def reserve(
    serial: Annotated[str | None, typer.Argument(help="This very device.")] = None,
    soc: Annotated[
        str | None, typer.Option(callback=filled, help="Any device with this SoC.")
    ] = None,
    period: Annotated[
        str, typer.Option("--for", metavar="TIME", help="How long, such as 30m or 2h.")
    ] = "1h",
    reason: Annotated[str, typer.Option("--note", help="Why, for others to read.")] = "",
    json: JsonFlag = False,
) -> None:
    """Keep jobs off a device, to work on it by hand."""
    if not (serial or soc):
        raise InputError("say which device to reserve: --soc SOC, or its serial")
    seconds = period_of("--for", period)
    with connect() as client:
        device = client.reserve(soc=soc, serial=serial, seconds=seconds, note=reason)
        if device["state"] == "busy":
            note(
                f"Waiting for {_holder(device)} to leave {device['serial']}; "
                "the reservation stands if you stop waiting."
            )
            device = _once_free(client, device)
    ends = ago(device["reserved_until"])
    text = f"Reserved {device['serial']} on {device['worker']}; the reservation ends {ends}."
    _answer(device, json, text)


@devices.command()
def release(serial: Serial, json: JsonFlag = False) -> None:
    """End a reservation."""
    with connect() as client:
        device = client.release(serial)
    _answer(device, json, f"Released {serial}; it is {device['state']}.")


@devices.command()
def quarantine(
    serial: Serial,
    reason: Annotated[str, typer.Option(help="Why, for others to read.")] = "taken out by hand",
    json: JsonFlag = False,
) -> None:
    """Take a device out of service until it is restored."""
    with connect() as client:
        device = client.quarantine(serial, reason)
    _answer(device, json, f"Quarantined {serial}; `rigci devices restore` brings it back.")


@devices.command()
def restore(serial: Serial, json: JsonFlag = False) -> None:
    """Put a quarantined device back in service."""
    with connect() as client:
        device = client.restore(serial)
    detail = f" ({device['detail']})" if device["detail"] else ""
    _answer(device, json, f"Restored {serial}; it is {device['state']}{detail}.")


def _holder(device: "Json") -> str:
    if holder := device["holder"]:
        return f"{holder['job']} of run {holder['run']}"
    return "another repository's job" if device["state"] == "busy" else ""


def _reservation(device: "Json") -> str:
    if not device["reserved_until"]:
        return ""
    held, until = device.get("held"), datetime.fromisoformat(device["reserved_until"])
    what = f"held after {held['job']} of run {held['run']} for" if held else "reserved by"
    ends = f"{until.astimezone():%F %R} ({ago(device['reserved_until'])})"
    return f"{what} {device['reserved_by']} until {ends}"


def _once_free(client: "Client", device: "Json") -> "Json":
    serial = device["serial"]
    while device["state"] == "busy" and device["reserved_by"]:
        time.sleep(0.5)
        device = next((each for each in client.devices() if each["serial"] == serial), device)
    if not device["reserved_by"]:
        raise RigciError(f"the reservation of {serial} ended before its job did; reserve it again")
    return device


def _answer(device: "Json", json: bool, text: str) -> None:
    if json:
        print_json(device)
    else:
        say(text)


def _row(device: "Json") -> list[object]:
    from rich.filesize import decimal

    health = [
        "" if device["battery"] is None else f"{device['battery']:.0f}%",
        "" if device["temperature"] is None else f"{device['temperature']:.0f} °C",
        "" if device["free_bytes"] is None else f"{decimal(device['free_bytes'])} free",
    ]
    detail = [
        _holder(device),
        device["detail"],
        _reservation(device),
    ]
    return [
        *(device[key] for key in ("serial", "soc", "kind", "worker", "state")),
        ", ".join(device["labels"]),
        ", ".join(filter(None, health)),
        "; ".join(filter(None, detail)),
    ]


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
