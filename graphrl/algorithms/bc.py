"""Behaviour cloning: supervised learning of a dataset's actions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

from graphrl.algorithms.base import OfflineAlgorithm, Policy
from graphrl.config.fields import default
from graphrl.config.training import OfflineSettings
from graphrl.core.backend import tf
from graphrl.graph.context import network_call
from graphrl.graph.distributions import Categoricals, distribution_outputs, masked
from graphrl.graph.objective import Batch, Loss, Objective, Tensors
from graphrl.graph.observations import Obs, normalizer_variables
from graphrl.graph.variables import scope


@dataclass(frozen=True, kw_only=True)
class BCSettings(OfflineSettings):
    total_timesteps: int = default(100_000)
    normalize_obs: bool = default(True)

    # These would have no effect without rewards and target networks. A ClassVar is no setting, so they are refused.
    gamma: ClassVar[float] = 1  # type: ignore[misc]
    reward_clip: ClassVar[None] = None  # type: ignore[misc]
    reward_scale: ClassVar[float] = 1  # type: ignore[misc]
    tau: ClassVar[float] = 1  # type: ignore[misc]
    target_period: ClassVar[int] = 1  # type: ignore[misc]
    behaviour: ClassVar[Literal["auto"]] = "auto"  # type: ignore[misc]


class BC(OfflineAlgorithm[BCSettings]):
    """Behaviour cloning: imitates a dataset's actions, and needs no rewards."""

    settings_class = BCSettings
    action_kinds = ("Box", "Discrete", "MultiDiscrete", "MultiBinary")
    unit_actions = False  # The data gives Box actions their scale, so they need no bounds.
    needs_transitions = False
    key_settings = (
        "dataset", "total_timesteps", "learning_rate", "hidden_sizes", "batch_size",
        "normalize_obs", "weight_decay", "activation", "norm", "encoder",
    )  # fmt: skip

    def policy_network(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        """Build the hidden layers on the encoded observation."""
        return self.nets.hidden(x, training=training)

    def output(self, obs: Obs, *, training: bool = False) -> tf.Tensor:
        """Return the standardized action, [B, D], or for discrete actions the masked logits of all choices."""
        spec = self.specs.action
        with scope("main/policy"), network_call(training):
            hidden = self.policy_network(self.nets.encode(obs, training=training), training)
            size = spec.size if spec.kind == "Box" else spec.choice_count
            return masked(self.nets.head("output", hidden, size, gain=0.01), obs)

    def action_moments(self) -> tuple[tf.Variable, tf.Variable]:
        """Return the mean and the standard deviation of the dataset's Box actions, each [D]."""
        return normalizer_variables("action", [self.specs.action.size])

    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        if self.specs.action.kind == "Box":
            mean, std = self.action_moments()
            return Policy(mean + std * self.output(obs))
        pi = Categoricals(self.output(obs), self.specs.action)
        return Policy(pi.mode(), pi.sample())

    def internals(self, obs: Obs, state: tf.Tensor, action: tf.Tensor) -> Tensors:
        spec = self.specs.action
        return {} if spec.kind == "Box" else distribution_outputs(Categoricals(self.output(obs), spec), action)

    def objective(self, batch: Batch) -> Objective:
        output = self.output(batch.obs, training=True)

        # Box:  the squared error, in units of each entry's standard deviation.
        if self.specs.action.kind == "Box":
            mean, std = self.action_moments()
            error = output - (batch.action - mean) / std
            return Objective({"policy": Loss(tf.reduce_mean(tf.square(error), axis=1), trains="main/policy")})

        # Discrete:  -log pi(a | s)
        pi = Categoricals(output, self.specs.action)
        stats = {"accuracy": tf.cast(tf.equal(pi.mode(), batch.action), tf.float32), "entropy": pi.entropy()}
        return Objective({"policy": Loss(-pi.log_prob(batch.action), trains="main/policy")}, stats=stats)
