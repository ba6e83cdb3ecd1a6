"""An agent as it was read from a file: in graphrl's scopes, but not yet fitted to an environment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphrl.algorithms.registry import POLICY_ONLY
from graphrl.importers.named_arrays import Layer
from graphrl.importers.spaces import Space
from graphrl.store.limits import UnreadableError

Cnns = dict[
    str, list[Layer]
]  # By key of the observation, which is "" if it has none: 3 convolutions and a dense layer.


class Network(NamedTuple):
    """Its layers include the output layer, where it has one."""

    layers: list[Layer]
    cnns: Cnns


class Statistics(NamedTuple):
    mean: np.ndarray
    std: np.ndarray
    count: float  # type: ignore[assignment]


@dataclass
class ForeignAgent:
    library: str
    algorithm: str  # The library's name for it.
    observation_space: Space | None = None  # Where the file records them.
    action_space: Space | None = None
    hyperparameters: dict[str, Any] = field(default_factory=dict)  # Under the library's names.
    keys: Sequence[str] | None = None  # Of a Dict observation, in the order in which the networks read them.
    channels_first: bool = False  # Its networks read images so.
    scales_pixels: bool = False  # It divides them by 255.
    statistics: dict[str, Statistics] = field(default_factory=dict)  # By key of the observation, as for `Cnns`.
    was_normalized: bool | None = None  # Under VecNormalize, where the file tells.
    return_statistics: Statistics | None = None
    reach: float | None = None  # Its actions are this times a tanh, whatever the bounds.
    left_behind: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)  # What the file does not say.

    settings: dict[str, Any] = field(default_factory=dict)
    layers: dict[str, Layer] = field(default_factory=dict)  # By graphrl's scope.
    first_layers: list[str] = field(default_factory=list)  # Those that read the encoded observation.
    cnns: dict[str, Cnns] = field(default_factory=dict)  # By the scope that encodes.
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # Other variables.

    def policy_gradient(self, algo: str, shared: Network, policy: Network, value: Network, log_std: Any) -> None:
        is_shared = bool(shared.layers or shared.cnns)
        self.settings |= {"algo": algo, "shared_network": is_shared}
        if is_shared:
            self.settings["hidden_sizes"] = self._hidden("main/shared", shared.layers, shared.cnns)
        for name, network in (("policy", policy), ("value", value)):
            cnns = None if is_shared else network.cnns
            sizes = self._whole(f"main/{name}", network.layers, cnns, is_first=not shared.layers)
            self.settings["hidden_sizes" if name == "policy" and not is_shared else f"{name}_hidden_sizes"] = sizes
        if self.settings["value_hidden_sizes"] == ([] if is_shared else self.settings["hidden_sizes"]):
            del self.settings["value_hidden_sizes"]
        if log_std is not None:
            self.arrays["main/policy/log_std"] = log_std.ravel()

    def q_network(self, shared: Network, advantage: list[Layer], value: list[Layer]) -> None:
        if not value and "stream_activation" not in self.settings:
            shared, advantage = Network(shared.layers + advantage[:-1], shared.cnns), advantage[-1:]
        self.settings |= {"algo": "dqn", "dueling": bool(value)}
        self.settings["hidden_sizes"] = self._hidden("main/q", shared.layers, shared.cnns)
        for name, key, layers in (("output", "advantage", advantage), ("value", "value", value))[: 1 + bool(value)]:
            scope, output = f"main/q/{name}_stream", f"main/q/{name}"
            if sizes := self._whole(scope, layers, None, is_first=not shared.layers, output=output):
                self.settings[f"{key}_hidden_sizes"] = sizes

    def actor_critic(self, algo: str, actor: Network, critics: Sequence[list[Layer]], cnns: Cnns) -> None:
        self.settings |= {"algo": algo, "hidden_sizes": self._whole("main/actor", actor.layers, actor.cnns)}
        self.cnns["main/critic"] = cnns
        sizes = [self._whole(f"main/critic/q{i}", layers, None) for i, layers in enumerate(critics, 1)]
        if sizes[0] != self.settings["hidden_sizes"]:
            self.settings["critic_hidden_sizes"] = sizes[0]

    def state_value(self, layers: list[Layer]) -> None:
        """SAC's, after its critics."""
        self.settings["value_network"] = True
        if self._whole("main/critic/v", layers, None) != self.settings.get(
            "critic_hidden_sizes", self.settings["hidden_sizes"]
        ):
            raise UnreadableError("its state-value network has other layers than its critics")

    def temperature(self, log_alpha: np.ndarray | None, fixed: float) -> None:
        self.settings["temperature_mode"] = "fixed" if log_alpha is None else "scalar"
        if log_alpha is None:
            self.settings["temperature"] = fixed
        else:
            self.arrays["main/temperature/bias"] = log_alpha.reshape(())

    def policy_only(self, network: Network, output: str) -> None:
        self.settings |= {"algo": POLICY_ONLY, "output": output}
        self.settings["hidden_sizes"] = self._whole("main/policy", network.layers, network.cnns)

    def _whole(
        self, scope: str, layers: list[Layer], cnns: Cnns | None, *, is_first: bool = True, output: str | None = None
    ) -> list[int]:
        """Hidden layers and an output layer. Returns the sizes of the former."""
        if not layers or layers[-1].norm:
            raise UnreadableError("its network is none that graphrl knows: it lacks an output layer")
        self.layers[output := output or f"{scope}/output"] = layers[-1]
        self.first_layers += [output] * (is_first and len(layers) == 1)
        return self._hidden(scope, layers[:-1], cnns, is_first=is_first)

    def _hidden(self, scope: str, layers: list[Layer], cnns: Cnns | None, *, is_first: bool = True) -> list[int]:
        if cnns is not None:
            self.cnns[scope] = cnns
        self.layers |= {f"{scope}/hidden_{i}": layer for i, layer in enumerate(layers)}
        self.first_layers += [f"{scope}/hidden_0"] * (is_first and bool(layers))
        for layer in layers:
            norm = "layer_tf1" if layer.norm else "none"
            if self.settings.setdefault("norm", norm) != norm:
                raise UnreadableError(
                    "only some of its hidden layers have layer norm, and graphrl has it in all or none"
                )
        return [layer.size for layer in layers]


def side_by_side(first: Layer, second: Layer) -> Layer:
    """One layer with the outputs of two, such as a mean and a log deviation."""
    return Layer(np.concatenate([first.kernel, second.kernel], axis=1), np.concatenate([first.bias, second.bias]))


_ACTIVATIONS = {name: name for name in ("tanh", "relu", "elu", "gelu", "silu", "selu", "sigmoid", "softplus")}


def activation_named(name: str) -> str | None:
    """Of TensorFlow's functions and ops, or of PyTorch's classes, whose LeakyReLU has another slope."""
    others = {"LeakyReLU": "leaky_relu_0.01", "leaky_relu": "leaky_relu", "swish": "silu"}
    return others.get(name) or _ACTIVATIONS.get(name.lower())
