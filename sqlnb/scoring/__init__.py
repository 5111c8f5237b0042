"""Plans and compiles the queries that score rows."""
