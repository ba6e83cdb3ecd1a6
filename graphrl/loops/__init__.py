"""The training loops, one for each kind of data, and the collector and evaluator that act in environments."""
