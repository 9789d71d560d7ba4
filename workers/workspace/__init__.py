"""A job's folder: its checkout, its artifacts, and the globs over it."""
