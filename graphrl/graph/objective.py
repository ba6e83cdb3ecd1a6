"""The interface between a model and the learner: named losses on a batch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, ClassVar, Generic, Literal, TypeVar

from graphrl.config.settings import Settings
from graphrl.config.training import OffPolicySettings
from graphrl.core.backend import tf
from graphrl.core.specs import INFO, Arrays, ObsSpecs, info_values
from graphrl.graph import observations
from graphrl.graph.optimizers import Optimizer
from graphrl.user_code import references

S = TypeVar("S", bound=Settings)
Tensors = dict[str, "tf.Tensor"]
DataKind = Literal["replay", "rollouts", "dataset", "frames"]


class Batch(SimpleNamespace):
    """The tensors of one update. Transitions have `obs`, `action`, `reward`, `discount` and `next_obs`.

    For sequences, the columns are [B, T, ...], except that `obs` has one row per step: [B * T, ...].
    """

    def __getattribute__(self, name: str) -> Any:
        """Note the attributes that an objective reads, because some columns are stored only if it does."""
        columns = super().__getattribute__("__dict__")
        if "attributes_read" in columns:
            columns["attributes_read"].add(name)
        if name == "info" and name not in columns:  # The values of `info_keys`, by key.
            return info_values(columns)
        return super().__getattribute__(name)

    def per_step(self, *names: str) -> Batch:
        """Return a batch in which the named columns are reshaped from [B, T, ...] to [B * T, ...]."""
        columns = {name: getattr(self, name) for name in names}
        if isinstance(columns.get("info"), dict):
            columns |= {INFO + key: x for key, x in columns.pop("info").items()}
        return Batch(**vars(self) | {name: tf.reshape(x, [-1, *x.shape[2:]]) for name, x in columns.items()})


@dataclass(frozen=True)
class Loss:
    """One loss, with its own optimizer."""

    value: tf.Tensor  # [B]. The learner applies importance weights and takes the mean.
    trains: str | tuple[str, ...]  # Variable scopes. The loss trains nothing outside them.
    every: int = 1  # Train this loss in every nth update.
    optimizer: Optimizer | None = None  # By default, the one that the settings describe.
    stage: int = 0  # The gradient is computed after the losses of lower stages have been applied.
    auxiliary: tf.Tensor | None = None  # [B]: added for the gradient, but not to the logged loss.
    constraint: tf.Tensor | None = None  # [B]. If set, the algorithm's `search` replaces the optimizer.

    @property
    def scopes(self) -> tuple[str, ...]:
        return (self.trains,) if isinstance(self.trains, str) else self.trains


@dataclass(frozen=True)
class Objective:
    """What `objective` returns: the losses by name, replay priorities, and statistics to log."""

    losses: dict[str, Loss]
    priority: tf.Tensor | None = None  # [B]: each item's absolute error, for prioritized replay.
    stats: dict[str, tf.Tensor] = field(default_factory=dict)  # The mean of each is logged.


class Trainable(ABC, Generic[S]):
    """The base of agents and `FrameModel`s. It declares losses, and never applies a gradient or runs a graph.

    Networks live under `main/`. `target/x` tracks `main/x`, by Polyak averaging or by copying.
    """

    settings_class: ClassVar[type[Settings]]
    learns_from: ClassVar[DataKind]  # Picks the training loop.
    key_settings: ClassVar[tuple[str, ...]] = ()  # The settings to tune first, which `list` and the docs show first.
    scheduled: ClassVar[tuple[str, ...]] = ()  # Schedule settings whose current values become attributes of a batch.
    clips_jointly: bool = False  # `max_grad_norm` clips all losses' gradients together, not separately.

    def __init__(self, settings: S, specs: ObsSpecs) -> None:
        self.settings, self.specs = settings, specs

    @abstractmethod
    def objective(self, batch: Batch) -> Objective:
        """Build the losses for one batch."""

    @property
    def target_period(self) -> int:
        """The number of updates between target network updates."""
        return self.settings.target_period if isinstance(self.settings, OffPolicySettings) else 1

    def warning(self, stats: Mapping[str, float | None]) -> str | None:
        """Return a warning about a row of logged statistics, or None. Each distinct text is shown once."""
        return None

    @property
    def has_convolutions(self) -> bool:
        """Whether the networks have convolutions, or a user's encoder, whose cost is unknown."""
        return True

    @property
    def has_users_code(self) -> bool:
        return not references.is_built_in(type(self))

    def prepare_obs(self, raw: Tensors, prefix: str = "") -> observations.Obs:
        """Convert the raw parts of an observation to network inputs."""
        return {part.name: observations.prepare(raw[prefix + part.name], part) for part in self.specs.obs}

    def prepare_batch(self, columns: Tensors) -> Batch:
        """Convert raw columns to the `Batch` that `objective` receives."""
        prefixes = [prefix for prefix in ("", "next_") if prefix + self.specs.obs[0].name in columns]
        return Batch(**columns | {prefix + "obs": self.prepare_obs(columns, prefix) for prefix in prefixes})

    def refuse_unused_settings(self) -> None:
        """Raise if a setting had no effect. The learner calls this once the losses are built."""

    def building_warnings(self) -> list[str]:
        """Return warnings about the graph, once the losses are built."""
        return []

    def adapt_weights(self, loaded: Arrays, current: Arrays) -> Arrays:
        """Adapt the weights `loaded` by `init_from` to the `current` ones, where a setting added or removed a part."""
        return loaded

    def frozen_weights(self) -> dict[str, Arrays]:
        """Return the weights that are loaded when a run starts and never trained, by scope."""
        return {}
