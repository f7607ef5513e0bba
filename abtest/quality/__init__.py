"""Checks that refuse data which would mislead."""
