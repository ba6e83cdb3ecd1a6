"""TensorFlow's private modules, imported in one place. `tf1_compat` patches or hooks most of them."""

# ruff: noqa: F401
# mypy: implicit-reexport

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
