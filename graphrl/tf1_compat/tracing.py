"""Following a graph backwards from its tensors."""

from __future__ import annotations

import hashlib
from collections.abc import Container, Iterable

from graphrl.core.backend import tf


def ancestors(outputs: Iterable[tf.Tensor | tf.Operation], *, for_gradient: bool = False) -> set[tf.Operation]:
    """The ops that the outputs depend on, and their own."""
    found: set[tf.Operation] = set()
    waiting = [x if isinstance(x, tf.Operation) else tf.convert_to_tensor(x).op for x in outputs]
    while waiting:
        if (op := waiting.pop()) not in found:
            found.add(op)
            if not (for_gradient and op.type in ("StopGradient", "Shape")):
                waiting += [*(x.op for x in op.inputs), *op.control_inputs]
    return found


def variable_names(ops: Iterable[tf.Operation]) -> set[str]:
    return {op.name for op in ops if op.type == "VarHandleOp"}


def structure(tensor: tf.Tensor, leaves: Container[tf.Operation] = ()) -> bytes:
    """The same for two tensors that are computed in the same way. All `leaves` count as one."""
    digests: dict[tf.Operation, bytes] = {}
    for op in sorted(ancestors([tensor]), key=lambda op: op._id):  # Inputs are made before their consumers.
        own = [op.name] if op.type in ("VarHandleOp", "Placeholder") else [op.type]
        own += [
            f"{name}={op.node_def.attr[name].SerializeToString()}"
            for name in sorted(op.node_def.attr)
            if name[0] != "_"
        ]
        own += [f"{digests[x.op].hex()}:{x.value_index}" for x in op.inputs]
        digests[op] = b"" if op in leaves else hashlib.sha256("\n".join(own).encode()).digest()
    return digests[tensor.op] + bytes([tensor.value_index])
