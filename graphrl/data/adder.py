"""The base class of adders, which turn environment steps into the items of a replay buffer."""

from abc import ABC, abstractmethod

import numpy as np

from graphrl.core.specs import Arrays, Columns, Step
from graphrl.core.state import Stateful


class Adder(Stateful, ABC):
    """One instance serves the N environments of one process. Each of its `columns` is an attribute of the batch."""

    columns: Columns
    steps_per_item = 1  # Converts `buffer_size` and `samples_per_insert` from environment steps to items.

    @abstractmethod
    def add(self, step: Step) -> Arrays:
        """Return the items that this step completes: an array for each column with a row for each item, or {}."""

    def abandon(self, envs: np.ndarray) -> None:
        """Drop the unfinished items of the environments in this mask, whose episodes a resume could not restore."""
