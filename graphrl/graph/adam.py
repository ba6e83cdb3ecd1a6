"""Adam (Kingma and Ba, 2015, arXiv:1412.6980) on TensorFlow's fused op, with named state."""

from __future__ import annotations

from collections.abc import Sequence

from graphrl.backend import tf
from graphrl.graph.variables import name_of, scope, variable

BETAS = (0.9, 0.999)


class Adam:
    """Its variables are made once, here, so that `apply` can be built in any loop or branch."""

    def __init__(self, name: str, variables: Sequence[tf.Variable], epsilon: float) -> None:
        self.variables, self._epsilon = list(variables), epsilon
        with scope(f"adam/{name}"):
            self._powers = [variable(f"beta{i + 1}_power", [], beta, trainable=False) for i, beta in enumerate(BETAS)]
            self._slots = [
                [variable(f"{name_of(var)}/{slot}", var.shape.as_list(), 0.0, trainable=False) for slot in "mv"]
                for var in variables
            ]

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> tf.Operation:
        powers = [power.read_value() for power in self._powers]
        # The op's epsilon is the paper's "epsilon hat". Scaled like this it acts as in Algorithm 1 and in PyTorch.
        epsilon = self._epsilon * tf.sqrt(1 - powers[1])
        betas = [tf.constant(beta) for beta in BETAS]
        steps = [
            tf.raw_ops.ResourceApplyAdam(
                var=var.handle, m=m.handle, v=v.handle, grad=gradient, lr=rate, epsilon=epsilon,
                beta1=betas[0], beta2=betas[1], beta1_power=powers[0], beta2_power=powers[1],
            )
            for var, (m, v), gradient in zip(self.variables, self._slots, gradients, strict=True)
        ]  # fmt: skip
        with tf.control_dependencies(steps):
            return tf.group(
                [
                    var.assign(p * beta, read_value=False)
                    for var, p, beta in zip(self._powers, powers, betas, strict=True)
                ]
            )
