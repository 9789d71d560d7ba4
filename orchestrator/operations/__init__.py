"""Keeping a farm going: retention, backups and metrics."""
