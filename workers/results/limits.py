"""How much of a line, a message and a report is kept. Each is well above real sizes."""

from collections import deque

LINE_BYTES = 128 * 1024
MESSAGE_CHARACTERS = 16 * 1024
REPORT_CASES = 5_000_000
XML_TAG_BYTES = 64 * 1024 * 1024
XML_DEPTH = 200

_HALF = MESSAGE_CHARACTERS // 2
_GAP = "\n[... cut ...]\n"


def shorten(message: str) -> str:
    """Keep both ends: an assertion comes first, a crash or an exception last."""
    if len(message) <= MESSAGE_CHARACTERS:
        return message
    return message[:_HALF] + _GAP + message[len(_GAP) - _HALF :]


class Message:
    """Text that arrives in pieces, of which only what `shorten` would keep is held."""

    def __init__(self) -> None:
        self._head = ""
        self._tail: deque[str] = deque()
        self._tail_size = 0

    def add(self, text: str) -> None:
        if len(self._head) < MESSAGE_CHARACTERS:
            self._head += text
            return
        self._tail.append(text)
        self._tail_size += len(text)
        while self._tail_size - len(self._tail[0]) >= MESSAGE_CHARACTERS:
            self._tail_size -= len(self._tail.popleft())

    def add_line(self, line: str) -> None:
        self.add(line + "\n")

    def __str__(self) -> str:
        return shorten((self._head + "".join(self._tail)).strip())
