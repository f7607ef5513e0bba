"""Measurements of speed, memory and error rates. docs/ holds their results."""
