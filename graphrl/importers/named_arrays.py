"""A file's named arrays, of which each must be either taken or knowingly left behind."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphrl.store.limits import UnreadableError
from graphrl.store.tf_checkpoints import OPTIMIZER_STATE


class Layer(NamedTuple):
    kernel: np.ndarray  # (in, out), or for a convolution (height, width, in, out).
    bias: np.ndarray
    norm: tuple[np.ndarray, np.ndarray] | None = None  # The gain and offset of a layer norm after it.

    @property
    def size(self) -> int:
        return self.kernel.shape[-1]


def numbered(name: str, index: int) -> str:
    """As TensorFlow names one scope after another: dense, dense_1, dense_2."""
    return f"{name}_{index}" if index else name


class Pool:
    def __init__(self, arrays: Mapping[Any, Any]) -> None:
        if not all(isinstance(name, str) and isinstance(array, np.ndarray) for name, array in arrays.items()):
            raise UnreadableError("it holds something other than named arrays where the weights belong")
        if any("lstm" in name.lower() for name in arrays):
            raise UnreadableError("it has a recurrent network, and graphrl imports only MLPs and the Nature CNN")
        self._arrays: dict[str, np.ndarray] = {name.removesuffix(":0"): array for name, array in arrays.items()}
        self.left_behind: list[str] = []

    def has(self, pattern: str) -> bool:
        return any(re.match(pattern, name) for name in self._arrays)

    def take(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            raise UnreadableError(f"its network is none that graphrl knows: it lacks the array {name}")
        if not np.isfinite(array := self._arrays.pop(name)).all():
            raise UnreadableError(f"its array {name} holds NaN or infinity")
        return array

    def layer(self, name: str, norm: str | None = None) -> Layer:
        """Under any library's names. PyTorch's weights have their outputs first, and may have no bias."""
        if f"{name}.weight" in self._arrays:
            kernel = self.take(f"{name}.weight")
            kernel = kernel.transpose(2, 3, 1, 0) if kernel.ndim == 4 else kernel.T
            bias = self.take(f"{name}.bias") if f"{name}.bias" in self._arrays else np.zeros(kernel.shape[-1:])
        else:
            spelled = (pair for pair in _SPELLINGS if f"{name}/{pair[0]}" in self._arrays)
            kernel, bias = (self.take(f"{name}/{part}") for part in next(spelled, _SPELLINGS[0]))
        if kernel.ndim not in (2, 4) or bias.size != kernel.shape[-1] or not kernel.size:
            raise UnreadableError(f"its layer {name} has weights of the shape {kernel.shape} and {bias.size} biases")
        has_norm = f"{norm}/gamma" in self._arrays
        return Layer(
            kernel, bias.ravel(), (self.take(f"{norm}/gamma"), self.take(f"{norm}/beta")) if has_norm else None
        )

    def layers(self, name: Callable[[int], str], norms: str | None = None) -> list[Layer]:
        """As many as there are. `norms` is the scope of the `LayerNorm`s between them."""
        names = itertools.takewhile(lambda one: self.has(re.escape(one) + "[./]"), map(name, itertools.count()))
        return [self.layer(one, norms and f"{norms}/{numbered('LayerNorm', i)}") for i, one in enumerate(names)]

    def tf_cnn(self, scope: str) -> dict[str, list[Layer]]:
        """The Nature CNN of Baselines and Stable-Baselines, if there is one, as `Network.cnns` has it."""
        return (
            {"": [self.layer(f"{scope}/{name}") for name in ("c1", "c2", "c3", "fc1")]}
            if self.has(f"{scope}/c1/")
            else {}
        )

    def leave(self, pattern: str, what: str) -> None:
        if names := [name for name in self._arrays if re.match(pattern, name)]:
            self.left_behind.append(f"{what} ({len(names)} array{'s' * (len(names) > 1)})")
        for name in names:
            del self._arrays[name]

    def leave_optimizers(self) -> None:
        self.leave(OPTIMIZER_STATE, "the optimizer's state")

    def finish(self) -> list[str]:
        """Returns what was left behind."""
        names = list(self._arrays)
        if names:
            listed = ", ".join(name[:80] for name in names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
            raise UnreadableError(f"its network is not an MLP or a Nature CNN as graphrl knows them: it has {listed}")
        return self.left_behind


_SPELLINGS = (("w", "b"), ("kernel", "bias"), ("weights", "biases"))
