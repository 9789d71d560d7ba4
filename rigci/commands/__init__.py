"""The subcommands, a module for each family, and the server that they talk to.

`rigci --help` imports them all, so each imports its heavy parts only when it runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rigci.home import farm_url

if TYPE_CHECKING:
    from rigci.client import Client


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
