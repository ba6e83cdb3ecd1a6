"""The parts of TensorFlow that `tf` does not offer. `graph/tf1` stands in for most of them, or listens to them."""

from tensorflow.compiler.tf2xla.python import xla
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import config, op_callbacks, op_def_registry, random_seed, tensor_shape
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
    "SavedModel",
    "cond_v2",
    "config",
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
    "xla",
]
