"""`rigci demo`: a sample project, and a story told with real runs."""
