"""The private parts of TensorFlow that TF1 code passes through, and that `graph/tf1` stands in for or listens to."""

from tensorflow.python.framework import op_callbacks, op_def_registry, random_seed, tensor_shape
from tensorflow.python.ops import (
    cond_v2,
    control_flow_util,
    control_flow_util_v2,
    gen_random_ops,
    nn_ops,
    resource_variable_ops,
    variable_scope,
)

__all__ = [
    "cond_v2",
    "control_flow_util",
    "control_flow_util_v2",
    "gen_random_ops",
    "nn_ops",
    "op_callbacks",
    "op_def_registry",
    "random_seed",
    "resource_variable_ops",
    "tensor_shape",
    "variable_scope",
]
