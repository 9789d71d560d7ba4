"""The server's config file."""
