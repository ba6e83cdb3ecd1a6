"""The algorithms, one to a file. `graphrl.algorithms.registry` finds them by name."""
