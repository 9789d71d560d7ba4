"""`rigci tests`, `metrics`, `bisect` and `green`."""

from contextlib import ExitStack, suppress
from datetime import UTC, date, datetime, time, timedelta
from time import sleep
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from rigci.commands import connect
from rigci.flows.backoff import Backoff
from rigci.flows.errors import InputError
from rigci.home import farm_url
from rigci.orchestrator.reports.wording import duration, shorten
from rigci.output import JsonFlag, ago, filled, handed_on, note, print_json, print_table, say

if TYPE_CHECKING:
    from rigci.client import Client, Json

app = typer.Typer()

tests = typer.Typer()

app.add_typer(tests, name="tests")

metrics = typer.Typer(help="Set the level that the default branch's metrics are held to.")

app.add_typer(metrics, name="metrics", no_args_is_help=True)

Id = Annotated[str, typer.Argument(metavar="ID", help="A test's exact id.")]

Repo = Annotated[str | None, typer.Option(callback=filled, help="Only this repository.")]

_SHOWN = 20


@tests.callback(invoke_without_command=True)
def listing(
    context: typer.Context,
    repo: Repo = None,
    search: Annotated[str, typer.Option(help="Only tests whose ids hold this text.")] = "",
    limit: Annotated[int, typer.Option(min=1, max=1000, help="Rows in each list.")] = 10,
    json: JsonFlag = False,
) -> None:
    """List the flakiest, slowest and failing tests; show or mute one."""
    if handed_on(context, json):
        return
    with connect() as client:
        params = {"repo": repo, "search": search, "limit": limit}
        found = client.request("GET", "/tests", params=params)
    if json:
        print_json(found)
        return
    tables = {
        "Failing": (["since"], [(s, _since(s)) for s in found["failing"]]),
        "Flakiest": (["flaked"], [(s, _flaked(s)) for s in found["flakiest"]]),
        "Slowest": (["takes"], [(s, duration(s["duration"])) for s in found["slowest"]]),
    }
    if not any(found.values()):
        such = "test that matches" if search else "test"
        say(f"No {such} has failed, flaked or been timed yet.")
    for title, (columns, rows) in tables.items():
        if rows:
            say(title)
            print_table(["test", *columns, "job"], [(s["test"], x, _where(s)) for s, x in rows])
            say()
    if found["muted"]:
        say("Muted")
        muted = [(m["test"], _moment(m["until"]), m["actor"], m["reason"]) for m in found["muted"]]
        print_table(["test", "until", "by", "reason"], muted)


@tests.command()
def show(test: Id, repo: Repo = None, json: JsonFlag = False) -> None:
    """One test's history, by job and by device."""
    with connect() as client:
        found = client.request("GET", "/tests/history", params={"test": test, "repo": repo})
    if json:
        print_json(found)
        return
    for muted in found["muted"]:
        say(_muted(muted) + "\n")
    print_table(
        ["job", "flaked", "takes", "failing since"],
        [(_where(s), _flaked(s), _takes(s), _since(s)) for s in found["series"]],
        "It has not executed in a finished job.",
    )
    if not found["executions"]:
        return
    say()
    kinds = ["passed", "failed", "flaky", "skipped"]
    rows = [(_device(d), d["soc"], *(d["tests"][kind] for kind in kinds)) for d in found["devices"]]
    print_table(["device", "soc", *kinds], rows)
    say()
    columns = ["run", "commit", "job", "device", "status", "when", "message"]
    print_table(columns, map(_execution, found["executions"][:_SHOWN]))


@tests.command()
def mute(
    test: Id,
    until: Annotated[
        str, typer.Option(metavar="DATE", help="Its last day, a time, or a span such as 7d.")
    ],
    reason: Annotated[str, typer.Option(help="Why, for others to read.")] = "",
    repo: Repo = None,
    json: JsonFlag = False,
) -> None:
    """Keep one test's failures from blocking, for a while. It still runs."""
    body = {"test": test, "until": _end(until).isoformat(), "reason": reason, "repo": repo}
    with connect() as client:
        muted = client.request("POST", "/mutes", body=body)
    if json:
        print_json(muted)
    else:
        say(_muted(muted))


@tests.command()
def unmute(test: Id, repo: Repo = None, json: JsonFlag = False) -> None:
    """Let a muted test block again."""
    with connect() as client:
        ended = client.request("DELETE", "/mutes", params={"test": test, "repo": repo})
    if json:
        print_json(ended)
    else:
        say(f"{test} blocks again when it fails.")


def _end(text: str) -> datetime:
    """A day lasts to its end, and a time without a zone is in UTC."""
    from rigci.flows.fields import parse_duration

    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time(23, 59, 59), UTC)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    with suppress(InputError, OverflowError):
        return datetime.now(UTC) + timedelta(seconds=parse_duration(text))
    raise InputError(f"--until {text}: expected a date such as 2027-03-01, or a span such as 7d")


def _moment(iso: str) -> str:
    return f"{datetime.fromisoformat(iso):%Y-%m-%d %H:%M} UTC"


def _muted(mute: "Json") -> str:
    why = f": {mute['reason']}" if mute["reason"] else "."
    who = f"in {mute['repo']} by {mute['actor']}"
    return f"{mute['test']} is muted {who} until {_moment(mute['until'])}{why}"


def _where(series: "Json") -> str:
    soc = series["soc"] if series["soc"] and series["soc"] not in series["job"] else ""
    inputs = " ".join(f"{name}={value}" for name, value in series["inputs"].items())
    details = ", ".join(filter(None, [soc, "virtual" * series["virtual"], shorten(inputs, 60)]))
    return f"{series['repo']}/{series['flow']}/{series['job']}" + (
        f" [{details}]" if details else ""
    )


def _flaked(series: "Json") -> str:
    return f"{series['flakes']} of {series['runs']}"


def _takes(series: "Json") -> str:
    return "" if series["duration"] is None else duration(series["duration"])


def _since(series: "Json") -> str:
    commit = series["failing_since"]
    return f"{commit[:7]} (run {series['failing_since_run']})" if commit else ""


def _device(row: "Json") -> str:
    return f"{row['device'] or 'host'}{' (virtual)' if row['virtual'] else ''}"


def _execution(one: "Json") -> list[object]:
    status = "infra" if one["withdrawn"] and one["status"] != "passed" else one["status"]
    what = [one["run"], one["commit"][:7], one["job"], _device(one), status]
    return [*what, ago(one["time"]), shorten(" ".join(one["message"].split()), 60)]


@metrics.command()
def accept(
    run: Annotated[int, typer.Argument(metavar="RUN", min=1, help="A run of the default branch.")],
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this metric. It may be repeated.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Make that run's figures the level to compare with."""
    with connect() as client:
        found = client.accept_metrics(run, metrics=metric or ())
    if json:
        print_json(found)
        return
    say(f"{found['commit'][:7]} is now the level of:")
    rows = [
        (
            one["name"],
            one["job"],
            f"{one['value']:g}",
            "" if one["base"] is None else f"{one['base']:g}",
        )
        for one in found["metrics"]
    ]
    print_table(["metric", "job", "figure", "was"], rows)
    if found["rerun"]:
        say(f"Run {found['rerun']} repeats the jobs that failed against the old level.")


_OUTAGE_SECONDS = 120

_PAUSES = Backoff(first=0.05, longest=2, growth=1.1)


@app.command()
def bisect(
    run: Annotated[int, typer.Argument(metavar="RUN", min=1, help="A run that failed or flaked.")],
    test: Annotated[
        str | None,
        typer.Option(
            metavar="ID", callback=filled, help="Find the commit that made it fail or flake."
        ),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", callback=filled, help="Find the commit that made it worse."),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Find the first bad commit, running only what failed."""
    with ExitStack() as stack:
        if farm_url():
            client = stack.enter_context(connect())
        else:
            from rigci.local import local_farm

            local = stack.enter_context(local_farm())
            local.start_worker_for(run)
            client = local.client
        found = _wait(client, run, {"metric": metric, "test": test})
    if json:
        print_json(found)
    elif found["culprit"]:
        kind = "flaky" if found["flaky"] else "bad"
        say(f"{found['culprit']} is the first {kind} commit: {found['title']}")
        if found["metric"]:
            say(found["evidence"])
        elif found["evidence"]:
            (say if found["flaky"] else note)(f"With it, {found['evidence']}.")
    else:
        say(f"No single commit could be named: {found['message']}")


def _wait(client: "Client", run: int, subject: "Json") -> "Json":
    from rigci.client import patiently

    path = f"/runs/{run}/bisection"
    found: Json = client.request("POST", path, body=subject)
    tests = found["tests"]
    what = f"{len(tests)} tests" if len(tests) > 1 else next(iter(tests), "the failed step")
    note(f"Bisecting {found['metric'] or what} in {found['job']}.")
    told, pauses = set[str](), iter(_PAUSES)
    while True:
        lines = [f"  {commit[:7]} {mark}" for commit, mark in found["marks"].items()]
        lines += [
            f"  {commit[:7]} "
            + ("failed {failures} of {tries}".format(**rate) if rate["tries"] else "skip")
            for commit, rate in found["rates"].items()
        ]
        for line in lines:
            if line not in told:
                note(line)
        told.update(lines)
        if found["finished"]:
            return found
        sleep(next(pauses))
        found = patiently(lambda: client.request("GET", path, params=subject), _OUTAGE_SECONDS)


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
