"""Large blobs straight to and from the farm's store, by addresses that the server signs.

It only saves the server work. After any trouble, the rest goes through the server.
"""

import io
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import BinaryIO

import requests

from rigci.flows.errors import InputError
from rigci.flows.wire.parts import PART_BYTES, Part, Parts, Source
from rigci.flows.wire.transport import RefusedError, UnreachableError, cause
from rigci.workers.agent.uplink import Channel, FileBody, StoppedError
from rigci.workers.process.commands import Stop

_log = logging.getLogger(__name__)
_PARTS_AT_ONCE = 4
_WAITS = (5, 30)


class Direct:
    def __init__(self, channel: Channel, *, offered: bool) -> None:
        self._channel, self._usable = channel, offered

    def takes(self, size: int) -> bool:
        return self._usable and size >= PART_BYTES

    @contextmanager
    def fetch(self, blob: str, headers: dict[str, str]) -> Iterator[requests.Response]:
        answer = self._channel.send("GET", f"/blobs/{blob}/address")
        address = Source.model_validate_json(answer.content).address
        with (
            self._session() as session,
            _checked(session.get(address, headers=headers, stream=True, timeout=_WAITS)) as found,
        ):
            yield found

    def send(self, upload: str, file: BinaryIO, size: int, stop: Stop) -> None:
        """Return once the store has every part."""
        reading, sent = threading.Lock(), set[int]()

        def put(part: Part) -> None:
            if stop() or not self._usable:
                return
            with reading:
                file.seek(part.start)
                if len(data := file.read(part.size)) < part.size:
                    raise InputError(f"{file.name} shrank while it was being kept")
            body = FileBody(io.BytesIO(data), part.size, stop)
            with self._session() as session:
                _checked(session.put(part.address, body, timeout=_WAITS)).close()
            sent.add(part.start)

        while not stop() and (parts := self._missing(upload, size)):
            if sent.intersection(part.start for part in parts):
                raise self._give_up("it does not keep what it is sent")
            with ThreadPoolExecutor(_PARTS_AT_ONCE) as threads:
                list(threads.map(put, parts))
        if stop():
            raise StoppedError

    def _missing(self, upload: str, size: int) -> tuple[Part, ...]:
        try:
            answer = self._channel.send("POST", f"/blobs/{upload}/parts?size={size}")
        except RefusedError as refusal:
            if refusal.status == 409:
                raise UnreachableError(str(refusal)) from refusal
            raise
        return Parts.model_validate_json(answer.content).missing

    @contextmanager
    def _session(self) -> Iterator[requests.Session]:
        try:
            with requests.Session() as session:
                session.auth = lambda request: request  # In place of .netrc's.
                session.max_redirects = 0
                yield session
        except requests.RequestException as error:
            # The library's own words may quote the address.
            why = cause(error)
            raise self._give_up(type(error).__name__ if "/" in why else why) from None

    def _give_up(self, why: str) -> UnreachableError:
        message = f"this worker cannot use the store ({why}), so files go through the server"
        if self._usable:
            _log.warning("%s", message)
        self._usable = False
        return UnreachableError(message)


def _checked(response: requests.Response) -> requests.Response:
    if response.status_code not in (200, 206):
        response.close()
        raise requests.HTTPError(f"HTTP {response.status_code}")
    return response
