"""From a request for a run to attempts on workers, and back to a result."""
