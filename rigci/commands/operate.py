"""`rigci doctor`, `backup`, `restore` and `audit`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from flows.errors import RigciError
from rigci.connect import connect
from rigci.output import JsonFlag, print_json, print_table, say
from rigci.signals import interrupting

app = typer.Typer()

Config = Annotated[Path, typer.Option(metavar="FILE", help="The server's config file.")]


@app.command()
def doctor(
    config: Annotated[
        Path, typer.Option(metavar="FILE", help="A server's or a worker's config file.")
    ],
    json: JsonFlag = False,
) -> None:
    """Check all that a server or worker needs, and say how to mend it. It changes nothing."""
    from rigci.doctor import examine

    findings = examine(config)
    failed = [finding.check for finding in findings if finding.state == "failed"]
    if json:
        print_json({"ok": not failed, "checks": [asdict(finding) for finding in findings]})
    else:
        width = max(len(finding.check) for finding in findings)
        for finding in findings:
            say(f"{finding.state:<7}  {finding.check:<{width}}  {finding.detail}")
            if finding.remedy:
                say(f"{'':<{width + 9}}  -> {finding.remedy}")
    if failed:
        raise RigciError(f"these checks failed: {', '.join(failed)}")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The .tar.gz file to write.")],
    config: Config,
    json: JsonFlag = False,
) -> None:
    """Save a farm's database, logs, artifacts and mirrors in one file. It may be serving."""
    from orchestrator.config.server import load_config
    from orchestrator.operations.backup import back_up

    with interrupting():
        contents = back_up(load_config(config), file)
    size = file.stat().st_size
    if json:
        print_json({"file": str(file), "bytes": size, **contents.model_dump(mode="json")})
    else:
        say(f"Wrote {file} ({size / 1e6:,.1f} MB; runs: {contents.runs}, files: {contents.files}).")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `rigci backup` wrote.")],
    config: Config,
    json: JsonFlag = False,
) -> None:
    """Fill a new, empty farm from a backup, before its server first starts."""
    from orchestrator.config.server import load_config
    from orchestrator.operations.backup import restore

    with interrupting():
        contents = restore(load_config(config), file)
    if json:
        print_json({"file": str(file), **contents.model_dump(mode="json")})
    else:
        counts = f"runs: {contents.runs}, files: {contents.files}"
        say(f"Restored the farm as it was at {contents.created:%F %R} UTC ({counts}).")


@app.command()
def audit(
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many entries.")] = 50,
    before: Annotated[
        int | None, typer.Option(metavar="ID", min=0, help="Only entries older than this one.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """List who approved, muted, drained or made a token, newest first. For admins."""
    with connect() as client:
        entries = client.audit(limit=limit, before=before)
    if json:
        print_json(entries)
        return
    words = ["actor", "action", "subject", "detail"]
    rows = ([e["id"], e["time"][:19].replace("T", " "), *map(e.get, words)] for e in entries)
    print_table(["id", "utc", *words], rows, "No entries.")
