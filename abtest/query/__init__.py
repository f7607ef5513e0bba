"""Queries as immutable nodes, and what engines spell differently. Nothing here runs one."""
