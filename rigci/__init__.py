"""Distributed CI for software that must be proved on hardware."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rigci.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that commands which need no HTTP start quickly.
    if name == "Client":
        from rigci.client import Client

        return Client
    raise AttributeError(f"module 'rigci' has no attribute {name!r}")
