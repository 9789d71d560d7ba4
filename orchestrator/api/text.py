"""Refusing JSON strings that are not text."""

import json
import re

from fastapi import HTTPException, Request

# A surrogate as an escape or in UTF-8, or the zero bytes of UTF-16, in which neither would show.
_SUSPECT = re.compile(rb"\\u[dD][89a-fA-F]|\xed[\xa0-\xbf]|\0")


async def well_formed(request: Request) -> None:
    """JSON can hold half a surrogate pair, which no database, file or answer can."""
    if request.scope["route"].body_field and _SUSPECT.search(await request.body()):
        try:
            json.dumps(await request.json(), ensure_ascii=False).encode()
        except ValueError:
            raise HTTPException(422, "the body holds text that is not valid Unicode") from None
