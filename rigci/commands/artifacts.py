"""`rigci artifacts`."""

from pathlib import Path
from typing import Annotated

import typer

from flows.errors import InputError
from rigci.commands.look import RunId
from rigci.connect import connect
from rigci.output import JsonFlag, print_json, print_table

app = typer.Typer()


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
