"""A body arrives whole, however it is cut and whatever other connections send meanwhile."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor

import requests
from fastapi import Request, Response

from rigci.orchestrator.server.listener import HttpListener, bind


async def digest(scope, receive, send):
    body = await Request(scope, receive).body()
    await Response(hashlib.sha256(body).digest())(scope, receive, send)


def test_bodies_of_several_connections_stay_whole_and_apart():
    listening = bind("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listening.getsockname()[1]}/"

    def arrives(seed):
        chance = random.Random(seed)
        pieces = [chance.randbytes(chance.choice([1, 9, 5000, 300_000])) for _ in range(40)]
        whole = b"".join(pieces)
        with requests.Session() as session:
            session.trust_env = False
            answer = session.put(url, iter(pieces) if seed % 2 else whole, timeout=30)
        return answer.content == hashlib.sha256(whole).digest()

    listener = HttpListener(digest, listening, sockets=False)
    listener.start()
    try:
        with ThreadPoolExecutor(4) as senders:
            assert list(senders.map(arrives, range(4))) == [True] * 4
    finally:
        listener.stop(wait=True)
