"""The records that the server, its workers and its clients exchange."""
