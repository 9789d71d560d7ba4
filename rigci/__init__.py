"""Distributed CI for software that must be proved on hardware."""
