"""Distributed CI for software that must be proved on hardware."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rigci.client import Client

__all__ = ["Client"]

VERSION = "0.1.0"

# A wheel has flows/, orchestrator/ and workers/ inside this folder. A clone has them beside it,
# with links from here that git leaves out on Windows.
if not os.path.isdir(os.path.join(__path__[0], "flows")):
    __path__.append(os.path.dirname(__path__[0]))


def __getattr__(name: str) -> object:
    # Loaded on first use, so that commands which need no HTTP start quickly.
    if name == "Client":
        from rigci.client import Client

        return Client
    raise AttributeError(f"module 'rigci' has no attribute {name!r}")
