"""`rigci.Client`, the project's only public Python name."""

import logging
import math
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote

from rigci import downloads
from rigci.connection import Connection
from rigci.flows import errors
from rigci.flows.backoff import Backoff
from rigci.flows.wire.status import Status
from rigci.flows.wire.transport import (
    UnreachableError,
)
from rigci.home import farm_url

if TYPE_CHECKING:
    from rigci.adbport import AdbPort

Json = dict[str, Any]
T = TypeVar("T")

# How long the server holds a request open while nothing changes.
POLL_SECONDS = 20
_REST_PER_JOB = 0.003
_PAUSES = Backoff(first=0.1, longest=2)
_log = logging.getLogger(__name__)


class Client:
    """A rigci server's HTTP API. Results are the plain dicts and lists that `--json` prints.

    `url` and `token` default to `RIGCI_URL` and `RIGCI_TOKEN`, or else to those of `rigci login`.
    Once the server has answered, `wait`, `watch` and a followed `log` ride out an outage of up to
    `patience` seconds.
    """

    Error = errors.RigciError
    NotAllowedError = errors.NotAllowedError
    InputError = errors.InputError
    NotFoundError = errors.NotFoundError
    ConflictError = errors.ConflictError

    def __init__(
        self, url: str | None = None, token: str | None = None, *, patience: float = 300
    ) -> None:
        url = url or farm_url()
        if not url:
            raise errors.InputError(
                "no server is named; set RIGCI_URL to its address, or run `rigci login URL`"
            )
        self._http = Connection(url, token)
        self._patience = patience
        self.url = self._http.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, object] | None = None,
        body: object = None,
    ) -> Any:
        """Call any JSON route under `/api/v1`. Parameters that are None are left out."""
        with self._http.open(method, path, params=params, body=body) as response:
            return response.json() if response.content else None

    def trigger(
        self,
        repo: str,
        flow: str,
        *,
        ref: str | None = None,
        base: str | None = None,
        inputs: Mapping[str, str] | None = None,
        jobs: Sequence[str] = (),
        device: str | None = None,
        tests: Sequence[str] = (),
        repeat: int = 1,
        event: str | None = None,
        hold: float = 0,
    ) -> Json:
        """Start a run, and return it at once. With `event`, it has the jobs of that event.

        With `hold`, a failure's device is reserved for so many seconds, with the job's folder.
        """
        body = _wish(base, inputs, jobs, device, tests, repeat, event, hold)
        return self._post("/runs", body | {"repo": repo, "flow": flow, "ref": ref})

    def try_flow(
        self,
        flow: str,
        *,
        folder: str | os.PathLike[str] = ".",
        from_run: int | None = None,
        repo: str | None = None,
        base: str | None = None,
        inputs: Mapping[str, str] | None = None,
        jobs: Sequence[str] = (),
        device: str | None = None,
        tests: Sequence[str] = (),
        repeat: int = 1,
        event: str | None = None,
        hold: float = 0,
    ) -> Json:
        """As `trigger`, on the working tree of the checkout that holds `folder`.

        With `from_run`, on what that run tested, with its inputs and base, and by default its flow.
        """
        if from_run:
            run = self.run(from_run)
            body = _wish(base, inputs, jobs, device, tests, repeat, event or run["event"], hold)
            body |= {"repo": repo or run["repo"], "flow": flow or run["flow"], "ref": run["tested"]}
            return self._post("/tries", body | {"from_run": from_run})

        from rigci import tries
        from rigci.checkout import LocalCheckout

        checkout = LocalCheckout.find(Path(folder).absolute())
        body = _wish(base, inputs, jobs, device, tests, repeat, event, hold)
        return tries.send(self._http, checkout, flow, body | {"repo": repo})

    def runs(
        self,
        *,
        repo: str | None = None,
        flow: str | None = None,
        branch: str | None = None,
        status: str | None = None,
        pr: int | None = None,
        limit: int = 20,
        before: int | None = None,
    ) -> list[Json]:
        """Runs, newest first. For the next page, pass the last one's id as `before`."""
        filters = {"repo": repo, "flow": flow, "branch": branch, "status": status, "pr": pr}
        return self._list("/runs", {**filters, "limit": limit, "before": before})

    def run(self, run_id: int) -> Json:
        return dict(self.request("GET", f"/runs/{run_id}"))

    def watch(self, run_id: int) -> Iterator[Json]:
        """Yield the run now and after changes, the finished run last."""
        run = self.run(run_id)
        yield run
        while not Status(run["status"]).finished:
            # Changes that come meanwhile are reported together, which spares the server.
            time.sleep(min(_REST_PER_JOB * len(run["jobs"]), 1))
            seen = run["revision"]
            run = self._long_poll(partial(self._poll, run_id, seen))
            if run["revision"] != seen:
                yield run

    def wait(self, run_id: int, *, timeout: float | None = None) -> Json:
        """The run, once it and its triage have finished. Raises `TimeoutError`."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            left = max(deadline - time.monotonic(), 0)
            run = self._long_poll(partial(self._poll, run_id, None), left)
            if Status(run["status"]).finished:
                return run
            if time.monotonic() >= deadline:
                raise TimeoutError(f"run {run_id} is still {run['status']} after {timeout:g} s")

    def cancel(self, run_id: int) -> Json:
        return self._post(f"/runs/{run_id}/cancel")

    def rerun(self, run_id: int, *, failed: bool = False, hold: float = 0) -> Json:
        """Start a new run of the same commit; with `failed`, of the jobs that did not pass."""
        return self._post(f"/runs/{run_id}/rerun", {"failed": failed, "hold": hold})

    def approve(self, run_id: int) -> Json:
        """Let a fork's commit run."""
        return self._post(f"/runs/{run_id}/approve")

    def accept_metrics(self, run_id: int, *, metrics: Sequence[str] = ()) -> Json:
        """Make the run's figures the default branch's level; by default all that it declares."""
        names = [metrics] if isinstance(metrics, str) else list(metrics)
        return self._post(f"/runs/{run_id}/metrics/accept", {"metrics": names})

    def report(self, run_id: int, format: str = "text") -> str:
        """The run as `text`, `markdown`, `junit` or `html`."""
        with self._http.open("GET", f"/runs/{run_id}/report", params={"format": format}) as answer:
            return answer.content.decode(errors="replace")

    def cases(self, job_id: int) -> list[Json]:
        """Every test of a job, with its status over all tries."""
        return self._list(f"/jobs/{job_id}/cases")

    def log(self, attempt_id: int, *, offset: int = 0, follow: bool = False) -> Iterator[bytes]:
        """Yield an attempt's log in pieces; with `follow`, until the attempt ends."""
        while True:
            ask = partial(self._log_piece, attempt_id, offset)
            piece, size, complete = self._long_poll(ask) if follow else ask(0)
            if piece:
                yield piece
            offset += len(piece)
            if offset >= size and (complete or not follow):
                return

    def artifacts(self, run_id: int) -> list[Json]:
        return self._list(f"/runs/{run_id}/artifacts")

    def download(self, artifact: Json, to: str | os.PathLike[str]) -> None:
        """Save one of `artifacts()` as the file `to`, with its mode, if its hash is right."""
        path = f"/jobs/{artifact['job_id']}/artifacts/{quote(artifact['path'])}"
        with self._http.open("GET", path) as response:
            chunks = response.iter_content(1 << 20)
            downloads.save(chunks, Path(to), artifact["sha256"], artifact["mode"])

    def workers(self) -> list[Json]:
        return self._list("/workers")

    def drain(self, worker: str) -> Json:
        """Give a worker no more jobs; those that it has will finish."""
        return self._post(f"/workers/{quote(worker, safe='')}/drain")

    def resume(self, worker: str) -> Json:
        return self._post(f"/workers/{quote(worker, safe='')}/resume")

    def queue(self) -> list[Json]:
        """The jobs that wait, and what for."""
        return self._list("/queue")

    def devices(self) -> list[Json]:
        return self._list("/devices")

    def reserve(
        self, *, seconds: float, soc: str | None = None, serial: str | None = None, note: str = ""
    ) -> Json:
        """Keep jobs off one device for a time, and return that device."""
        body = {"soc": soc, "serial": serial, "seconds": seconds, "note": note}
        return self._post("/devices/reserve", body)

    def release(self, serial: str) -> Json:
        return self._post(f"/devices/{quote(serial, safe='')}/release")

    def shell(
        self,
        serial: str,
        command: str | Sequence[str] = "",
        *,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        stderr: IO[bytes] | None = None,
    ) -> int:
        """Run a command line, or a list of words, on a reserved device. Returns its status.

        Output goes to this process's own by default. Between two terminals it is a terminal too.
        """
        from rigci import desk

        line = command if isinstance(command, str) else shlex.join(command)
        out = stdout or sys.stdout.buffer, stderr or sys.stderr.buffer
        return desk.converse(self._http, serial, desk.call_of("shell", line), stdin, *out)

    def console(
        self, serial: str, *, stdin: bytes | IO[bytes] = b"", stdout: IO[bytes] | None = None
    ) -> None:
        """Send `stdin` to the serial console, and copy what it prints until it is quiet for 2 s.

        Without any input, it copies until the reservation ends.
        """
        from rigci import desk

        out = stdout or sys.stdout.buffer
        desk.converse(self._http, serial, desk.call_of("console"), stdin, out, out)

    def push(self, serial: str, local: str | os.PathLike[str], remote: str = ".") -> None:
        """Copy a file or folder to a reserved device. A relative path starts in its folder."""
        from rigci import desk

        desk.push(self._http, serial, Path(local), remote)

    def pull(self, serial: str, remote: str, local: str | os.PathLike[str] = ".") -> Path:
        """The reverse of `push`. Returns where it is now."""
        from rigci import desk

        return desk.pull(self._http, serial, remote, Path(local))

    def power(self, serial: str, action: str) -> None:
        """Switch a reserved device `on` or `off`, or `cycle` it."""
        from rigci import desk

        desk.converse(self._http, serial, desk.call_of("power", action), b"", BytesIO(), BytesIO())

    def adb(
        self, serial: str, port: int = 0, *, complain: Callable[[str], None] = _log.warning
    ) -> AbstractContextManager["AdbPort"]:
        """Meanwhile `adb connect` finds a reserved phone at the result's `address`."""
        from rigci import adbport

        return adbport.serving(self._http, serial, port, complain)

    def quarantine(self, serial: str, reason: str) -> Json:
        return self._post(f"/devices/{quote(serial, safe='')}/quarantine", {"reason": reason})

    def restore(self, serial: str) -> Json:
        return self._post(f"/devices/{quote(serial, safe='')}/restore")

    def audit(self, *, limit: int = 50, before: int | None = None) -> list[Json]:
        """Who approved, muted or changed what, newest first."""
        return self._list("/audit", {"limit": limit, "before": before})

    def _list(self, path: str, params: Mapping[str, object] | None = None) -> list[Json]:
        return list(self.request("GET", path, params=params))

    def _post(self, path: str, body: object = None) -> Json:
        return dict(self.request("POST", path, body=body))

    def _long_poll(self, ask: Callable[[float], T], limit: float = math.inf) -> T:
        """Call `ask` with the seconds for which the server may hold the request.

        Only a server that has answered before is waited for, so a wrong address fails at once.
        """
        if not self._http.reached:
            return ask(0)
        return patiently(partial(ask, min(POLL_SECONDS, limit)), min(self._patience, limit))

    def _poll(self, run_id: int, after: int | None, wait: float) -> Json:
        """The run, once it has finished or its revision is past `after`, or in `wait` seconds."""
        params = {"after": after, "wait": wait}
        with self._http.open("GET", f"/runs/{run_id}", params=params, timeout=wait + 30) as answer:
            return dict(answer.json())

    def _log_piece(self, attempt_id: int, offset: int, wait: float) -> tuple[bytes, int, bool]:
        path, params = f"/attempts/{attempt_id}/log", {"offset": offset, "wait": wait}
        with self._http.open("GET", path, params=params, timeout=wait + 30) as answer:
            size = int(answer.headers["X-Rigci-Size"])
            piece = b"".join(answer.iter_content(1 << 20))
            return piece, size, answer.headers["X-Rigci-Complete"] == "true"


def _wish(
    base: str | None,
    inputs: Mapping[str, str] | None,
    jobs: Sequence[str],
    device: str | None,
    tests: Sequence[str],
    repeat: int,
    event: str | None,
    hold: float,
) -> Json:
    """A server of the first release refuses the later keys, so they go only when they are set."""
    return {
        "base": base,
        "inputs": dict(inputs or {}),
        "jobs": [jobs] if isinstance(jobs, str) else list(jobs),
        "device": device,
        "tests": [tests] if isinstance(tests, str) else list(tests),
        "repeat": repeat,
    } | {key: value for key, value in (("event", event), ("hold", hold)) if value}


def patiently(ask: Callable[[], T], seconds: float) -> T:
    """Repeat a request that is safe to repeat, through an outage of up to `seconds`."""
    deadline, pauses = None, iter(_PAUSES)
    while True:
        try:
            return ask()
        except UnreachableError:
            if deadline is None:
                deadline = time.monotonic() + seconds
            left = deadline - time.monotonic()
            if left <= 0:
                raise
            time.sleep(min(next(pauses), left))
