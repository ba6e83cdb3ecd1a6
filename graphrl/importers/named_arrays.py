"""Taking layers out of a file's named arrays, so that none is dropped unnoticed."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphrl.core.errors import first_few, shorten
from graphrl.store.limits import UnreadableError
from graphrl.store.tf_checkpoints import OPTIMIZER_STATE

NATURE_CNN_LAYERS = ("c1", "c2", "c3", "fc1")  # In the TF1 libraries.

_KERNEL_AND_BIAS_NAMES = (("w", "b"), ("kernel", "bias"), ("weights", "biases"))  # In the TF1 libraries.


class Layer(NamedTuple):
    """The weights of one dense or convolutional layer."""

    kernel: np.ndarray  # (in, out), or for a convolution (height, width, in, out).
    bias: np.ndarray
    norm: tuple[np.ndarray, np.ndarray] | None = None  # The gain and offset of a layer norm after it.

    @property
    def size(self) -> int:
        return self.kernel.shape[-1]


def numbered(name: str, index: int) -> str:
    """Return the name that TensorFlow gives to repeated scopes: dense, dense_1, dense_2."""
    return f"{name}_{index}" if index else name


class NamedArrays:
    """A file's arrays. A reader must take or skip every one of them, and `finish` checks that it has."""

    def __init__(self, arrays: Mapping[Any, Any]) -> None:
        if not all(isinstance(name, str) and isinstance(array, np.ndarray) for name, array in arrays.items()):
            raise UnreadableError("it holds something other than named arrays where the weights belong")
        if any("lstm" in name.lower() for name in arrays):
            raise UnreadableError("it has a recurrent network, and graphrl imports only MLPs and the Nature CNN")
        self._arrays: dict[str, np.ndarray] = {name.removesuffix(":0"): array for name, array in arrays.items()}
        self._skipped: list[str] = []

    def has(self, pattern: str) -> bool:
        """Return whether the name of a remaining array begins with this regular expression."""
        return any(re.match(pattern, name) for name in self._arrays)

    def take(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            raise UnreadableError(f"graphrl does not recognize its network, which lacks the array {name}")
        array = self._arrays.pop(name)
        if not np.isfinite(array).all():
            raise UnreadableError(f"its array {name} holds NaN or infinity")
        return array

    def take_optional(self, name: str) -> np.ndarray | None:
        return self.take(name) if name in self._arrays else None

    def layer(self, name: str, norm_scope: str | None = None) -> Layer:
        """Take one layer under any library's naming scheme, with the layer norm in `norm_scope` if there is one."""
        if f"{name}.weight" in self._arrays:  # PyTorch puts the output axis first, and may have no bias.
            kernel = self.take(f"{name}.weight")
            kernel = kernel.transpose(2, 3, 1, 0) if kernel.ndim == 4 else kernel.T
            bias = self.take(f"{name}.bias") if f"{name}.bias" in self._arrays else np.zeros(kernel.shape[-1:])
        else:
            present = (pair for pair in _KERNEL_AND_BIAS_NAMES if f"{name}/{pair[0]}" in self._arrays)
            kernel, bias = (self.take(f"{name}/{part}") for part in next(present, _KERNEL_AND_BIAS_NAMES[0]))
        if kernel.ndim not in (2, 4) or bias.size != kernel.shape[-1] or not kernel.size:
            raise UnreadableError(f"its layer {name} has weights of the shape {kernel.shape} and {bias.size} biases")
        gain = self.take_optional(f"{norm_scope}/gamma")
        return Layer(kernel, bias.ravel(), None if gain is None else (gain, self.take(f"{norm_scope}/beta")))

    def layers(self, name_at: Callable[[int], str], norms_scope: str | None = None) -> list[Layer]:
        """Take the layers `name_at(0)`, `name_at(1)` and so on. Their `LayerNorm`s, if any, are in `norms_scope`."""
        layers: list[Layer] = []
        while self.has(re.escape(name := name_at(len(layers))) + "[./]"):
            layers.append(self.layer(name, norms_scope and f"{norms_scope}/{numbered('LayerNorm', len(layers))}"))
        return layers

    def fully_connected(self, scope: str) -> list[Layer]:
        """Take the layers that `tf.contrib.layers.fully_connected` has created in a scope."""
        return self.layers(lambda i: f"{scope}/{numbered('fully_connected', i)}", scope)

    def nature_cnn(self, scope: str) -> dict[str, list[Layer]]:
        """Take the Nature CNN of Baselines or Stable-Baselines 2, if there is one, in the form of `Network.cnns`."""
        if not self.has(f"{scope}/c1/"):
            return {}
        return {"": [self.layer(f"{scope}/{name}") for name in NATURE_CNN_LAYERS]}

    def skip(self, pattern: str, description: str) -> None:
        """Drop the arrays whose names begin with `pattern`, and note them for the user."""
        if names := [name for name in self._arrays if re.match(pattern, name)]:
            self._skipped.append(f"{description} ({len(names)} {'arrays' if len(names) > 1 else 'array'})")
        for name in names:
            del self._arrays[name]

    def skip_optimizer_state(self) -> None:
        self.skip(OPTIMIZER_STATE, "the optimizer's state")

    def finish(self) -> list[str]:
        """Raise if any array remains. Return the descriptions of those that were skipped."""
        if names := list(self._arrays):
            listed = first_few([shorten(name) for name in names], 3)
            raise UnreadableError(f"its network is not a plain MLP or Nature CNN: it has {listed}")
        return self._skipped
