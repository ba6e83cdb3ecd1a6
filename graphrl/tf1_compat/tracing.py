"""Traversal of a graph, backwards from its tensors."""

from __future__ import annotations

import hashlib
from collections.abc import Container, Iterable

from graphrl.core.backend import tf


def ancestors(outputs: Iterable[tf.Tensor], *, for_gradient: bool = False) -> set[tf.Operation]:
    """Return the outputs' ops and all that they depend on. `for_gradient` stops where a gradient would."""
    found: set[tf.Operation] = set()
    stack = [tf.convert_to_tensor(x).op for x in outputs]
    while stack:
        if (op := stack.pop()) not in found:
            found.add(op)
            if not (for_gradient and op.type in ("StopGradient", "Shape")):
                stack += [*(x.op for x in op.inputs), *op.control_inputs]
    return found


def variable_names(ops: Iterable[tf.Operation]) -> set[str]:
    return {op.name for op in ops if op.type == "VarHandleOp"}


def fingerprint(tensor: tf.Tensor, leaves: Container[tf.Operation] = ()) -> bytes:
    """Return a hash that is equal for tensors that are computed in the same way. All `leaves` hash alike."""
    digests: dict[tf.Operation, bytes] = {}
    for op in sorted(ancestors([tensor]), key=lambda op: op._id):  # Inputs are made before their consumers.
        parts = [op.name] if op.type in ("VarHandleOp", "Placeholder") else [op.type]
        attrs = op.node_def.attr
        parts += [f"{name}={attrs[name].SerializeToString()}" for name in sorted(attrs) if not name.startswith("_")]
        parts += [f"{digests[x.op].hex()}:{x.value_index}" for x in op.inputs]
        digests[op] = b"" if op in leaves else hashlib.sha256("\n".join(parts).encode()).digest()
    return digests[tensor.op] + bytes([tensor.value_index])
