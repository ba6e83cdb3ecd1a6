"""`ForeignAgent`: an agent as read from a file, with graphrl's scopes, but not yet adapted to an environment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphrl.algorithms.registry import POLICY_ONLY
from graphrl.graph import sde
from graphrl.importers.named_arrays import Layer
from graphrl.importers.spaces import Space
from graphrl.store.limits import UnreadableError

# For each observation key ("" unless it is a Dict), a Nature CNN's three convolutions and its dense layer.
Cnns = dict[str, list[Layer]]

_ACTIVATIONS = ("tanh", "relu", "elu", "gelu", "silu", "selu", "sigmoid", "softplus")
# PyTorch's LeakyReLU has a different slope from TensorFlow's leaky_relu.
_ACTIVATION_ALIASES = {"LeakyReLU": "leaky_relu_0.01", "leaky_relu": "leaky_relu", "swish": "silu"}


class Network(NamedTuple):
    """Dense layers, including the output layer if there is one, and the CNNs in front of them."""

    layers: list[Layer]
    cnns: Cnns


class Statistics(NamedTuple):
    """A normalizer's running statistics."""

    mean: np.ndarray
    std: np.ndarray
    count: float  # type: ignore[assignment]


@dataclass
class ForeignAgent:
    """Another library's agent. A reader fills in the first fields, and then calls `set_...` to place the networks."""

    library: str
    algorithm: str  # The library's name for it.
    observation_space: Space | None = None  # None if the file does not record the spaces.
    action_space: Space | None = None
    hyperparameters: dict[str, Any] = field(default_factory=dict)  # Under the library's names.
    keys: Sequence[str] | None = None  # The keys of a Dict observation, in the order in which the networks read them.
    channels_first: bool = False  # The networks read images as CHW.
    scales_pixels: bool = False  # The networks divide pixels by 255.
    scales_by_bounds: bool = False  # Its CNNs map the bounds of the observation space to [0, 1].
    statistics: dict[str, Statistics] = field(default_factory=dict)  # By observation key, like `Cnns`.
    was_normalized: bool | None = None  # Whether it was trained under VecNormalize, if the file shows that.
    has_raw_obs: bool = False  # The file shows that its observations were not normalized, whatever its rewards were.
    may_lack_normalizer: bool = False  # No normalizer was found, and the files do not show whether it had one.
    return_statistics: Statistics | None = None
    return_gamma: float | None = None  # The discount of the returns in `return_statistics`.
    needs_activation: bool = False  # Its own policy class may have chosen the activation, so the user must name it.
    needs_masks: bool = False  # It was trained with action masks.
    action_scale: float | None = None  # If set, actions are this times a tanh, whatever the bounds.
    left_behind: list[str] = field(default_factory=list)  # What is not imported.
    assumed: list[str] = field(default_factory=list)  # Guesses about what the file does not record.
    files: list[Path] = field(default_factory=list)  # The files that the agent was read from.
    config: dict[str, Any] = field(default_factory=dict)  # The Zoo's config.yml, with the overrides in its args.yml.
    env_id: str | None = None  # The id that it was trained on.
    env_packages: list[str] = field(default_factory=list)  # The modules that registered that id.
    time_limit: int | None = None  # The training loop ended episodes here, if the environment had not.
    training_returns: list[float] = field(default_factory=list)  # Of its last training episodes.
    training_settings: dict[str, Any] = field(default_factory=dict)  # For a library without a Zoo, in graphrl's names.

    settings: dict[str, Any] = field(default_factory=dict)
    layers: dict[str, Layer] = field(default_factory=dict)  # By graphrl's scope.
    first_layers: list[str] = field(default_factory=list)  # The scopes of those that read the encoded observation.
    cnns: dict[str, Cnns] = field(default_factory=dict)  # By the scope of the network that they belong to.
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # Other variables, by name.

    def set_policy_and_value(self, algo: str, shared: Network, policy: Network, value: Network, log_std: Any) -> None:
        """Place the networks of an on-policy algorithm. `log_std` is None for discrete actions."""
        is_shared = bool(shared.layers or shared.cnns)
        self.settings |= {"algo": algo, "shared_network": is_shared}
        if is_shared:
            self.settings["hidden_sizes"] = self._add_hidden("main/shared", shared.layers, shared.cnns)
        for name, network in (("policy", policy), ("value", value)):
            cnns = None if is_shared else network.cnns
            sizes = self._add_network(f"main/{name}", network.layers, cnns, is_first=not shared.layers)
            self.settings["hidden_sizes" if name == "policy" and not is_shared else f"{name}_hidden_sizes"] = sizes
        if self.settings["value_hidden_sizes"] == ([] if is_shared else self.settings["hidden_sizes"]):
            del self.settings["value_hidden_sizes"]
        if log_std is not None:
            self.arrays["main/policy/log_std"] = log_std.ravel()

    def set_q_network(self, shared: Network, advantage: list[Layer], value: list[Layer]) -> None:
        """Place a DQN's network. It is dueling if there are `value` layers."""
        if not value and "stream_activation" not in self.settings:
            shared, advantage = Network(shared.layers + advantage[:-1], shared.cnns), advantage[-1:]
        self.settings |= {"algo": "dqn", "dueling": bool(value)}
        self.settings["hidden_sizes"] = self._add_hidden("main/q", shared.layers, shared.cnns)
        streams = [("main/q/output", "advantage_hidden_sizes", advantage)]
        if value:
            streams.append(("main/q/value", "value_hidden_sizes", value))
        for output, key, layers in streams:
            if sizes := self._add_network(f"{output}_stream", layers, None, is_first=not shared.layers, output=output):
                self.settings[key] = sizes

    def set_actor_and_critics(self, algo: str, actor: Network, critics: Sequence[list[Layer]], cnns: Cnns) -> None:
        """Place the networks of SAC, TD3 or DDPG. `cnns` are those of the critics."""
        self.settings |= {"algo": algo, "hidden_sizes": self._add_network("main/actor", actor.layers, actor.cnns)}
        self.cnns["main/critic"] = cnns
        sizes = [self._add_network(f"main/critic/q{i}", layers, None) for i, layers in enumerate(critics, 1)]
        if sizes[0] != self.settings["hidden_sizes"]:
            self.settings["critic_hidden_sizes"] = sizes[0]

    def set_state_value(self, layers: list[Layer]) -> None:
        """Place the state-value network of the original SAC. Call `set_actor_and_critics` first."""
        self.settings["value_network"] = True
        critic_sizes = self.settings.get("critic_hidden_sizes", self.settings["hidden_sizes"])
        if self._add_network("main/critic/v", layers, None) != critic_sizes:
            raise UnreadableError("its state-value network and its critics have different layer sizes")

    def set_temperature(self, log_alpha: np.ndarray | None, fixed: Any) -> None:
        """Set SAC's temperature to the learned `log_alpha`, or to `fixed` if that is None."""
        if log_alpha is None:
            self.settings |= {"temperature_mode": "fixed", "temperature": float(fixed)}
        else:
            self.settings["temperature_mode"] = "scalar"
            self.arrays["main/temperature/bias"] = log_alpha.reshape(())

    def set_sde(self, scope: str, log_std: np.ndarray) -> None:
        """Turn gSDE on for the policy in `scope`, with the log standard deviations of its noise matrix, [F, D]."""
        if log_std.shape != self.layers[f"{scope}/output"].kernel.shape:
            raise UnreadableError("the noise matrix of its gSDE does not fit its last hidden layer")
        self.settings["use_sde"] = True
        self.arrays[f"{scope}/{sde.LOG_STD}"] = log_std

    def set_policy_only(self, network: Network, output: str) -> None:
        """Place a policy whose critics cannot be imported. `output` names how its outputs become actions."""
        self.settings |= {"algo": POLICY_ONLY, "output": output}
        self.settings["hidden_sizes"] = self._add_network("main/policy", network.layers, network.cnns)

    def _add_network(
        self, scope: str, layers: list[Layer], cnns: Cnns | None, *, is_first: bool = True, output: str | None = None
    ) -> list[int]:
        """Place hidden layers and an output layer, and return the hidden sizes."""
        if not layers or layers[-1].norm:
            raise UnreadableError("graphrl does not recognize its network, which lacks an output layer")
        output = output or f"{scope}/output"
        self.layers[output] = layers[-1]
        if is_first and len(layers) == 1:
            self.first_layers.append(output)
        return self._add_hidden(scope, layers[:-1], cnns, is_first=is_first)

    def _add_hidden(self, scope: str, layers: list[Layer], cnns: Cnns | None, *, is_first: bool = True) -> list[int]:
        """Place hidden layers, and return their sizes. `is_first` says that no shared layer comes before them."""
        if cnns is not None:
            self.cnns[scope] = cnns
        if is_first and layers:
            self.first_layers.append(f"{scope}/hidden_0")
        for i, layer in enumerate(layers):
            self.layers[f"{scope}/hidden_{i}"] = layer
            norm = "layer_tf1" if layer.norm else "none"
            if self.settings.setdefault("norm", norm) != norm:
                raise UnreadableError("only some of its hidden layers have layer norm, and graphrl needs all or none")
        return [layer.size for layer in layers]


def concat_outputs(first: Layer, second: Layer) -> Layer:
    """Merge two layers that read the same input, such as those of a mean and a log standard deviation."""
    return Layer(np.concatenate([first.kernel, second.kernel], axis=1), np.concatenate([first.bias, second.bias]))


def activation_named(name: str) -> str | None:
    """Return graphrl's name for a TensorFlow function or op or a PyTorch class, or None if there is none."""
    return name.lower() if name.lower() in _ACTIVATIONS else _ACTIVATION_ALIASES.get(name)


def require_activation(name: str) -> str:
    if activation := activation_named(name):
        return activation
    raise UnreadableError(f"graphrl does not have its activation {name or 'function'}")
