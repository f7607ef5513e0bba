"""Data files as people save them, made ready for DuckDB to read."""
