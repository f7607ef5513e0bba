"""A/B test analysis from one YAML spec to a decision and a report."""

__version__ = "0.1.0"
