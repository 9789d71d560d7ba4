"""Records: rows of the database, and what is stored in them as JSON."""
