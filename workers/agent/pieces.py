"""Which pieces of a secret give it away, and which are text that anyone might print."""

import base64
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from rigci.workers.agent.renderings import NOISE, Rendering

IN_A_ROW = 12
SHORTEST_BARE = 8
"""With fewer characters besides noise, a piece is looked for only as it stands."""
_NOISE = NOISE.decode()
_SHORTEST_LINE = 6
_TELLING = 4
"""So many of a piece's characters must be the secret's own."""
_LONGEST_TOKEN = 128
_SHORTEST_PHRASE = 20

_COMMON = re.compile(
    r"""
    -----(?:BEGIN|END)\ [A-Z0-9 ]+-----
    | (?<![\w-])eyJ[\w-]+\.(?=eyJ)                         # a JWT's header
    | "(?:type|project_id|client_email|universe_domain|(?:auth|token)_uri|\w{1,20}_x509_cert_url)"
      \s*:\s*"[^"]*",?                                     # in Google's service accounts
    | (?<![][{},])[][{},]+$
    """,
    re.VERBOSE | re.MULTILINE,
)
_NAMES = re.compile(
    r"""
    [{,]?"[\w.$-]{1,40}"\s*:\s*(?:true|false|null)?        # a key of JSON
    | ^[ -]{0,40}[\w.-]{1,40}(?::(?=\s)|\ ?=(?=\ ?[^=\s]))   # of YAML, or of a file of variables
    | \b[a-z+]{2,20}://(?:[\w.-]+(?::\d+)?(?:/|(?=["\s])))?  # an address's scheme and host
    | (?<=@)[\w-]+\.[\w./:~-]+                             # and what follows its password
    """,
    re.VERBOSE | re.MULTILINE,
)
_REPEATS = re.compile(r"(.)\1{7,}")
_PUBLIC_KEY = re.compile(r"-----BEGIN (CERTIFICATE|PUBLIC KEY)-----[^-]*-----END \1-----")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")


class Piece(NamedTuple):
    text: bytes
    telling: bool
    """Otherwise it is masked only where it adjoins one that is."""
    first: bool


def for_output(secret: str) -> Iterator[Piece]:
    for form in _forms(secret):
        own = _own(form, _REPEATS)
        counts, bare = ([0, *accumulate(c not in _NOISE for c in text)] for text in (own, form))
        for start in range(max(len(form) - IN_A_ROW, 0) + 1):
            end = min(start + IN_A_ROW, len(form))
            # One that is mostly noise is also part of a longer one, which any quoting shows.
            longer = min(bisect_left(bare, bare[start] + SHORTEST_BARE), len(form))
            for past in {end, max(end, longer)}:
                telling = counts[past] - counts[start] >= min(_TELLING, counts[-1])
                yield from (Piece(one, telling, not start) for one in _spellings(form[start:past]))
        for line in map(str.strip, own.splitlines()):
            if _SHORTEST_LINE <= len(line) < IN_A_ROW and "\0" not in line:
                yield Piece(_bytes(line), True, True)


def for_files(secret: str) -> Iterator[bytes]:
    """Fewer, since a find fails the job: a program holds most words, and keys share much."""
    if len(secret) < (IN_A_ROW if secret.isalpha() else SHORTEST_BARE):
        return
    for form in _forms(secret):
        pieces = [form]
        for part in _own(form, _PUBLIC_KEY).split("\0"):
            part = part.strip(_NOISE + ",")
            if len(part) > _LONGEST_TOKEN or (len(part) >= 64 and "-----BEGIN" in form):
                # More than a private key has in common with its public one.
                pieces += [part[: len(part) * 2 // 3], part[len(part) // 3 :]]
            else:
                runs = (part[at : at + IN_A_ROW] for at in range(len(part) - IN_A_ROW + 1))
                pieces += [*filter(_looks_random, runs), *[part] * (len(part) >= _SHORTEST_PHRASE)]
        yield from (text for piece in pieces for text in _spellings(piece))


def _forms(secret: str) -> set[str]:
    """A secret that is JSON or an address is also printed without its escapes."""
    plain = Rendering(_bytes(secret)).unescaped().text.decode(errors="surrogateescape")
    return {secret.strip(), plain.strip() if len(plain) >= _SHORTEST_LINE else ""} - {""}


def _own(secret: str, also: re.Pattern[str]) -> str:
    """The secret with NUL in place of its common text, unless that is all there is to it."""

    def blank(found: re.Match[str]) -> str:
        is_name = found.re is _NAMES
        return found[0] if is_name and _looks_random(found[0]) else "\0" * len(found[0])

    own = secret
    for pattern in (also, _COMMON, _NAMES) if len(secret) > IN_A_ROW else ():
        own = pattern.sub(blank, own)
    return own if own.strip(_NOISE) else secret


def _looks_random(text: str) -> bool:
    return len(_SYLLABLE.findall(text)) > max(len(text) // 3, 4)


def _spellings(piece: str) -> set[bytes]:
    """As it is, in a form's data, and the letters of Base64 that no neighbour has a say in."""
    raw = _bytes(piece)
    found = {raw, raw.replace(b" ", b"+")}
    for before, skipped in enumerate((0, 2, 3)):
        letters = base64.b64encode(bytes(before) + raw)[skipped : (before + len(raw)) * 4 // 3]
        if len(letters) >= _SHORTEST_LINE:
            found |= {letters, letters.replace(b"+", b"-").replace(b"/", b"_")}
    return found


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
