"""What rigci adds to a job, beside Buildbot and the bare floor: `make bench`."""
