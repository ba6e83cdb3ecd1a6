"""A run's folder and the formats of its files. Nothing here depends on an algorithm."""
