"""The spec: its keys, their rules, and the loader that knows line numbers."""
