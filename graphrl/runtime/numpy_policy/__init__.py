"""Acting in NumPy, by a program that is derived from the policy's own graph."""
