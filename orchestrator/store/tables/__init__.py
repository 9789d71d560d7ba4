"""The schema. A change here needs a migration in `migrations/versions/`."""
