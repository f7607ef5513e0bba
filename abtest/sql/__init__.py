"""User expressions and the one query builder. Nothing here runs a query."""
