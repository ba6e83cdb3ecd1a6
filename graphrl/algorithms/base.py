"""What an algorithm declares: networks, a policy and losses, and by its base class, what it learns from."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

import numpy as np

from graphrl.config.settings import AgentSettings, OnlineSettings
from graphrl.config.training import OfflineSettings, ReplaySettings, RolloutSettings
from graphrl.core.backend import tf
from graphrl.core.errors import InputError
from graphrl.core.specs import ActionKind, ActionSpec, Arrays, Columns, Specs
from graphrl.core.state import Stateful
from graphrl.data.adder import Adder
from graphrl.data.advantages import AdvantageAdder
from graphrl.data.exploration import Exploration
from graphrl.data.n_step import NStepAdder
from graphrl.data.rollout import RolloutAdder
from graphrl.graph import encoders, observations
from graphrl.graph.networks import Networks
from graphrl.graph.objective import Batch, Tensors, Trainable
from graphrl.graph.observations import Obs
from graphrl.user_code import references

S = TypeVar("S", bound=AgentSettings)
Online = TypeVar("Online", bound=OnlineSettings)
Replay = TypeVar("Replay", bound=ReplaySettings)
Rollouts = TypeVar("Rollouts", bound=RolloutSettings)
Offline = TypeVar("Offline", bound=OfflineSettings)

LossNames = tuple[str, ...]  # The losses that take part in an update; empty means all.


@dataclass(frozen=True)
class Policy:
    """What an agent would do, in its own action format."""

    greedy: tf.Tensor
    sample: tf.Tensor | None = None  # A stochastic policy's draw.
    state: tf.Tensor | None = None  # [B, state_size]: a recurrent policy's state after this step.
    extras: dict[str, tf.Tensor] = field(default_factory=dict)  # [B, ...]: for the exploration, and in the batch.


@dataclass(frozen=True)
class ConstrainedProblem:
    """A loss and its constraint, as means over all workers' rollouts. Vectors run over the variables that it trains."""

    loss: float
    gradient: np.ndarray
    curvature: Callable[[np.ndarray, int], np.ndarray]  # The constraint's Hessian times a vector, on every nth item.
    after: Callable[[np.ndarray], tuple[float, float]]  # The loss and the constraint that a step would lead to.


class Agent(Trainable[S]):
    """What all algorithms share. Subclass `Algorithm`, `OnPolicyAlgorithm` or `OfflineAlgorithm`."""

    settings_class: ClassVar[type[AgentSettings]]
    action_kinds: ClassVar[tuple[ActionKind, ...]]
    unit_actions: ClassVar[bool] = True  # Box actions lie in [-1, 1], and are stretched over the bounds.
    has_critic: ClassVar[bool] = True
    specs: Specs

    def __init__(self, settings: S, specs: Specs) -> None:
        super().__init__(settings, specs)
        key, pretrained = settings.image_encoder or (None, None)
        for_images = references.load(pretrained) if pretrained else None
        chosen = encoders.choose(specs.obs, settings, for_images)
        self.pretrained_parts = tuple(name for name, encoder in chosen.items() if type(encoder) is for_images)
        if key and not self.pretrained_parts:
            raise InputError(f"{key} has no effect, because no image is left to the auto encoder. Leave it out.")
        self.nets = Networks(settings, chosen)

    @classmethod
    def fits(cls, action: ActionSpec) -> bool:
        return action.kind in cls.action_kinds and (action.bounded or not cls.unit_actions)

    @property
    def state_size(self) -> int:
        """The width of a recurrent policy's state, which starts each episode as zeros."""
        return 0

    @property
    def feedback_size(self) -> int:
        """How many of the state's last columns hold the previous step: its action, one-hot, and then its raw reward."""
        return 0

    @abstractmethod
    def policy(self, obs: Obs, state: tf.Tensor) -> Policy: ...

    @abstractmethod
    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        """[B]: the critic's estimate under the greedy policy."""

    def internals(self, obs: Obs, state: tf.Tensor, action: tf.Tensor) -> Tensors:
        """What a loaded policy shows beside its extras, such as the `log_prob` and the `q_value` of a given action."""
        return {}

    @property
    def has_convolutions(self) -> bool:
        return not self.nets.all_flat

    @property
    def has_users_code(self) -> bool:
        return super().has_users_code or self.nets.has_users_code

    def prepare_obs(self, raw: Tensors, prefix: str = "") -> Obs:
        s = self.settings
        # With `stores_frozen_outputs`, a batch has the frozen stage's outputs in place of the uint8 frames.
        stored = {name: x for name in self.pretrained_parts if (x := raw[prefix + name]).dtype == tf.float32}
        parts = [part for part in self.specs.obs if part.name not in stored]
        obs = observations.prepare(raw, parts, normalize=s.normalize_obs, limit=s.obs_clip, prefix=prefix)
        return self.nets.freeze(obs) | {name: tf.reshape(x, [-1, *x.shape[-3:]]) for name, x in stored.items()}

    def refuse_unused_settings(self) -> None:
        self.nets.refuse_unused()

    def building_warnings(self) -> list[str]:
        warning = f"The encoder takes training, but {self.settings.algo} never passes training=True to nets.encode."
        return [warning] * self.nets.encoders_never_train

    def frozen_weights(self) -> dict[str, Arrays]:
        return self.nets.frozen_weights()


class OnlineAgent(Agent[Online]):
    """An agent that acts while it learns."""

    def exploration(self) -> Exploration:
        """A new one is asked for in each process that steps environments."""
        return Exploration()


class Algorithm(OnlineAgent[Replay]):
    """An algorithm that learns from a replay."""

    settings_class: ClassVar[type[ReplaySettings]] = ReplaySettings
    learns_from = "replay"

    def adder(self, extras: Columns) -> Adder:
        """What turns steps into the replay's items. `extras` are those of the policy's that the batch needs."""
        s = self.settings
        return NStepAdder(self.specs, s.num_envs, n=s.n_step, gamma=s.gamma, extras=extras)


class OnPolicyAlgorithm(OnlineAgent[Rollouts], Stateful):
    """An algorithm that learns from fresh rollouts, in epochs of minibatches.

    A batch has a row for each step. For a recurrent policy the rows are B sequences of T steps, one after the other,
    with the `state` before each, [B, state_size], and `first`, [B, T]. For any other policy those two are None.
    """

    settings_class: ClassVar[type[RolloutSettings]] = RolloutSettings
    learns_from = "rollouts"
    unit_actions = False  # Actions are in the environment's units, and are clipped only on their way there.

    def adder(self) -> RolloutAdder:
        s = self.settings
        return AdvantageAdder(s.gamma, s.gae_lambda, normalize=s.normalize_advantage)

    def epoch_passes(self) -> list[LossNames]:
        """An epoch goes over its minibatches once for each entry, and trains the losses that the entry names."""
        return [()]

    def stop_early(self, stats: Mapping[str, float]) -> bool:
        """Whether to skip the rollout's remaining epochs, given the mean statistics of an epoch's first pass."""
        return False

    @property
    def may_stop_early(self) -> bool:
        """Whether `stop_early` is asked at all. That takes a fetch of each epoch's statistics."""
        return type(self).stop_early is not OnPolicyAlgorithm.stop_early

    def search(self, problem: ConstrainedProblem) -> np.ndarray:
        """The step for the loss that has a constraint. It is taken once for each rollout, before the epochs."""
        raise InputError(f"{self.settings.algo} has a loss with a constraint. Give it search(problem), as TRPO has.")

    def prepare_batch(self, columns: Tensors) -> Batch:
        batch = super().prepare_batch(columns)
        if not self.state_size:
            return Batch(**vars(batch), state=None, first=None)
        others = {"state", "first", *self.scheduled, *self.specs.obs_columns()}
        return batch.per_step(*(name for name in columns if name not in others))

    def refuse_unused_settings(self) -> None:
        super().refuse_unused_settings()
        if bool(self.settings.lstm_size) != bool(self.state_size):
            raise InputError(
                f"lstm_size is {self.settings.lstm_size}, but the state_size of {self.settings.algo} is "
                f"{self.state_size}. A recurrent policy needs both, and any other neither."
            )


class OfflineAlgorithm(Agent[Offline]):
    """An algorithm that learns from a dataset. With Discrete actions, a batch also has `behaviour`, [B, A]: the
    probabilities of the data's policy."""

    settings_class: ClassVar[type[OfflineSettings]] = OfflineSettings
    learns_from = "dataset"
