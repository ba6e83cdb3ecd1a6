"""A run's folder and the formats of its files. Nothing here knows an algorithm."""
