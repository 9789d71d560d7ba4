"""`rigci serve`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from flows.errors import InputError
from rigci.output import note
from rigci.signals import interrupting

app = typer.Typer()

LOCAL_PORT = 8700


@app.command()
def serve(
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The server's config file.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"Without a config, in place of {LOCAL_PORT}."),
    ] = None,
) -> None:
    """Serve a farm's API, pages and scheduler; without a config, your local runs."""
    if config and port is not None:
        raise InputError(f"--port is for local runs; set `listen` in {config}")
    serving = _farm(config) if config else _local_runs(LOCAL_PORT if port is None else port)
    with interrupting(), serving as what, suppress(KeyboardInterrupt):
        note(f"Serving {what}; Ctrl-C stops it.")
        while True:
            time.sleep(1)


@contextmanager
def _farm(file: Path) -> Iterator[str]:
    from orchestrator.config.server import load_config
    from rigci.servicelog import start_logging

    config = load_config(file)
    start_logging(config, config.log_format)

    from orchestrator.server import Server

    with Server(config) as server:
        yield f"the farm at {server.url}"


@contextmanager
def _local_runs(port: int) -> Iterator[str]:
    from rigci.local import local_farm

    with local_farm(listen=f"127.0.0.1:{port}") as local:
        yield f"the runs in {local.server.farm.config.data} at {local.server.url}"
