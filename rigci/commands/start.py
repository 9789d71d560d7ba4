"""`rigci run`, `try` and `trigger`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rigci.commands.runs import Hold, finish, hold_seconds, say_how_to_wait
from rigci.flows.errors import ConflictError, InputError, NotFoundError
from rigci.flows.wire.status import Event
from rigci.home import farm_url, home
from rigci.orchestrator.reports.wording import printable
from rigci.output import JsonFlag, filled, note, print_json, say
from rigci.signals import cancelling

if TYPE_CHECKING:
    from rigci.client import Json

app = typer.Typer()

_STAMP_ALONE = "--stamp needs --from; copy the whole command"

Base = Annotated[
    str | None,
    typer.Option(
        metavar="REF", callback=filled, help="Judge failures against the merge base with this ref."
    ),
]
Inputs = Annotated[
    list[str] | None, typer.Option("--input", metavar="K=V", help="Set an input. Repeats.")
]
Jobs = Annotated[
    list[str] | None,
    typer.Option("--job", metavar="NAME", help="Only this job and what it needs. Repeats."),
]
Device = Annotated[str | None, typer.Option(metavar="SERIAL", help="Use this very device.")]
Tests = Annotated[
    list[str] | None, typer.Option("--test", metavar="ID", help="Only this test. Repeats.")
]
Repeat = Annotated[
    int, typer.Option(metavar="N", min=1, max=10_000, help="Run each test N times, with no retry.")
]
AsEvent = Annotated[
    Event | None,
    typer.Option(
        "--event",
        metavar="EVENT",
        help="Plan as for this event: schedule, push, pull_request or manual.",
    ),
]
FromRun = Annotated[
    int | None,
    typer.Option("--from", metavar="RUN", min=1, help="Use that run's commit and inputs."),
]
Stamp = Annotated[
    str | None,
    typer.Option(
        "--stamp",
        metavar="STAMP",
        callback=filled,
        help="With --from: refuse any other run of that number.",
    ),
]


@app.command()
def run(
    flow: Annotated[
        str | None, typer.Argument(metavar="FLOW", help="A flow's name, or its file.")
    ] = None,
    virtual: Annotated[
        list[str] | None,
        typer.Option(metavar="SOC", help="Add a virtual device, in place of adb's. Repeats."),
    ] = None,
    slots: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1000, help="How many jobs run at once.")
    ] = None,
    from_run: FromRun = None,
    stamp: Stamp = None,
    event: AsEvent = None,
    base: Base = None,
    inputs: Inputs = None,
    jobs: Jobs = None,
    device: Device = None,
    tests: Tests = None,
    repeat: Repeat = 1,
    json: JsonFlag = False,
) -> None:
    """Run a flow here, on the working tree with its uncommitted changes."""
    from rigci.checkout import LocalCheckout, find_flow
    from rigci.flows.plan import plan
    from rigci.flows.wire.spec import RunOptions

    options = RunOptions(**_options(inputs, jobs, device, tests, repeat))
    if not all(soc.strip() for soc in virtual or ()):
        raise InputError("--virtual needs the name of an SoC, such as SM8650")
    if stamp and not from_run:
        raise InputError(_STAMP_ALONE)
    if from_run is None:
        checkout = LocalCheckout.find(Path.cwd())
        chosen = find_flow(checkout, flow)
        plan(chosen.flow, event or Event.MANUAL, options)

    # Only now, so that a mistake in the flow or the flags is reported without this wait.
    from rigci import sources
    from rigci.local import local_farm

    with local_farm(only_runs=True) as local:
        farm = local.server.farm
        if from_run is None:
            source = sources.working_tree(farm, checkout, chosen, options, base)
        else:
            source = sources.earlier_run(farm, local.client, from_run, stamp, flow, options, base)
        if event:
            source = replace(source, origin=replace(source.origin, event=event))
        run_id = local.start_with_worker(source, virtual or (), slots)
        with local.cancelling(run_id):
            finish(local.client, run_id, json)


@app.command("try")
def try_flow(
    flow: Annotated[
        str | None, typer.Argument(metavar="FLOW", help="A flow's name, or its file.")
    ] = None,
    repo: Annotated[
        str | None,
        typer.Option(callback=filled, help="The farm's name for it, if the history does not tell."),
    ] = None,
    virtual: Annotated[list[str] | None, typer.Option(hidden=True)] = None,
    slots: Annotated[int | None, typer.Option(hidden=True)] = None,
    from_run: FromRun = None,
    stamp: Stamp = None,
    hold: Hold = None,
    event: AsEvent = None,
    base: Base = None,
    inputs: Inputs = None,
    jobs: Jobs = None,
    device: Device = None,
    tests: Tests = None,
    repeat: Repeat = 1,
    json: JsonFlag = False,
) -> None:
    """Run a flow on the farm, on the working tree with its uncommitted changes."""
    if virtual:
        raise InputError(
            "a try uses the farm's devices, so leave out --virtual; a job with `allow-virtual` may "
            "get a virtual one, and --device picks one that `rigci devices` lists"
        )
    if slots is not None:
        raise InputError("the farm's workers set how many jobs run at once, so leave out --slots")
    if stamp and not from_run:
        raise InputError(_STAMP_ALONE)

    from rigci.checkout import LocalCheckout
    from rigci.client import Client

    options, seconds = _options(inputs, jobs, device, tests, repeat), hold_seconds(hold)
    _require_a_farm()
    with Client() as client:
        if from_run and stamp:
            _require_stamp(client.run(from_run), stamp)
        run_id = client.try_flow(
            flow or "",
            repo=repo,
            from_run=from_run,
            base=base,
            event=event,
            hold=seconds,
            **options,
        )["id"]

        def cancel() -> None:
            with suppress(ConflictError):  # It has ended.
                client.cancel(run_id)

        with cancelling(run_id, cancel):
            if from_run:
                note(f"Trying what run {from_run} tested, not your working tree.")
            else:
                LocalCheckout.find(Path.cwd()).warn_of_omissions(home())
            finish(client, run_id, json)


@app.command()
def trigger(
    repo: Annotated[str, typer.Argument(help="A repository, as the server's config names it.")],
    flow: Annotated[str, typer.Argument(help="A flow's name.")],
    ref: Annotated[
        str | None,
        typer.Option(callback=filled, help="A branch, tag or commit; else the default branch."),
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Follow the run, and exit 1 if something blocks.")
    ] = False,
    hold: Hold = None,
    event: AsEvent = None,
    base: Base = None,
    inputs: Inputs = None,
    jobs: Jobs = None,
    device: Device = None,
    tests: Tests = None,
    repeat: Repeat = 1,
    json: JsonFlag = False,
) -> None:
    """Start a run on the farm."""
    from rigci.client import Client
    from rigci.display.summary import left_out
    from rigci.flows.wire.report import RunReport

    options = _options(inputs, jobs, device, tests, repeat)
    _require_a_farm()
    with Client() as client:
        started = client.trigger(
            repo,
            flow,
            ref=ref,
            base=base,
            event=event,
            hold=hold_seconds(hold),
            **options,
        )
        if wait:
            finish(client, started["id"], json)
        elif json:
            print_json(started)
        else:
            say(f"Started run {started['id']} ({started['status']}): {started['url']}")
            for line in left_out(RunReport.model_validate(started)):
                say(line)
            say_how_to_wait(started, hold)


def _require_stamp(run: "Json", stamp: str) -> None:
    from rigci.sources import stamp_of

    if stamp != stamp_of(run):
        raise NotFoundError(
            f"this command was printed for another run {run['id']} than the one at {farm_url()}; "
            "repeat a local run with `rigci run`"
        )


def _require_a_farm() -> None:
    if not farm_url():
        raise InputError(
            "no farm is named; run `rigci login URL` or set RIGCI_URL, or use `rigci run`"
        )


def _options(
    inputs: Sequence[str] | None,
    jobs: Sequence[str] | None,
    device: str | None,
    tests: Sequence[str] | None,
    repeat: int,
) -> "Json":
    values = {}
    for pair in inputs or ():
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise InputError(f"--input {pair!r} is not NAME=VALUE")
        values[name] = value
    # An unset shell variable must not quietly widen a run to every test or device.
    for flag, given in (("--job", jobs or ()), ("--test", tests or ()), ("--device", [device])):
        if "" in given:
            raise InputError(f"{flag} is empty; give it a value, or leave it out")
        if any(value and printable(value) != value for value in given):
            raise InputError(f"{flag} must be UTF-8 text without control characters")
    chosen = {"jobs": tuple(jobs or ()), "device": device, "tests": tuple(tests or ())}
    return {"inputs": values, "repeat": repeat, **chosen}
