"""A SQLite database as a world: one seed in memory, and for each episode the rows that differ."""
