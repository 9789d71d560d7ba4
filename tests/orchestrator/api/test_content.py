import asyncio

import pytest
from starlette.exceptions import HTTPException

from rigci.orchestrator.api.content import ContentResponse
from rigci.orchestrator.files.uploads import StorageError

DATA = b"0123456789"


def ask(chunks=lambda start, size: iter([DATA[start : start + size]]), **headers):
    sent, named = [], [(k.replace("_", "-").encode(), v.encode()) for k, v in headers.items()]

    async def send(message):
        sent.append(message)

    response = ContentResponse(chunks, len(DATA), "text/plain", {"ETag": '"e"'})
    scope = {"type": "http", "headers": named, "asgi": {"spec_version": "2.4"}}
    asyncio.run(response(scope, None, send))
    body = b"".join(message["body"] for message in sent[1:])
    return sent[0]["status"], body, not sent[-1]["more_body"]


@pytest.mark.parametrize(
    ("wanted", "part"),
    {"7-": b"789", "2-3": b"23", "-2": b"89", "8-99": b"89", "-99": DATA}.items(),
)
def test_a_range_is_served(wanted, part):
    assert ask(range=f"bytes={wanted}", if_range='"e"') == (206, part, True)


def test_other_requests_get_the_whole_or_a_refusal():
    for headers in ({"range": "bytes=0-1,4-5"}, {"range": "bytes=1-", "if_range": '"other"'}):
        assert ask(**headers) == (200, DATA, True)
    with pytest.raises(HTTPException, match="416"):
        ask(range="bytes=10-")


def test_a_store_that_fails_never_gives_an_answer_that_seems_whole():
    def failing_after(*chunks):
        yield from chunks
        raise StorageError("down")

    with pytest.raises(StorageError):
        ask(lambda *_: failing_after())
    assert ask(lambda *_: failing_after(b"01")) == (200, b"01", False)
