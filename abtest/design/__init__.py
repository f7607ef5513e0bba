"""Help before an experiment is trusted: a first spec, its size, and its false-positive rate."""
