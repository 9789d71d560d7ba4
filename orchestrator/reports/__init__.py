"""One report of a run, and the forms drawn from it."""
