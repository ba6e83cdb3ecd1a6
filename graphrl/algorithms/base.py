"""The base classes of algorithms, one for each source of data: a replay buffer, rollouts or a dataset."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from graphrl.config import derived
from graphrl.config.settings import AgentSettings, OnlineSettings
from graphrl.config.training import OfflineSettings, ReplaySettings, RolloutSettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.specs import ActionKind, ActionSpec, Arrays, Columns, Specs, safe_name
from graphrl.core.state import Stateful
from graphrl.data.adder import Adder
from graphrl.data.advantages import AdvantageAdder
from graphrl.data.exploration import Exploration
from graphrl.data.n_step import NStepAdder
from graphrl.data.rollout import RolloutAdder
from graphrl.data.value_heads import ValueHead, return_name
from graphrl.graph import encoders
from graphrl.graph.networks import FROZEN, Networks
from graphrl.graph.objective import Batch, Tensors, Trainable
from graphrl.graph.observations import Leaves, Obs, normalizer_variables, prepare
from graphrl.user_code import references

S = TypeVar("S", bound=AgentSettings)
OnlineS = TypeVar("OnlineS", bound=OnlineSettings)
ReplayS = TypeVar("ReplayS", bound=ReplaySettings)
RolloutS = TypeVar("RolloutS", bound=RolloutSettings)
OfflineS = TypeVar("OfflineS", bound=OfflineSettings)

LossNames = tuple[str, ...]  # The losses that an update trains; empty means all.


@dataclass(frozen=True)
class Policy:
    """A policy's outputs for a batch of observations. See `Agent.unit_actions` for the scale of Box actions."""

    greedy: tf.Tensor  # The deterministic action.
    sample: tf.Tensor | None = None  # A stochastic policy's sampled action.
    state: tf.Tensor | None = None  # [B, state_size]: a recurrent policy's state after this step.
    extras: dict[str, tf.Tensor] = field(default_factory=dict)  # [B, ...]: passed to the exploration, and stored.


@dataclass(frozen=True)
class ConstrainedProblem:
    """A loss and its constraint, averaged over all workers' rollouts. Vectors span the loss's flattened variables."""

    loss: float
    gradient: np.ndarray
    curvature: Callable[[np.ndarray, int], np.ndarray]  # The constraint's Hessian times a vector, on every nth item.
    after: Callable[[np.ndarray], tuple[float, float]]  # The loss and the constraint after a candidate step.


class Agent(Trainable[S]):
    """The base of all algorithms. Subclass `Algorithm`, `OnPolicyAlgorithm` or `OfflineAlgorithm` instead."""

    settings_class: ClassVar[type[AgentSettings]]
    action_kinds: ClassVar[tuple[ActionKind, ...]]
    unit_actions: ClassVar[bool] = True  # Box actions lie in [-1, 1], and are rescaled to the space's bounds.
    specs: Specs

    def __init__(self, settings: S, specs: Specs) -> None:
        super().__init__(settings, specs)
        key, pretrained = derived.image_encoder(settings) or (None, None)
        image_encoder = references.load(pretrained) if pretrained else None
        self.nets = Networks(settings, specs.obs, encoders.choose(specs.obs, settings, image_encoder))
        self.pretrained_parts = [name for name, encoder in self.nets.encoders.items() if type(encoder) is image_encoder]
        if key and not self.pretrained_parts:
            raise InputError(f"{key} has no effect, because no image observation uses the auto encoder. Remove it.")
        self.nets.names(derived.critic_only(settings))

    @classmethod
    def fits(cls, action: ActionSpec) -> bool:
        """Return whether the algorithm supports the action space."""
        return action.kind in cls.action_kinds and (action.bounded or not cls.unit_actions)

    @property
    def state_size(self) -> int:
        """The size of a recurrent policy's state, which is zero at the start of each episode."""
        return 0

    @property
    def feedback_size(self) -> int:
        """The number of trailing state columns that hold the previous action (one-hot) and its raw reward."""
        return 0

    @abstractmethod
    def policy(self, obs: Obs, state: tf.Tensor) -> Policy:
        """Build the policy. `state` is [B, state_size], and only recurrent policies use it."""

    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        """Return the critic's value of the greedy policy, [B]. An algorithm without a critic need not define it."""
        raise NotImplementedError

    @property
    def has_critic(self) -> bool:
        return type(self).value is not Agent.value

    def internals(self, obs: Obs, state: tf.Tensor, action: tf.Tensor) -> Tensors:
        """Return the outputs that a loaded policy can be asked for, such as the `log_prob` or `q_value` of `action`."""
        return {}

    @property
    def has_convolutions(self) -> bool:
        return any(type(encoder) is not encoders.Encoder for encoder in self.nets.encoders.values())

    @property
    def has_users_code(self) -> bool:
        return super().has_users_code or any(map(encoders.is_user_defined, self.nets.encoders.values()))

    def prepare_obs(self, raw: Tensors, prefix: str = "") -> Obs:
        s = self.settings
        # With `stores_frozen_outputs`, a batch has the frozen stage's outputs in place of the uint8 frames.
        stored = {name: raw[prefix + name] for name in self.pretrained_parts if raw[prefix + name].dtype == tf.float32}
        parts = {part.name: part for part in self.specs.obs if part.name not in stored}
        obs = {}
        for name, part in parts.items():
            is_left_out = s.normalize_obs_keys and part.key not in s.normalize_obs_keys
            obs[name] = prepare(raw[prefix + name], part, *(() if is_left_out else (s.normalize_obs, s.obs_clip)))
        return Leaves(self.nets.freeze(obs) | {name: tf.reshape(x, [-1, *x.shape[-3:]]) for name, x in stored.items()})

    def refuse_unused_settings(self) -> None:
        s, nets = self.settings, self.nets
        if nets.noisy_layers and not nets.built_noisy:
            raise InputError(f"noisy_layers has no effect: {s.algo} never passes noisy=True to nets. Remove it.")
        if s.norm == "batch" and not nets.built_training:
            raise InputError(f"Batch norm has no effect: {s.algo} never passes training=True to nets. Use layer norm.")

    def building_warnings(self) -> list[str]:
        if self.nets.encoded_training or not any(map(encoders.training_argument, self.nets.encoders.values())):
            return []
        return [f"The encoder takes `training`, but {self.settings.algo} never passes training=True to nets.encode."]

    def frozen_weights(self) -> dict[str, Arrays]:
        return {safe_name(f"{FROZEN}/{name}"): encoder.frozen_weights() for name, encoder in self.nets.encoders.items()}


class OnlineAgent(Agent[OnlineS]):
    """An agent that collects its own experience."""

    def exploration(self) -> Exploration:
        """Return a new exploration strategy. Each process that steps environments calls this once."""
        return Exploration()


class Algorithm(OnlineAgent[ReplayS]):
    """An off-policy algorithm that learns from a replay buffer."""

    settings_class: ClassVar[type[ReplaySettings]] = ReplaySettings
    learns_from = "replay"

    def adder(self, extras: Columns) -> Adder:
        """Return the adder that turns steps into replay items. `extras` are the policy extras that it must store."""
        s = self.settings
        return NStepAdder(self.specs, s.num_envs, n=s.n_step, gamma=s.gamma, extras=extras)


class OnPolicyAlgorithm(OnlineAgent[RolloutS], Stateful):
    """An algorithm that learns from fresh rollouts, in epochs of minibatches.

    A batch has one row per step. For a recurrent policy, the rows are B consecutive sequences of T steps, `state` is
    each sequence's initial state, [B, state_size], and `first` marks episode starts, [B, T]. Otherwise both are None.
    """

    settings_class: ClassVar[type[RolloutSettings]] = RolloutSettings
    learns_from = "rollouts"
    unit_actions = False  # Actions are in the environment's units, and are clipped only when passed to it.

    def adder(self) -> RolloutAdder:
        """Return the adder that computes advantages and value targets for a rollout."""
        s = self.settings
        return AdvantageAdder(s.gamma, s.gae_lambda if self.has_critic else 1, normalize=s.normalize_advantage)

    def value_heads(self) -> dict[str, ValueHead]:
        """Return the further value heads by name. With H of them, `value` is [B, 1 + H], the main one first."""
        return {}

    def rollout_outputs(self, batch: Batch) -> Tensors:
        """Build outputs for each step of a finished rollout, such as an intrinsic reward, before its advantages.

        The batch has one row per step, with `obs`, `action`, `reward`, `next_obs`, `info`, `state` and the extras.
        """
        return {}

    def epoch_passes(self) -> list[LossNames]:
        """Return the losses to train in each pass that an epoch makes over its minibatches."""
        return [()]

    def stop_early(self, stats: Mapping[str, float]) -> bool:
        """Return whether to skip the remaining epochs, given the mean statistics of an epoch's first pass."""
        return False

    @property
    def may_stop_early(self) -> bool:
        """Whether the loop needs to call `stop_early`, which costs a fetch of each epoch's statistics."""
        return type(self).stop_early is not OnPolicyAlgorithm.stop_early

    def search(self, problem: ConstrainedProblem) -> np.ndarray:
        """Return the parameter step for the constrained loss. It is applied once per rollout, before the epochs."""
        raise InputError(f"{self.settings.algo} has a constrained loss. Define `search(problem)`, as TRPO does.")

    def prepare_batch(self, columns: Tensors) -> Batch:
        heads = self.value_heads()
        for name in normalized_heads(self):
            normalizer_variables(return_name(name), [])  # Only the host reads them, but workers need them too.
        for name in ("value", "value_target"):
            if heads and name in columns:
                stacked = tf.stack([columns[name], *(columns[f"{head}_{name}"] for head in heads)], axis=-1)
                columns = columns | {name: stacked}
        batch = super().prepare_batch(columns)
        if not self.state_size:
            return Batch(**vars(batch), state=None, first=None)
        kept = {"state", "first", *self.scheduled, *self.specs.obs_columns(), *self.specs.obs_columns("next_")}
        return batch.per_step(*(name for name in columns if name not in kept))

    def refuse_unused_settings(self) -> None:
        super().refuse_unused_settings()
        if bool(self.settings.lstm_size) != bool(self.state_size):
            raise InputError(
                f"lstm_size is {self.settings.lstm_size}, but the state_size of {self.settings.algo} is "
                f"{self.state_size}. Make both positive for a recurrent policy, or both 0."
            )


def normalized_heads(algorithm: Agent[Any]) -> list[str]:
    """Return the names of the value heads whose rewards are normalized."""
    heads = algorithm.value_heads() if isinstance(algorithm, OnPolicyAlgorithm) else {}
    return [name for name, head in heads.items() if head.normalize]


class OfflineAlgorithm(Agent[OfflineS]):
    """An algorithm that learns from a dataset.

    With Discrete actions, a batch also has `behaviour`, [B, A]: the action probabilities of the logging policy.
    """

    settings_class: ClassVar[type[OfflineSettings]] = OfflineSettings
    learns_from = "dataset"
    # If false, a batch has no `reward`, `discount`, `next_obs` or `behaviour`, and a dataset needs none of them.
    needs_transitions: ClassVar[bool] = True
