"""What a model declares so that the learner can train it: named losses on a batch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import ClassVar, Generic, Literal, TypeVar

from graphrl.config.settings import Settings
from graphrl.config.training import OffPolicySettings
from graphrl.core.backend import tf
from graphrl.core.specs import Arrays, ObsSpecs
from graphrl.graph import observations
from graphrl.graph.optimizers import Optimizer

S = TypeVar("S", bound=Settings)
Tensors = dict[str, "tf.Tensor"]
DataKind = Literal["replay", "rollouts", "dataset", "frames"]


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
    optimizer: Optimizer | None = None  # By default, the one that the settings describe.
    stage: int = 0  # Its gradient is taken after the losses of lower stages have moved their variables.
    auxiliary: tf.Tensor | None = None  # [B]: added for the gradient, but not to the logged loss.
    constraint: tf.Tensor | None = None  # [B]. With one, the algorithm's `search` takes the place of an optimizer.

    @property
    def scopes(self) -> tuple[str, ...]:
        return (self.trains,) if isinstance(self.trains, str) else self.trains


@dataclass(frozen=True)
class Objective:
    losses: dict[str, Loss]
    priority: tf.Tensor | None = None  # [B]: the size of each item's error, for prioritized replay.
    stats: dict[str, tf.Tensor] = field(default_factory=dict)  # The mean of each is logged.


class Trainable(ABC, Generic[S]):
    """An agent or a `FrameModel`. It never applies a gradient or runs a graph.

    Networks live under `main/`. `target/x` tracks `main/x`, by Polyak averaging or by copying.
    """

    settings_class: ClassVar[type[Settings]]
    learns_from: ClassVar[DataKind]  # Picks the training loop.
    scheduled: ClassVar[tuple[str, ...]] = ()  # Schedules whose current values each batch carries, by their names.
    clips_jointly: bool = False  # `max_grad_norm` bounds all losses' gradients together, not each one.

    def __init__(self, settings: S, specs: ObsSpecs) -> None:
        self.settings, self.specs = settings, specs

    @abstractmethod
    def objective(self, batch: Batch) -> Objective: ...

    @property
    def target_period(self) -> int:
        """Updates between moves of the target networks."""
        return self.settings.target_period if isinstance(self.settings, OffPolicySettings) else 1

    def warning(self, stats: Mapping[str, float | None]) -> str | None:
        """What the user should be told about a row of logged statistics. Each text is shown once."""
        return None

    @property
    @abstractmethod
    def has_convolutions(self) -> bool:
        """Or a user's encoder, whose size is not known."""

    @property
    def has_users_code(self) -> bool:
        return not type(self).__module__.startswith("graphrl.")

    def prepare_obs(self, raw: Tensors, prefix: str = "") -> observations.Obs:
        """What the networks read, given the raw parts of an observation."""
        return observations.prepare(raw, self.specs.obs, normalize=False, prefix=prefix)

    def prepare_batch(self, columns: Tensors) -> Batch:
        """What `objective` is given."""
        prefixes = [prefix for prefix in ("", "next_") if prefix + self.specs.obs[0].name in columns]
        return Batch(**columns | {prefix + "obs": self.prepare_obs(columns, prefix) for prefix in prefixes})

    def refuse_unused_settings(self) -> None:
        """Called once the losses are built."""

    def building_warnings(self) -> list[str]:
        """Asked for once the losses are built."""
        return []

    def adapt_weights(self, theirs: Arrays, ours: Arrays) -> Arrays:
        """The weights of `init_from`, fitted to those of this run where a setting has added or removed a part."""
        return theirs

    def frozen_weights(self) -> dict[str, Arrays]:
        """By scope, the values of variables that are loaded when a run begins and never trained."""
        return {}
