"""Many specs over the same large files: each file is read, typed and checked once for them all."""
