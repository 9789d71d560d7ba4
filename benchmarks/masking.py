"""How fast a worker masks a log, and searches an artifact for secrets."""

import base64
import io
import random
import time
from pathlib import Path

from rigci.workers.agent.masking import Masker, Secrets
from rigci.workers.workspace.leaks import Leaks

CHUNK = 64 << 10
DICE = random.Random(0)
TOKEN = "rigci_" + base64.urlsafe_b64encode(DICE.randbytes(32)).decode()[:43]
KEY = base64.encodebytes(DICE.randbytes(2400)).decode()
SECRETS = {
    "a token": [TOKEN],
    "ten and a key": [TOKEN, KEY, *(DICE.randbytes(20).hex() for _ in range(9))],
}
LINES = {
    "plain": "I0102 03:04:05.678 graph.cc:117] prepared node conv2d_{}, 4096 bytes\n",
    "coloured": "\x1b[32m[ 42%]\x1b[m Building CXX object runtime/kernels/op_{}.cpp.o\n",
    "progress bars": "model-{}.bin:  42%|=========          | 1.2G/2.9G [00:12<00:17]\r",
    "a secret on each line": f"GET /items/{{}} with the header Authorization: Bearer {TOKEN}\n",
}


def speed(secrets: Secrets, log: bytes) -> float:
    masker, began = Masker(secrets), time.thread_time()
    for start in range(0, len(log), CHUNK):
        masker.feed(log[start : start + CHUNK])
    return len(log) / (time.thread_time() - began) / 1e6


def search_speed(values: list[str]) -> float:
    file, began = io.BytesIO(DICE.randbytes(1 << 20) * 100), time.thread_time()
    size = len(file.getvalue())
    Leaks({value: value for value in values}, Path(), bool).holds_secret("model", lambda: file)
    return size / (time.thread_time() - began) / 1e6


def main() -> None:
    for name, values in SECRETS.items():
        began = time.thread_time()
        secrets = Secrets(values)
        print(f"{name}: ready in {(time.thread_time() - began) * 1000:.1f} ms")
        for kind, line in LINES.items():
            log = "".join(map(line.format, range(10_000 if "secret" in kind else 100_000))).encode()
            small, large = speed(secrets, log), speed(secrets, log * 4)
            print(f"  {kind}: {large:.0f} MB/s of CPU; {small:.0f} at a quarter of the size")
        print(f"  an artifact: {search_speed(values):.0f} MB/s of CPU")


if __name__ == "__main__":
    main()
