"""Blame, measured with the `rigci` command on real projects."""
