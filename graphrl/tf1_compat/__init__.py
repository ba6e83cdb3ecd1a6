"""Running users' TensorFlow 1 code in graphrl's graph.

TF1 code builds a network once, with stateful ops, and leaves work in collections. graphrl calls a network function for
each use, and keeps all state explicit. While a user's code runs, this package bridges the two. Its modules import
TensorFlow, so import them only while building.
"""
