"""Pure functions from summaries to results. Nothing here knows of YAML, SQL or HTML."""
