"""The worker as a process: its queue, its heartbeat, and its line to the server."""
