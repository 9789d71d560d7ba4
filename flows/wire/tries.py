"""The limits of `rigci try`. Its requests are plain JSON to the command, which must start fast."""

LARGEST_TRY = 10**9
"""In bytes, of a request with its pack."""
MOST_IDS = 5000
