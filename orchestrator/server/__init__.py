"""A running server: its HTTP listener, and the duties of the one that schedules."""

from rigci.orchestrator.server.server import Server

__all__ = ["Server"]
