"""The way in from a forge or a remote: polls, webhooks, pushes and comments."""
