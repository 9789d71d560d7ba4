"""Bytes to text, as a browser does it: UTF-8, or UTF-16 where a byte order mark says so.

Nothing is guessed from the content, so a stray byte spoils only itself.
"""

import codecs

import webencodings


def decode(data: bytes, *, errors: str = "replace") -> str:
    return decoder(errors=errors).decode(data, final=True)


def decoder(encoding: str = "utf-8", *, errors: str = "replace") -> webencodings.IncrementalDecoder:
    """For a stream. `encoding` is that of a file which declares its own and has no mark."""
    declared = webencodings.Encoding(encoding, codecs.lookup(encoding))
    return webencodings.IncrementalDecoder(declared, errors)
