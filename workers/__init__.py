"""The worker: it claims attempts, runs their steps and reports what happened."""
