"""What the server signs and later trusts: sessions, previews' addresses and forms' tokens.

A ticket names a token by its digest and never holds one, so it opens nothing in the API, and it
is worthless once that token is revoked.
"""

import hmac
import os
import secrets
from datetime import timedelta
from functools import cached_property
from typing import Any

import jwt
from filelock import FileLock

from orchestrator.farm import Farm

SESSION = timedelta(days=14)
PREVIEW = timedelta(hours=8)


class Tickets:
    def __init__(self, farm: Farm) -> None:
        self._farm = farm

    @cached_property
    def _key(self) -> bytes:
        """Kept in the data folder, so that it outlasts a restart and all servers share it."""
        path = self._farm.config.data / "pages.key"
        with FileLock(f"{path}.lock"):
            if not path.exists() or path.stat().st_size < 32:
                with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
                    file.write(secrets.token_hex(32))
            return path.read_bytes()

    def issue(self, purpose: str, digest: str, lasts: timedelta) -> str:
        until = int((self._farm.now() + lasts).timestamp())
        claims = {"aud": purpose, "sub": digest, "until": until, "jti": secrets.token_hex(4)}
        return jwt.encode(claims, self._key, "HS256")

    def digest_in(self, ticket: str, purpose: str) -> str | None:
        """None if the ticket is forged, too old, or for another purpose."""
        try:
            claims: dict[str, Any] = jwt.decode(ticket, self._key, ["HS256"], audience=purpose)
        except jwt.InvalidTokenError:
            return None
        return str(claims["sub"]) if claims["until"] > self._farm.now().timestamp() else None

    def form_token(self, cookie: str) -> str:
        return hmac.new(self._key, f"form {cookie}".encode(), "sha256").hexdigest()
