"""Fuzzing the parsers that rigci wrote itself."""
