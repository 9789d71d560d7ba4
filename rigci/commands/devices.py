"""`rigci devices`: listing them, reserving one, and using it."""

import sys
import time
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rigci.commands import connect, period_of
from rigci.flows.errors import InputError, RigciError
from rigci.home import farm_url
from rigci.output import JsonFlag, ago, filled, handed_on, note, print_json, print_table, say
from rigci.signals import interrupting

if TYPE_CHECKING:
    from rigci.client import Client, Json

app = typer.Typer()

devices = typer.Typer()

app.add_typer(devices, name="devices")

Serial = Annotated[str, typer.Argument(help="A serial, as `rigci devices` lists it.")]


@devices.callback(invoke_without_command=True)
def listing(context: typer.Context, json: JsonFlag = False) -> None:
    """List the lab's devices; reserve, use or quarantine one."""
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
def shell(
    serial: Serial,
    command: Annotated[
        list[str] | None,
        typer.Argument(help="After `--`: a program and its arguments, or one command line."),
    ] = None,
) -> None:
    """Open a shell on a device that you have reserved. Exits with the command's status."""
    if command == [""]:
        raise InputError("the command is empty; leave it out to get a prompt")
    words = command[0] if command and len(command) == 1 else command or ""
    with _farm() as client, interrupting():
        raise typer.Exit(client.shell(serial, words, stdin=sys.stdin.buffer if sys.stdin else b""))


@devices.command()
def console(serial: Serial) -> None:
    """Talk to the serial console of a device that you have reserved. Ctrl-] leaves it."""
    with _farm() as client, interrupting():
        if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
            note(f"Opening the console of {serial}; Ctrl-] leaves it.")
        client.console(serial, stdin=sys.stdin.buffer if sys.stdin else b"")


@devices.command()
def push(
    serial: Serial,
    local: Annotated[Path, typer.Argument(help="A file or folder here.")],
    remote: Annotated[str, typer.Argument(help="Its place, from the shell's folder.")] = ".",
) -> None:
    """Copy to a device that you have reserved."""
    with _farm() as client:
        client.push(serial, local, remote)


@devices.command()
def pull(
    serial: Serial,
    remote: Annotated[str, typer.Argument(help="A file or folder, from the shell's folder.")],
    local: Annotated[Path, typer.Argument(help="Its place here.")] = Path(),
) -> None:
    """Copy from a device that you have reserved."""
    with _farm() as client:
        client.pull(serial, remote, local)


class Switch(StrEnum):
    ON = "on"
    OFF = "off"
    CYCLE = "cycle"


@devices.command()
def power(serial: Serial, action: Annotated[Switch, typer.Argument(help="What to do.")]) -> None:
    """Switch a device that you have reserved on, off, or off and on."""
    with _farm() as client:
        client.power(serial, action)
    say(f"Switched {serial} {'off and on' if action is Switch.CYCLE else action}.")


@devices.command()
def adb(
    serial: Serial,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, any free one.")] = 0,
) -> None:
    """Offer a phone that you have reserved to your own adb, at a local port."""
    with _farm() as client, interrupting(), client.adb(serial, port, complain=note) as offered:
        say(f"adb connect {offered.address}")
        note(f"That command attaches {serial}, until you press Ctrl-C here.")
        offered.wait()


def _farm() -> "Client":
    from rigci.client import Client

    if not farm_url():
        raise InputError("this needs a farm; run `rigci login URL` or set RIGCI_URL")
    return Client()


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
