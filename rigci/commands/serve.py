"""`rigci serve` and `rigci worker`."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rigci.flows.errors import InputError
from rigci.home import logins_file, user
from rigci.output import note
from rigci.signals import interrupting

if TYPE_CHECKING:
    from rigci.workers.agent.worker import Worker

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
    from rigci.orchestrator.config.server import load_config
    from rigci.servicelog import start_logging

    config = load_config(file)
    start_logging(config, config.log_format)

    from rigci.orchestrator.server import Server

    with Server(config) as server:
        # A search of all objects stops every request, for a third of a second in a large lab.
        _collect_garbage(1000, 2, 5000)
        yield f"the farm at {server.url}"


def _collect_garbage(*thresholds: int) -> None:
    """For a process that lasts, once it has started. A command's own setting would let it swell."""
    gc.freeze()
    gc.callbacks.clear()
    gc.set_threshold(*thresholds)


@contextmanager
def _local_runs(port: int) -> Iterator[str]:
    from rigci.local import local_farm
    from rigci.orchestrator.model.records import Role

    with local_farm(listen=f"127.0.0.1:{port}") as local:
        if sys.stderr.isatty():
            # For a browser that comes through another user's relay, as it does under WSL.
            token = local.server.token(user(), Role.ADMIN)
            note(f"Only you are answered. If a page asks for a token, give it {token}")
        yield f"the runs in {local.server.farm.config.data} at {local.server.url}"


_log = logging.getLogger(__name__)


@app.command()
def worker(
    config: Annotated[Path, typer.Option(metavar="FILE", help="The worker's config file.")],
) -> None:
    """Run a farm's jobs on this host. The worker's token is in RIGCI_TOKEN.

    The first SIGTERM or Ctrl-C lets running jobs finish. A second stops them, to be redone.
    """
    from rigci.flows.wire.transport import is_token
    from rigci.workers.config import load_worker_config

    settings = load_worker_config(config)
    settings = settings.model_copy(update={"hide": (*settings.hide, logins_file().parent)})
    token = os.environ.get("RIGCI_TOKEN", "").strip()
    if not is_token(token):
        raise InputError(
            "RIGCI_TOKEN holds no token; on the server, make one with "
            f"`rigci token create {settings.name} --role worker --config FILE`"
        )

    from rigci.servicelog import start_logging
    from rigci.workers.agent.worker import Worker

    start_logging(settings, settings.log_format, worker=settings.name)
    running = Worker(settings, token)
    _obey_signals(running)
    running.start()
    _collect_garbage(700, 10, 10)  # Python's own: a job's objects are old by the time it ends.
    if running.ready:
        _log.info("%s takes jobs from %s", settings.name, settings.server)
    running.wait()
    _log.info("%s has left", settings.name)


def _obey_signals(running: "Worker") -> None:
    def drain() -> None:
        _log.info("draining: running jobs will finish; signal again to stop them")
        running.drain()

    def stop() -> None:
        _log.info("stopping the running jobs; signal again to exit at once")
        running.stop()

    # The guard ends whatever is still running after the last of these.
    answers = iter((drain, stop, lambda: os._exit(3)))

    def answer(*_: object) -> None:
        # On a thread, since the signal may have come while this one held a lock.
        threading.Thread(target=next(answers, None), daemon=True).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, answer)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, answer)
