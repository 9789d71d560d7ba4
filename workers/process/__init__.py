"""Running programs on this host, and ending all that they start."""
