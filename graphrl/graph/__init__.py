"""Pure graph building: tensors in, tensors out.

Shapes use B for batch, T for time, A for discrete actions, D for action dimensions and F for features.
"""
