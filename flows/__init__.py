"""What a flow is, and the records that the orchestrator and workers exchange."""
