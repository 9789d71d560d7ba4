"""Tables, queries and files. The only place with SQL."""
