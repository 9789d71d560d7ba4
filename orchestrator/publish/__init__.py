"""The way out: comments, statuses, the green branch and alerts."""
