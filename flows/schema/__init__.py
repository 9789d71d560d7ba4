"""The keys of a flow file, and what each may hold."""
