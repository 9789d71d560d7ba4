"""The server: it plans runs, places jobs, keeps results and reports them."""
