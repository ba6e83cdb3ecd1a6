"""The `Trainable` that learns from frames alone, without actions or rewards."""

from __future__ import annotations

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar, TypeVar

import numpy as np

from graphrl.config.training import FrameSettings
from graphrl.core.backend import tf
from graphrl.core.specs import Arrays
from graphrl.graph.objective import Trainable
from graphrl.graph.observations import Obs

S = TypeVar("S", bound=FrameSettings)


class FrameModel(Trainable[S]):
    """A self-supervised model. Its batches have a frame in `obs`, and another of the same episode in `next_obs`."""

    settings_class: ClassVar[type[FrameSettings]]
    learns_from = "frames"

    @property
    def max_gap(self) -> int:
        """The largest number of steps between the two frames of a pair; 0 if the model does not use the second."""
        return 0

    @abstractmethod
    def output(self, obs: Obs) -> tf.Tensor:
        """Return what `predict` and exports give in place of an agent's action."""

    @abstractmethod
    def weights_from_data(self, images: np.ndarray) -> Arrays:
        """Return the values of the variables that are computed from the training images instead of trained."""

    @abstractmethod
    def draw(self, images: np.ndarray, outputs: np.ndarray, folder: Path) -> None:
        """Save a picture of some images and their outputs in the run's folder."""
