"""Noticing that a branch has broken or recovered, finding the culprit, and telling a chat."""
