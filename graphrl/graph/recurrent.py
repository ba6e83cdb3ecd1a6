"""An LSTM, written out because `tf.compat.v1.nn.rnn_cell` does not work under Keras 3."""

from __future__ import annotations

from graphrl.core.backend import tf
from graphrl.graph import initializers
from graphrl.graph.layers import matmul
from graphrl.graph.variables import scope, variable


def lstm(name: str, x: tf.Tensor, state: tf.Tensor, first: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
    """Apply an LSTM, and return an output for each row of `x` and the final state.

    Args:
        name: The layer's variable scope.
        x: [B, F] for one step, or [B * T, F] for B consecutive sequences.
        state: [B, 2H], the hidden state and the cell state.
        first: [B, T] for sequences: 1 where a step begins an episode, which clears the state.
    """
    size = state.shape[1] // 2
    with scope(name):
        init = initializers.uniform(size**-0.5)
        kernel = variable("input/kernel", [x.shape[1], 4 * size], init)
        recurrent = tf.convert_to_tensor(variable("recurrent/kernel", [size, 4 * size], init))
        bias = variable("bias", [4 * size], 0.0)
    inputs = tf.nn.bias_add(matmul(x, kernel), bias)  # One product for all steps.
    output, cell = tf.split(state, 2, axis=1)
    if first is None:
        output, cell = _step(inputs + matmul(output, recurrent), cell)
        return output, tf.concat([output, cell], axis=1)

    outputs, steps = [], tf.unstack(tf.reshape(inputs, [-1, first.shape[1], 4 * size]), axis=1)
    for step, keep in zip(steps, tf.unstack(1 - first[:, :, None], axis=1), strict=True):
        output, cell = _step(step + matmul(output * keep, recurrent), cell * keep)
        outputs.append(output)
    return tf.reshape(tf.stack(outputs, axis=1), [-1, size]), tf.concat([output, cell], axis=1)


def _step(gates: tf.Tensor, cell: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    input_gate, forget_gate, output_gate, candidate = tf.split(gates, 4, axis=1)
    # A forget bias of 1 makes a new network keep its cell state, so that early gradients reach back in time.
    cell = tf.sigmoid(forget_gate + 1) * cell + tf.sigmoid(input_gate) * tf.tanh(candidate)
    return tf.sigmoid(output_gate) * tf.tanh(cell), cell


def time_slice(parts: dict[str, tf.Tensor], length: int, start: int, stop: int) -> dict[str, tf.Tensor]:
    """Keep the steps `start:stop` of each sequence, in [B * length, ...] tensors."""
    return tf.nest.map_structure(
        lambda x: tf.reshape(tf.reshape(x, [-1, length, *x.shape[1:]])[:, start:stop], [-1, *x.shape[1:]]), parts
    )
