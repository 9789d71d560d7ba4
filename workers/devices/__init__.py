"""Phones, boards and virtual devices: one file for each kind, and all they share above them."""
