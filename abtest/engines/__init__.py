"""Where queries run. An engine connects, names a relation for each source, and fetches."""
