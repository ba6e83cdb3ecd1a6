"""What turns environment steps into the items of a replay."""

from abc import ABC, abstractmethod

import numpy as np

from graphrl.core.specs import Arrays, Columns, Step
from graphrl.core.state import Stateful


class Adder(Stateful, ABC):
    """One instance serves the N environments of one process. Each of its `columns` is an attribute of the batch."""

    columns: Columns
    steps_per_item = (
        1  # Environment steps for each item, by which `buffer_size` and `samples_per_insert` are converted.
    )

    @abstractmethod
    def add(self, step: Step) -> Arrays:
        """The items that this step completes: an array for each column, with a row for each item. {} means none."""

    def abandon(self, envs: np.ndarray) -> None:
        """Forget the unfinished items of the environments in this mask, whose episodes a resume could not restore."""
