"""What an algorithm declares: networks, a policy and losses. It never applies a gradient or runs a graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, ClassVar, Generic, TypeVar

from graphrl.backend import tf
from graphrl.config.settings import Settings
from graphrl.data.exploration import Exploration
from graphrl.graph.networks import Networks
from graphrl.graph.observations import Obs
from graphrl.specs import ActionKind, ActionSpec, Specs

S = TypeVar("S", bound=Settings)


class Batch(SimpleNamespace):
    """The tensors of one update. Transitions have `obs`, `action`, `reward`, `discount` and `next_obs`.

    Of sequences, the columns are [B, T, ...], except that `obs` has a row for each step: [B * T, ...].
    """

    def per_step(self, *names: str) -> Batch:
        """The batch with a row for each step in these columns too."""
        columns = {name: getattr(self, name) for name in names}
        return Batch(**vars(self) | {name: tf.reshape(x, [-1, *x.shape[2:]]) for name, x in columns.items()})


@dataclass(frozen=True)
class Loss:
    """One objective, with an optimizer of its own."""

    value: tf.Tensor  # [B]. The learner applies importance weights and takes the mean.
    trains: str | tuple[str, ...]  # Variable scopes. The loss moves nothing outside them.
    every: int = 1  # It takes part in one of this many updates.

    @property
    def scopes(self) -> tuple[str, ...]:
        return (self.trains,) if isinstance(self.trains, str) else self.trains


@dataclass(frozen=True)
class Objective:
    losses: dict[str, Loss]
    priority: tf.Tensor | None = None  # [B]: the size of each item's error, for prioritized replay.
    stats: dict[str, tf.Tensor] = field(default_factory=dict)  # The mean of each is logged.


@dataclass(frozen=True)
class Policy:
    """What an agent would do, in its own action format."""

    greedy: tf.Tensor
    sample: tf.Tensor | None = None  # A stochastic policy's draw.
    state: tf.Tensor | None = None  # [B, state_size]: a recurrent policy's memory after this step.
    extras: dict[str, tf.Tensor] = field(default_factory=dict)  # Handed to exploration and stored with the step.


class Algorithm(ABC, Generic[S]):
    """Networks live under `main/`. Whatever is built under `target/` follows its namesake there."""

    settings_class: ClassVar[type[Settings]]
    action_kinds: ClassVar[tuple[ActionKind, ...]]
    unit_actions: ClassVar[bool] = True  # Box actions lie in [-1, 1], and are stretched over the bounds.
    scheduled: ClassVar[tuple[str, ...]] = ()  # Schedules whose current values each batch carries, by their names.
    clips_jointly: bool = False  # `max_grad_norm` bounds all losses' gradients together, not each one.
    # For what is trained without acting: the `Plan` subclass that brings its data and its loop.
    own_plan: ClassVar[Any] = None

    def __init__(self, settings: S, specs: Specs) -> None:
        self.settings, self.specs, self.nets = settings, specs, Networks(settings, specs.obs)

    @classmethod
    def fits(cls, action: ActionSpec) -> bool:
        return action.kind in cls.action_kinds and (action.bounded or not cls.unit_actions)

    @property
    def state_size(self) -> int:
        """The width of the policy's memory, which starts each episode as zeros."""
        return 0

    @property
    def target_period(self) -> int:
        return getattr(self.settings, "target_period", 1)

    @abstractmethod
    def policy(self, obs: Obs, state: tf.Tensor) -> Policy: ...

    @abstractmethod
    def value(self, obs: Obs, state: tf.Tensor) -> tf.Tensor:
        """[B]: the critic's estimate under the greedy policy."""

    @abstractmethod
    def objective(self, batch: Batch) -> Objective: ...

    def exploration(self) -> Exploration:
        return Exploration()

    def warning(self, stats: Mapping[str, float | None]) -> str | None:
        """What the user should be told about a row of logged statistics. Each text is shown once."""
        return None
