"""The exit marker: the only proof that a command on a device ran to its end."""

import math
import re
import secrets
import time

from workers.processes import Sink

_LINE_END = re.compile(rb"\r+\n")
_MOST_RETURNS = 8


class MarkedOutput:
    """Passes a command's output on with plain line ends, and takes its exit status out of it."""

    def __init__(self, output: Sink) -> None:
        self.status: int | None = None
        self.confirmed = False
        """Whether the condition given to `wrap` held once the command had ended."""
        self.seen = math.inf
        """When the marker arrived, by the monotonic clock."""
        self._output = output
        self._word = f"@{secrets.token_hex(8)}"
        # Neither form is in the command's own text, which `ps` on the device might print.
        self._opening = re.compile(rf"{self._word}:start\r*\n".encode())
        self._marker = f"{self._word}:exit=".encode()
        self._opened = False
        self._held = b""

    def wrap(self, line: str, condition: str = "false") -> str:
        """A line for `sh -c` that runs `line` between the two markers."""
        # The trap lets the marker be printed after a script's `kill 0`.
        return (
            f"exec 2>&1 </dev/null; trap : TERM INT; m={self._word}; "
            f'echo $m:start; ({line}); s=$?; {condition} && s=$s+; echo "$m:exit=$s;"'
        )

    def feed(self, data: bytes) -> None:
        if self.status is not None:
            return
        self._held += data
        if not self._opened:
            # What comes before the opening is the chatter of a login script.
            if not (opening := self._opening.search(self._held)):
                return
            self._opened, self._held = True, self._held[opening.end() :]
        text, marker, rest = self._held.partition(self._marker)
        if marker:
            self._held = marker + rest
            if found := re.match(rb"(\d+)(\+?);", rest):
                self.confirmed = bool(found[2])
                self.status, self.seen = int(found[1]), time.monotonic()
        else:
            start = text.rfind(self._marker[:1])
            cut = start if start >= 0 and self._marker.startswith(text[start:]) else len(text)
            cut = max(len(text[:cut].rstrip(b"\r")), cut - _MOST_RETURNS)
            text, self._held = text[:cut], text[cut:]
        if text:
            self._output(_LINE_END.sub(b"\n", text))

    def finish(self) -> None:
        """Pass on what was held back in case a marker or a line end followed."""
        if self._opened and self._held and not self._held.startswith(self._marker):
            self._output(self._held)
        self._held = b""
