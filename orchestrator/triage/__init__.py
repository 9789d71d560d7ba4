"""Whose failure is it? Facts go in; verdicts and the experiments still wanted come out."""
