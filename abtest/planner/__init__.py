"""From what metrics declare to queries. `binding` types the sources; the rest runs no query."""
