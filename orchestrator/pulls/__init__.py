"""From pushes and pull requests to runs, and from runs to statuses and comments."""
