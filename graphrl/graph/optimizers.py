"""Optimizers with named state variables. `convention` picks TensorFlow 1's or PyTorch's variant where they differ."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal

from graphrl.config.settings import Settings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.graph.variables import name_of, scope, variable

Convention = Literal["pytorch", "tf1"]
SETTINGS = (
    "optimizer", "optimizer_convention", "adam_betas", "adam_epsilon",
    "rmsprop_decay", "rmsprop_epsilon", "rmsprop_centered", "sgd_momentum",
)  # fmt: skip


class Optimizer(ABC):
    """Applies one loss's gradients to `variables`. All its state is in graph variables, which checkpoints save."""

    scope_name: ClassVar[str] = "optimizer"  # The state of the loss L is under `scope_name/L`.
    variables: list[tf.Variable]

    def bound_to(self, loss: str, variables: Sequence[tf.Variable]) -> Optimizer:
        """Return a copy that trains `variables`, so that several losses can be given the same instance."""
        bound = copy.copy(self)
        bound.variables = list(variables)
        with scope(f"{self.scope_name}/{loss}", trainable=False):
            bound.build()
        return bound

    def slots(self, name: str, first: float = 0.0) -> list[tf.Variable]:
        """Create a state variable for each of `variables`, with the initial value `first`. Call it from `build`."""
        return [variable(f"{name_of(var)}/{name}", var.shape.as_list(), first) for var in self.variables]

    def build(self) -> None:  # noqa: B027
        """Create the state variables. This is separate so that `apply` can be built inside a loop or a branch."""

    @abstractmethod
    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> tf.Operation:
        """Return the op for one step, given a gradient for each of `variables` and the learning rate."""


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015, arXiv:1412.6980), on TensorFlow's fused op.

    pytorch:  x -= rate * m_hat / (sqrt(v_hat) + epsilon)                        the paper's Algorithm 1
    tf1:      x -= rate * m_hat / (sqrt(v_hat) + epsilon / sqrt(1 - beta2^t))    the paper's "epsilon hat"
    """

    scope_name = "adam"

    def __init__(
        self, betas: Sequence[float] = (0.9, 0.999), epsilon: float = 1e-8, convention: Convention = "pytorch"
    ) -> None:
        self._betas, self._epsilon, self._tf1 = [float(beta) for beta in betas], epsilon, _is_tf1(convention)

    def build(self) -> None:
        self._powers = [variable(f"beta{i + 1}_power", [], beta) for i, beta in enumerate(self._betas)]
        self._m, self._v = self.slots("m"), self.slots("v")

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> tf.Operation:
        powers = [power.read_value() for power in self._powers]
        epsilon = self._epsilon if self._tf1 else self._epsilon * tf.sqrt(1 - powers[1])
        betas = [tf.constant(beta) for beta in self._betas]
        steps = [
            tf.raw_ops.ResourceApplyAdam(
                var=var.handle, m=m.handle, v=v.handle, grad=gradient, lr=rate, epsilon=epsilon,
                beta1=betas[0], beta2=betas[1], beta1_power=powers[0], beta2_power=powers[1],
            )
            for var, m, v, gradient in zip(self.variables, self._m, self._v, gradients, strict=True)
        ]  # fmt: skip
        with tf.control_dependencies(steps):
            decayed = zip(self._powers, powers, betas, strict=True)
            return tf.group([var.assign(power * beta, read_value=False) for var, power, beta in decayed])


class RMSProp(Optimizer):
    """RMSProp (Tieleman and Hinton, 2012):  v = decay * v + (1 - decay) * g^2, and then

    pytorch:  x -= rate * g / (sqrt(v) + epsilon)    v starts at 0
    tf1:      x -= rate * g / sqrt(v + epsilon)      v starts at 1, so that the first steps are small

    The `centered` form (Graves, 2013, arXiv:1308.0850) uses v - m^2 for v, where m is the same average of g.
    """

    scope_name = "rmsprop"

    def __init__(
        self, decay: float = 0.99, epsilon: float = 1e-5, convention: Convention = "pytorch", centered: bool = False
    ) -> None:
        self._decay, self._epsilon, self._tf1, self._centered = decay, epsilon, _is_tf1(convention), centered

    def build(self) -> None:
        self._mean_squares = self.slots("v", 1.0 if self._tf1 else 0.0)
        self._means = self.slots("m") if self._centered else [None] * len(self.variables)

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> tf.Operation:
        writes = []
        for var, slot, mean, gradient in zip(self.variables, self._mean_squares, self._means, gradients, strict=True):
            spread = v = self._decay * slot + (1 - self._decay) * tf.square(gradient)
            if mean is not None:
                m = self._decay * mean + (1 - self._decay) * gradient
                spread = tf.maximum(v - tf.square(m), 0)  # Rounding can make a steady gradient's variance negative.
                writes.append(mean.assign(m, read_value=False))
            root = tf.sqrt(spread + self._epsilon) if self._tf1 else tf.sqrt(spread) + self._epsilon
            writes += [slot.assign(v, read_value=False), var.assign_sub(rate * gradient / root, read_value=False)]
        return tf.group(writes)


class SGD(Optimizer):
    """SGD with momentum, the same in TensorFlow 1 and PyTorch:  m = momentum * m + g;  x -= rate * m."""

    scope_name = "sgd"

    def __init__(self, momentum: float = 0.0) -> None:
        self._momentum = float(momentum)

    def build(self) -> None:
        self._m = self.slots("m")

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> tf.Operation:
        steps = [
            tf.raw_ops.ResourceApplyMomentum(
                var=var.handle, accum=m.handle, lr=rate, grad=gradient, momentum=self._momentum
            )
            for var, m, gradient in zip(self.variables, self._m, gradients, strict=True)
        ]
        return tf.group(steps)


def from_settings(s: Settings) -> Optimizer:
    if s.optimizer == "rmsprop":
        return RMSProp(s.rmsprop_decay, s.rmsprop_epsilon, s.optimizer_convention, s.rmsprop_centered)
    if s.optimizer == "sgd":
        return SGD(s.sgd_momentum)
    return Adam(s.adam_betas, s.adam_epsilon, s.optimizer_convention)


def _is_tf1(convention: str) -> bool:
    if convention not in ("pytorch", "tf1"):
        raise InputError(f"An optimizer's convention is {convention!r}, but must be 'pytorch' or 'tf1'.")
    return convention == "tf1"
