"""How much of a line, a message and a report is kept. Each is well above real sizes."""

from flows import excerpts

LINE_BYTES = 128 * 1024
MESSAGE_CHARACTERS = 16 * 1024
REPORT_CASES = 5_000_000
XML_TAG_BYTES = 64 * 1024 * 1024
XML_DEPTH = 200

_HELD = 16 * MESSAGE_CHARACTERS


def shorten(message: str) -> str:
    return excerpts.shorten(message, MESSAGE_CHARACTERS)


class Message:
    """Text that arrives in pieces, and is shortened whenever much has gathered."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._size = 0

    def add(self, text: str) -> None:
        self._pieces.append(text)
        self._size += len(text)
        if self._size > _HELD:
            kept = shorten("".join(self._pieces))
            self._pieces, self._size = [kept], len(kept)

    def add_line(self, line: str) -> None:
        self.add(line + "\n")

    def __str__(self) -> str:
        return shorten("".join(self._pieces).strip())
