"""Training from a fixed dataset."""

from __future__ import annotations

import numpy as np

from graphrl.algorithms.base import OfflineAlgorithm
from graphrl.config.training import OfflineSettings
from graphrl.core import seeding
from graphrl.core.errors import InputError
from graphrl.core.specs import Column, info_columns
from graphrl.core.state import State
from graphrl.data.dataset import Dataset
from graphrl.data.moments import Moments, Normalizer
from graphrl.data.n_step import transition_columns
from graphrl.graph.observations import normalizer_scope
from graphrl.loops.base import Loop
from graphrl.loops.collector import Episode, training_reward
from graphrl.runtime.actor import Actor
from graphrl.runtime.learner import Learner
from graphrl.runtime.model import Model


class OfflineLoop(Loop):
    """Each step is one update. The policy's extras are read from the dataset, as the logging policy computed them."""

    state_keys = {"rng": "_rng", "data_sha256": "data_sha256"}

    def __init__(self, model: Model[OfflineAlgorithm[OfflineSettings]], dataset: Dataset) -> None:
        s, specs = model.algorithm.settings, model.algorithm.specs
        discrete = specs.action.kind == "Discrete"
        if s.behaviour != "auto" and not discrete:
            raise InputError(f"behaviour has no effect on {specs.action.kind} actions. Leave it out.")
        if s.behaviour == "probabilities" and dataset.action_probs is None:
            raise InputError(
                f"{s.dataset} has no action_probs, and its observations are not discrete, so they cannot be counted. "
                "Set behaviour to logged."
            )
        self.settings, self.actor = s, Actor(model)
        columns = specs.obs_columns() | {"action": specs.action.column}
        if model.algorithm.needs_transitions:  # `behaviour` is the logging policy's pi(a|s).
            columns = transition_columns(specs) | ({"behaviour": Column(specs.action.choices)} if discrete else {})
        optional = self.actor.extras | info_columns(s.info_keys)
        learner = Learner(model, columns | optional, s.batch_size, optional=optional)
        self._extras = dataset.extras({name: column for name, column in optional.items() if name in learner.columns})
        learner.build_update()
        super().__init__(
            model, learner, Normalizer(specs, obs=s.normalize_obs, reward=False, keys=s.normalize_obs_keys)
        )
        self._dataset, self.data_sha256 = dataset, dataset.sha256(*self._extras.values())
        self._probs = None if s.behaviour == "logged" else dataset.action_probs
        self._choices = np.arange(specs.action.choices[0]) if "behaviour" in columns else None
        self._rng = seeding.stream(s.seed, "dataset")
        if f"{normalizer_scope('action')}/mean" in model.variables:  # The algorithm standardizes its actions.
            self.normalizer.moments["action"] = Moments(specs.action.column.shape)
        for name, moments in self.normalizer.moments.items():
            moments.add(dataset.action if name == "action" else dataset.obs[name])
        model.write_normalizer(self.normalizer)

    def advance(self) -> list[Episode]:
        s, dataset = self.settings, self._dataset
        rows = dataset.rows[self._rng.integers(len(dataset.rows), size=(1, s.batch_size))]
        batch = dataset.transitions(rows) | {name: column[rows] for name, column in self._extras.items()}
        if "reward" in batch:
            batch["reward"] = training_reward(batch["reward"], s)
            batch["discount"] = np.where(dataset.terminated[rows], 0, s.gamma).astype(np.float32)
        if self._probs is not None:
            batch["behaviour"] = self._probs[rows]
        elif self._choices is not None:
            batch["behaviour"] = (batch["action"][..., None] == self._choices).astype(np.float32)
        self.steps += 1
        self.learner.update(batch, self.steps)
        return []

    def set_state(self, state: State) -> None:
        if state["data_sha256"] != self.data_sha256:
            raise InputError(
                f"{self.settings.dataset} is not the dataset that the run trained on. Pass that one with --dataset."
            )
        super().set_state(state)
