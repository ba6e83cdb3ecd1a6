"""Runs users' TensorFlow 1 code inside graphrl's graph.

TF1 code builds a network once, uses stateful ops, and leaves work in collections. graphrl calls a network function once
per use, and keeps all state explicit. `interceptor` bridges the two while a user's code runs, and `objective_checks`
inspects the result. These modules import TensorFlow, so import them only while building a graph.
"""
