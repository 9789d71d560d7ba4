"""Replacing secrets with `***`, in text and in a stream that arrives in pieces."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

MASK = b"***"
_SHORTEST_PART = 6
"""A shorter line of a secret, such as a lone brace, is not masked by itself."""
_PIECE = 12
_LONGEST_TOKEN = 240
"""Only so many bytes are looked for piece by piece, since each piece costs a pass over the log."""


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self.forms = tuple({form for value in values for form in _forms(value)})

    def mask(self, text: str, limit: int | None = None) -> str:
        """Text fit to store: masked, valid Unicode without NUL, and at most `limit` characters."""
        data = text.encode(errors="replace").replace(b"\0", b"")
        if self.forms:
            data = Masker(self).feed(data, last=True)
        text = data.decode(errors="replace")
        if limit is None or len(text) <= limit:
            return text
        # A traceback has its cause at the end, and most other messages at the start.
        cut = "\n[…]\n"
        half = (limit - len(cut)) // 2
        return text[:half] + cut + text[-half:]


class Masker:
    """Masks one stream. It holds back only an end that could be the start of a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._forms = secrets.forms
        self._held = b""
        self._covered = 0
        """How many of the held bytes belong to a secret whose mask has been given out."""

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        if not self._forms:
            return data
        data = self._held + data
        cut = len(data) if last else min(_open_end(data, form) for form in self._forms)
        pieces = []
        position = self._covered
        for start, end in sorted(span for form in self._forms for span in _spans(data, form)):
            if start >= cut:
                break
            if start >= position:
                pieces += [data[position:start], MASK]
            position = max(position, end)
        pieces.append(data[position:cut])
        self._held, self._covered = data[cut:], max(position - cut, 0)
        return b"".join(pieces)


def _forms(value: str) -> set[bytes]:
    """A secret as programs print it: whole, line by line, or encoded."""
    value = value.strip()
    if not value:
        return set()
    raw = value.encode(errors="replace")
    forms = {line.strip() for line in raw.splitlines()}
    forms |= {form.encode(errors="replace") for form in _escaped(value, raw)}
    for skipped in range(3):
        # These letters are the same whatever comes before and after the secret.
        whole_groups = raw[skipped:][: (len(raw) - skipped) // 3 * 3]
        forms.add(base64.b64encode(whole_groups))
        # The `base64` command breaks its lines, at places that depend on what comes before.
        for start in range(0, min(len(whole_groups), _LONGEST_TOKEN), _PIECE):
            forms.add(base64.b64encode(whole_groups[start : start + _PIECE]))
    forms.update(base64.encodebytes(raw[: len(raw) // 3 * 3]).split())
    return {raw} | {form for form in forms if len(form) >= _SHORTEST_PART}


def _escaped(value: str, raw: bytes) -> Iterator[str]:
    yield from (json.dumps(value, ensure_ascii=plain)[1:-1] for plain in (True, False))
    yield from (quote(raw), quote(raw, safe=""), quote_plus(raw))
    yield repr(value)[1:-1]
    yield value.replace("'", r"'\''")  # set -x
    yield re.sub(r'[\\"$`]', r"\\\g<0>", value)  # export -p


def _spans(data: bytes, form: bytes) -> Iterator[tuple[int, int]]:
    start = data.find(form)
    while start >= 0:
        yield start, start + len(form)
        start = data.find(form, start + 1)


def _open_end(data: bytes, form: bytes) -> int:
    """Where the longest end of `data` begins that more bytes could complete to `form`."""
    start = data.find(form[:1], max(len(data) - len(form) + 1, 0))
    while start >= 0 and not form.startswith(data[start:]):
        start = data.find(form[:1], start + 1)
    return len(data) if start < 0 else start
