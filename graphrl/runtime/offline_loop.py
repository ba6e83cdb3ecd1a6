"""Training from a fixed dataset."""

from __future__ import annotations

import numpy as np

from graphrl import seeding
from graphrl.config.settings import OfflineSettings
from graphrl.data.dataset import Dataset
from graphrl.data.n_step import transition_columns
from graphrl.errors import InputError
from graphrl.runtime.collector import Episode, training_reward
from graphrl.runtime.loop import Loop
from graphrl.runtime.model import Model
from graphrl.specs import Column
from graphrl.state import State


class OfflineLoop(Loop):
    """A step is an update. Each batch also has `behaviour`, [B, A]: the probabilities of the data's policy."""

    state_fields = (*Loop.state_fields, "_rng", "_dataset_sha256")
    settings: OfflineSettings

    def __init__(self, model: Model, dataset: Dataset) -> None:
        s, choices = model.settings, model.specs.action.choices
        if s.behaviour == "probabilities" and dataset.action_probs is None:
            raise InputError(
                f"{s.dataset} has no action_probs, and its observations are not discrete, so they cannot be counted. "
                "Set behaviour to logged."
            )
        super().__init__(model, transition_columns(model.specs) | {"behaviour": Column(choices)}, s.batch_size)
        self.learner.build_update()
        model.start()
        self._dataset, self._dataset_sha256 = dataset, dataset.sha256()
        self._probs = None if s.behaviour == "logged" else dataset.action_probs
        self._one_hot, self._rng = np.eye(choices[0], dtype=np.float32), seeding.stream(s.seed, "dataset")
        for name, moments in self.normalizer.moments.items():
            moments.add(dataset.obs[name])
        model.write_normalizer(self.normalizer)

    def advance(self) -> list[Episode]:
        s, dataset = self.settings, self._dataset
        rows = dataset.rows[self._rng.integers(len(dataset.rows), size=(1, s.batch_size))]
        batch = dataset.transitions(rows)
        batch["reward"] = training_reward(batch["reward"], s)
        batch["discount"] = np.where(dataset.terminated[rows], 0, s.gamma).astype(np.float32)
        batch["behaviour"] = self._one_hot[batch["action"]] if self._probs is None else self._probs[rows]
        self.steps += 1
        self.learner.update(batch, self.steps)
        return []

    def set_state(self, state: State) -> None:
        if state["_dataset_sha256"] != self._dataset_sha256:
            raise InputError(
                f"{self.settings.dataset} is not the dataset that the run trained on. Name that one with --dataset."
            )
        super().set_state(state)
