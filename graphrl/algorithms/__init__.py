"""The algorithms, one to a file. `graphrl.catalog` finds them by name."""
