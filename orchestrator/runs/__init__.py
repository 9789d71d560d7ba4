"""A run's life: planned, created, advanced job by job, and perhaps cancelled."""
