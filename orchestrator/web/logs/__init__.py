"""Showing a log of any size, a bounded piece at a time."""
