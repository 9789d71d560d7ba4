"""All of blame: the results of a job, the experiments that it needs, and its verdicts."""
