"""Where a job's commands run: in bubblewrap, behind a worker's `wrapper`, or in a container."""
