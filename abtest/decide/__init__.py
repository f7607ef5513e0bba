"""From measurements to a result: tests, families, checks, stopping and the verdict."""
