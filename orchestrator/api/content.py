"""Answering with a stream of stored bytes, whole or from a range."""

import logging
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from itertools import chain
from urllib.parse import quote

from starlette.concurrency import iterate_in_threadpool, run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from rigci.flows.errors import RigciError

logger = logging.getLogger(__name__)

_RANGE = re.compile(r"(?i)bytes=\s*([0-9]{0,18})-([0-9]{0,18})")
_PIECE = 256 << 10


async def _pieces(chunks: Iterator[bytes]) -> AsyncIterator[memoryview]:
    """asyncio copies whatever the socket cannot take at once, which is less of a small piece."""
    async for chunk in iterate_in_threadpool(chunks):
        for start in range(0, len(chunk), _PIECE):
            yield memoryview(chunk)[start : start + _PIECE]


class ContentResponse(StreamingResponse):
    def __init__(
        self,
        chunks: Callable[[int, int], Iterator[bytes]],
        size: int,
        media_type: str,
        headers: Mapping[str, str] = {},
        filename: str = "",
    ) -> None:
        """`chunks` is given a start and a number of bytes."""
        super().__init__((), 200, {**headers, "Accept-Ranges": "bytes"}, media_type)
        self._chunks, self._size = chunks, size
        if name := quote(filename):
            named = f'filename="{name}"' if name == filename else f"filename*=utf-8''{name}"
            self.headers["Content-Disposition"] = f"attachment; {named}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, end = 0, self._size
        if part := self._range(Headers(scope=scope)):
            self.status_code, (start, end) = 206, part
            self.headers["Content-Range"] = f"bytes {start}-{end - 1}/{self._size}"
        self.headers["Content-Length"] = str(end - start)

        def begin() -> Iterator[bytes]:
            chunks = self._chunks(start, end - start)
            return chain([next(chunks, b"")], chunks)

        # Until the first chunk is there, a failure can still be told as one.
        self.body_iterator = _pieces(await run_in_threadpool(begin))
        try:
            await super().__call__(scope, receive, send)
        except RigciError as error:
            # The receiver gets fewer bytes than were announced, and so asks again.
            logger.warning("a download broke off: %s", error)

    def _range(self, asked: Headers) -> tuple[int, int] | None:
        """Whoever asks for several ranges, or for one of other content, gets the whole."""
        found = _RANGE.fullmatch(asked.get("range", ""))
        if not (found and any(found.groups())):
            return None
        if asked.get("if-range") not in (None, self.headers.get("etag")):
            return None
        first, last = found.groups()
        start = int(first) if first else max(self._size - int(last), 0)
        end = min(int(last) + 1, self._size) if first and last else self._size
        if start >= end:
            message = f"that range is not within the {self._size} bytes"
            raise HTTPException(416, message, {"Content-Range": f"bytes */{self._size}"})
        return start, end
