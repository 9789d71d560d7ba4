"""Finding the server that a command talks to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rigci.client import Client


def farm_url() -> str | None:
    return os.environ.get("RIGCI_URL", "").strip().rstrip("/") or None


@contextmanager
def connect() -> Iterator["Client"]:
    """A client of the farm at `RIGCI_URL`, or else of the local runs in `RIGCI_HOME`."""
    if farm_url():
        from rigci.client import Client

        with Client() as client:
            yield client
    else:
        from rigci.local import local_farm

        with local_farm() as local:
            yield local.client
