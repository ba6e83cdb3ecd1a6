"""The algorithms, one per file. `registry` looks them up by name."""
