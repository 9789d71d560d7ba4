"""uvicorn on a thread, starting and stopping without its usual pauses."""

import asyncio
import socket
import threading

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from rigci.flows.errors import RigciError
from rigci.flows.wire.calls import LARGEST_MESSAGE

_READ_BYTES = 1 << 20
_reading = threading.local()


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise RigciError(f"cannot listen on {host}:{port}: {cause}") from None
    # Accepted sockets inherit it; asyncio sets it only on sockets that it made itself.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


class _Http(HttpToolsProtocol, asyncio.BufferedProtocol):
    """Takes a large body in fewer reads, and with fewer copies."""

    def get_buffer(self, sizehint: int) -> memoryview:
        """A listener's connections share one, since the parser copies what it keeps."""
        buffer: memoryview = _reading.buffer
        return buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(_reading.buffer[:nbytes])

    def on_body(self, body: bytes) -> None:
        # uvicorn adds it to what waits, and makes bytes of that. Neither copies a first piece now.
        if not (waiting := self.cycle.body):
            self.cycle.body = b""  # type: ignore[assignment]
        elif not isinstance(waiting, bytearray):
            self.cycle.body = bytearray(waiting)
        super().on_body(body)


class HttpListener(uvicorn.Server):
    def __init__(self, app: ASGIApp, listening: socket.socket, *, sockets: bool = True) -> None:
        config = uvicorn.Config(
            app,
            http=_Http,
            ws="websockets-sansio" if sockets else "none",
            ws_max_size=LARGEST_MESSAGE,
            ws_ping_interval=None,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(
            target=self._run, args=[listening], name="http", daemon=True
        )

    def _run(self, listening: socket.socket) -> None:
        _reading.buffer = memoryview(bytearray(_READ_BYTES))
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self.serve([listening]))

    async def main_loop(self) -> None:
        await self.on_tick(0)
        await self._stopping.wait()

    def start(self) -> None:
        """Connections queue on the bound socket, so there is nothing to wait for."""
        self._thread.start()

    def stop(self, *, wait: bool) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        if wait:
            self._thread.join()
