"""The subcommands, a module for each family, and the server that they talk to.

`rigci --help` imports them all, so each imports its heavy parts only when it runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rigci.flows.errors import InputError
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


def period_of(flag: str, text: str) -> float:
    """The seconds of a reservation."""
    from rigci.flows.fields import parse_duration

    try:
        seconds = parse_duration(text)
    except (InputError, ValueError) as error:
        raise InputError(f"{flag} {text}: {error}") from None
    if seconds > 30 * 86400:
        raise InputError(f"{flag} {text}: a reservation lasts at most 30d")
    return seconds
