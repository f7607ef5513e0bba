"""Runs the queries in order, and turns their few rows into summaries."""
